//! Cuts a line into its numbers and the few texts that a report uses, without parsing it.
//!
//! Nine tenths of a line are arguments that no report uses, and their order changes from line to line. One vectorised
//! pass finds the four that matter. Anything that is not spelled exactly as the runtime writes it is left to the full
//! parser.

use fearless_simd::Simd;
use memchr::memmem;
use wmk_input::Number;

use crate::arguments::{self, KEYS};

/// How the runtime starts every event.
pub(crate) const EVENT_START: &[u8] = br#"{"cat" : ""#;
/// What follows an event's name.
pub(crate) const NAME_END: &str = r#"","args" : {"#;

/// A line's numbers, and where its texts start.
///
/// Each text runs to the end of the line, since a comparison needn't know where it ends. That of an argument which the
/// line lacks is empty.
pub(crate) struct Pieces<'a> {
    pub start: i64,
    pub duration: i64,
    /// The lane (category, process and thread), the name, the type and the provider.
    pub callee: [&'a [u8]; 4],
    /// Of the inputs and of the outputs.
    pub shapes: [&'a [u8]; 2],
}

impl<'a> Pieces<'a> {
    /// Cuts up a line that holds exactly one event, in the runtime's own spelling.
    #[inline(always)]
    pub fn of<S: Simd>(simd: S, line: &'a [u8]) -> Option<Self> {
        let lane = line.strip_prefix(EVENT_START).filter(|rest| rest.ends_with(b"}},"))?;
        let (duration, rest) = microseconds(lane[lane_length(lane)?..].strip_prefix(br#"r" :"#)?)?;
        let (start, rest) = microseconds(rest.strip_prefix(br#","ts" :"#)?)?;
        let name = rest.strip_prefix(br#","ph" : "X","name" :""#)?;
        let [op_name, provider, inputs, outputs] = arguments::find(simd, name)?;
        Some(Self { start, duration, callee: [lane, name, op_name, provider], shapes: [inputs, outputs] })
    }

    /// Each text ends with its closing characters, so that none is the start of another.
    pub fn exact_callee(&self) -> Option<[&'a [u8]; 4]> {
        let [lane, name, op_name, provider] = self.callee;
        let name = &name[..memmem::find(name, NAME_END.as_bytes())? + NAME_END.len()];
        Some([&lane[..lane_length(lane)?], name, value(op_name)?, value(provider)?])
    }

    pub fn exact_shapes(&self) -> Option<[&'a [u8]; 2]> {
        Some([value(self.shapes[0])?, value(self.shapes[1])?])
    }

    /// Whether the line has one of the four arguments in a spelling that wasn't recognised.
    pub fn has_missed_argument(&self) -> bool {
        let values = self.callee[2..].iter().chain(&self.shapes);
        KEYS.iter().zip(values).any(|(key, value)| value.is_empty() && memmem::find(self.callee[1], key).is_some())
    }

    /// The count under a quoted `key`, if the line has one. None if only the full parser can tell.
    pub fn count(&self, key: &str) -> Option<Option<u64>> {
        let line = self.callee[1];
        let Some(at) = memmem::find(line, key.as_bytes()) else { return Some(None) };
        let quoted = value(line[at + key.len()..].strip_prefix(b" : ")?)?;
        let digits = str::from_utf8(quoted).ok()?.strip_prefix('"')?.strip_suffix('"')?;
        Some(Number::parse(digits)?.to_u64())
    }
}

/// The lane ends with the first `u`, which is that of `dur`.
#[inline]
fn lane_length(lane: &[u8]) -> Option<usize> {
    Some(memchr::memchr(b'u', lane)? + 1)
}

/// Reads up to twelve digits, as nanoseconds.
#[inline]
fn microseconds(bytes: &[u8]) -> Option<(i64, &[u8])> {
    let (mut value, mut digits) = (0, 0);
    while let Some(digit @ b'0'..=b'9') = bytes.get(digits).filter(|_| digits < 12) {
        value = value * 10 + i64::from(digit - b'0');
        digits += 1;
    }
    (digits > 0).then(|| (value * 1000, &bytes[digits..]))
}

/// The word in quotes, or the list of shapes, that `rest` starts with. `None` for one with an escape.
fn value(rest: &[u8]) -> Option<&[u8]> {
    let length = match rest {
        [] => 0,
        [b'[', b']', ..] => 2,
        [b'[', ..] => memmem::find(rest, b"}]")? + 2,
        [b'"', word @ ..] => memchr::memchr2(b'"', b'\\', word).filter(|&end| word[end] == b'"')? + 2,
        _ => return None,
    };
    Some(&rest[..length])
}
