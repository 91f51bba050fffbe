use std::fmt;

/// The type of a tensor's elements, by its number in the ONNX standard.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ElementType(pub i32);

/// Name and width in bits, indexed by the type's number. Zero stands for no fixed width.
const TYPES: [(&str, u32); 29] = [
    ("undefined", 0),
    ("float32", 32),
    ("uint8", 8),
    ("int8", 8),
    ("uint16", 16),
    ("int16", 16),
    ("int32", 32),
    ("int64", 64),
    ("string", 0),
    ("bool", 8),
    ("float16", 16),
    ("float64", 64),
    ("uint32", 32),
    ("uint64", 64),
    ("complex64", 64),
    ("complex128", 128),
    ("bfloat16", 16),
    ("float8e4m3fn", 8),
    ("float8e4m3fnuz", 8),
    ("float8e5m2", 8),
    ("float8e5m2fnuz", 8),
    ("uint4", 4),
    ("int4", 4),
    ("float4e2m1", 4),
    ("float8e8m0", 8),
    ("uint2", 2),
    ("int2", 2),
    ("float6e2m3", 6),
    ("float6e3m2", 6),
];

impl ElementType {
    /// Also stands for a value that is not a tensor, such as a sequence or a map.
    pub const UNDEFINED: Self = Self(0);
    pub const F32: Self = Self(1);
    pub const U8: Self = Self(2);
    pub const I8: Self = Self(3);
    pub const U16: Self = Self(4);
    pub const I16: Self = Self(5);
    pub const I32: Self = Self(6);
    pub const I64: Self = Self(7);
    pub const STRING: Self = Self(8);
    pub const BOOL: Self = Self(9);
    pub const F16: Self = Self(10);
    pub const F64: Self = Self(11);
    pub const U32: Self = Self(12);
    pub const U64: Self = Self(13);
    pub const BF16: Self = Self(16);

    /// The type with a NumPy-style name (`float32`), or with ONNX's own (`float`, `double`).
    pub fn from_name(name: &str) -> Option<Self> {
        match name {
            "float" => Some(Self::F32),
            "double" => Some(Self::F64),
            _ => (0..).zip(TYPES).find(|(_, (known, _))| known.eq_ignore_ascii_case(name)).map(|(code, _)| Self(code)),
        }
    }

    /// The width of one element, unless it is a string or of an unknown type.
    pub fn bits(self) -> Option<u32> {
        self.entry().map(|(_, bits)| bits).filter(|&bits| bits > 0)
    }

    fn entry(self) -> Option<(&'static str, u32)> {
        TYPES.get(usize::try_from(self.0).ok()?).copied()
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.entry() {
            Some((name, _)) => f.write_str(name),
            None => write!(f, "type {}", self.0),
        }
    }
}
