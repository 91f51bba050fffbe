//! The number format that a model is stored or computed in.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const AND: &str = " and ";

/// In JSON it is its words, such as `fp16` or `int8 and w8a16`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(from = "String", into = "String")]
#[schemars(inline, with = "String", description = "")]
pub enum Precision {
    Bf16,
    /// 8-bit integers, with scales that are worked out on every run.
    DynamicInt8,
    /// Floating point of this many bits.
    Fp(u8),
    /// Integers of this many bits, signed or not.
    Int(u8),
    /// 8-bit weights and 16-bit activations.
    W8a16,
    Mixed(Vec<Self>),
    /// A word of a plugin or a later version, which is passed on as it came.
    Other(String),
}

impl Precision {
    /// One precision stands for itself.
    pub fn mix(mut parts: Vec<Self>) -> Self {
        if parts.len() == 1 { parts.remove(0) } else { Self::Mixed(parts) }
    }

    pub fn parts(&self) -> &[Self] {
        if let Self::Mixed(parts) = self { parts } else { std::slice::from_ref(self) }
    }

    pub fn has(&self, part: Self) -> bool {
        self.parts().contains(&part)
    }

    pub fn is_float(&self) -> bool {
        self.parts().iter().all(|part| matches!(part, Self::Fp(_) | Self::Bf16))
    }

    pub fn is_integer(&self) -> bool {
        matches!(self, Self::Int(_))
    }

    fn of_word(word: &str) -> Self {
        let bits = word.trim_start_matches(char::is_alphabetic).parse().unwrap_or(0);
        let known = [Self::Fp(bits), Self::Int(bits), Self::Bf16, Self::W8a16, Self::DynamicInt8];
        known.into_iter().find(|it| it.to_string() == word).unwrap_or_else(|| Self::Other(word.to_owned()))
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bf16 => out.write_str("bf16"),
            Self::DynamicInt8 => out.write_str("dynamic int8"),
            Self::Fp(bits) => write!(out, "fp{bits}"),
            Self::Int(bits) => write!(out, "int{bits}"),
            Self::W8a16 => out.write_str("w8a16"),
            Self::Mixed(parts) => out.write_str(&Vec::from_iter(parts.iter().map(Self::to_string)).join(AND)),
            Self::Other(word) => out.write_str(word),
        }
    }
}

impl From<String> for Precision {
    fn from(words: String) -> Self {
        Self::mix(words.split(AND).map(Self::of_word).collect())
    }
}

impl From<Precision> for String {
    fn from(precision: Precision) -> Self {
        precision.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::Precision::{self, *};

    #[test]
    fn known_words_are_typed_and_all_words_come_back_as_they_were() {
        let other = |word: &str| Other(word.to_owned());
        for (words, precision) in [
            ("fp16", Fp(16)),
            ("bf16", Bf16),
            ("dynamic int8", DynamicInt8),
            ("int8 and w8a16", Mixed(vec![Int(8), W8a16])),
            ("as in the model", other("as in the model")),
            ("int08 and ", Mixed(vec![other("int08"), other("")])),
        ] {
            assert_eq!(serde_json::from_value::<Precision>(words.into()).unwrap(), precision);
            assert_eq!(serde_json::to_value(precision).unwrap(), words);
        }
    }
}
