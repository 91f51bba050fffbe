//! Generates bundles. No device ran what they hold.

/// An item of `size` bytes with these numbers at these offsets. Each is written with no more bytes than it needs.
pub fn item(size: usize, fields: &[(usize, u64)]) -> Vec<u8> {
    let mut bytes = vec![0; size];
    for &(at, value) in [(0, size as u64)].iter().chain(fields) {
        let length = 8 - value.leading_zeros() as usize / 8;
        bytes[at..at + length].copy_from_slice(&value.to_le_bytes()[..length]);
    }
    bytes
}

pub fn record(kind: u64, content_type: &str, header: &[(usize, u64)], payload: &[u8]) -> Vec<u8> {
    let content_type = format!("application/vnd.iree.hal.profile.{content_type}");
    let [type_size, payload_size] = [content_type.len(), payload.len()].map(|size| size as u64);
    let fields = [(0, 104 + type_size + payload_size), (8, payload_size), (56, 104), (60, type_size), (100, kind)];
    [&item(104, &[&fields, header].concat()), content_type.as_bytes(), payload].concat()
}

pub fn chunk(content_type: &str, items: &[Vec<u8>]) -> Vec<u8> {
    record(2, content_type, &[], &items.concat())
}

/// A session that names function 0 of executable 1 `kernel`, and ends with `status`.
pub fn bundle_ending(status: u64, chunks: &[Vec<u8>]) -> Vec<u8> {
    let mut function = item(70, &[(8, 1), (44, 6)]);
    function[64..].copy_from_slice(b"kernel");
    let (begin, end) = (record(1, "session", &[], &[]), record(3, "session", &[(96, status)], &[]));
    let records = [begin, chunk("executable-functions", &[function]), chunks.concat(), end].concat();
    let mut header = item(24, &[(4, 1), (6, 6), (8, 24), (16, 24 + records.len() as u64)]);
    header[..4].copy_from_slice(b"IRPF");
    [header, records].concat()
}

pub fn bundle(chunks: &[Vec<u8>]) -> Vec<u8> {
    bundle_ending(0, chunks)
}

pub const DISPATCH: u64 = 2;
pub const EXECUTE: u64 = 3;

pub fn host_span(operation: u64, submission: u64, start: u64, end: u64) -> Vec<u8> {
    item(152, &[(4, operation), (24, submission), (32, 1), (40, 1), (104, start), (112, end)])
}

pub fn dispatch(submission: u64, start: u64, end: u64) -> Vec<u8> {
    item(88, &[(16, submission), (24, 1), (32, 1), (72, start), (80, end)])
}

pub fn device_execute(submission: u64, start: u64, end: u64) -> Vec<u8> {
    item(96, &[(4, EXECUTE), (24, submission), (32, 1), (80, start), (88, end)])
}

pub fn clock(id: u64, flags: u64, tick: u64, cpu_ns: u64) -> Vec<u8> {
    item(72, &[(4, flags), (16, id), (24, tick), (32, cpu_ns)])
}
