//! What the builder can't write. Protobuf merges a repeated message, so it can be put before a model's bytes.

/// A short field that holds text or a message.
pub fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    [&[number << 3 | 2, bytes.len() as u8], bytes].concat()
}

/// Adds a first output, whose type and shape the runtime works out.
pub fn with_untyped_output(model: Vec<u8>, name: &str) -> Vec<u8> {
    let value = field(1, name.as_bytes());
    [field(7, &field(12, &value)), model].concat()
}
