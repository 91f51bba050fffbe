//! Moves tensors' elements between a model's own file and others.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::ops::Range;
use std::path::Path;

use super::tree::{Kind, Payload, Tree, entry, tensor};
use crate::decode::MAX_TENSOR_BYTES;
use crate::encode::{self, Message};

/// Runtimes map external data into memory, which on Windows needs offsets that are multiples of this.
const ALIGNMENT: u64 = 1 << 16;
/// A smaller tensor isn't worth the padding.
const LEAST_ALIGNED_BYTES: u64 = 1 << 20;
/// Enough for any element, and for vector instructions.
const LEAST_ALIGNMENT: u64 = 64;

/// Makes every external tensor's elements a part of the tree. Locations are relative to the folder of `source`.
pub fn take_in(tree: &mut Tree, source: &Path) -> io::Result<()> {
    let mut outcome = Ok(());
    tree.walk(&mut |message| {
        if outcome.is_ok() && matches!(message.kind, Kind::Tensor | Kind::InnerTensor) {
            outcome = take_in_tensor(message, source);
        }
    });
    outcome
}

fn take_in_tensor(message: &mut Tree, source: &Path) -> io::Result<()> {
    let entries = message.take(tensor::EXTERNAL);
    let find = |key: &str| Some(entries.iter().find(|it| it.text(entry::KEY) == key)?.text(entry::VALUE));
    let number = |key: &str| find(key)?.parse::<u64>().ok();
    let is_external = |(field, payload): &(u64, Payload)| {
        *field == tensor::LOCATION && matches!(payload, Payload::Scalars(bytes) if *bytes == external_location())
    };
    let Some(location) = find("location").filter(|_| message.fields.iter().any(is_external)) else { return Ok(()) };
    let path = source.with_file_name(location);
    let start = number("offset").unwrap_or(0);
    let end =
        number("length").map_or_else(|| path.metadata().map(|file| file.len()), |it| Ok(start.saturating_add(it)))?;
    message.remove(tensor::LOCATION);
    message.fields.push((tensor::RAW, Payload::InFile(path, start..end.max(start))));
    Ok(())
}

/// Writes the large tensors into `MODEL.data`, and makes them refer to it.
pub fn move_out(tree: &mut Tree, source: &mut (impl Read + Seek), model: &Path) -> io::Result<()> {
    let location = format!("{}.data", model.file_name().unwrap_or_default().display());
    let mut out = BufWriter::new(File::create(model.with_file_name(&location))?);
    let mut end = 0_u64;
    let mut outcome = Ok(());
    tree.walk(&mut |message| {
        let Some((number, payload)) = large_data(message).filter(|_| outcome.is_ok()) else { return };
        let length = payload.length();
        let start = end.next_multiple_of(if length < LEAST_ALIGNED_BYTES { LEAST_ALIGNMENT } else { ALIGNMENT });
        outcome = out.write_all(&vec![0; (start - end) as usize]).and_then(|()| payload.write(source, &mut out));
        end = start + length;
        refer_to(message, *number, &location, start..end);
    });
    outcome.and_then(|()| out.flush())
}

/// The field with a large tensor's elements. Packed floats and doubles are laid out as raw data is, and varints are not.
pub fn large_data(message: &Tree) -> Option<&(u64, Payload)> {
    let mut data =
        message.fields.iter().filter(|(it, _)| matches!(*it, tensor::RAW | tensor::FLOATS | tensor::DOUBLES));
    let only = data.next().filter(|_| message.kind == Kind::Tensor && data.next().is_none())?;
    (!matches!(only.1, Payload::Scalars(_)) && only.1.length() >= MAX_TENSOR_BYTES).then_some(only)
}

/// Replaces the tensor's `field` with a reference to these bytes of another file.
pub fn refer_to(message: &mut Tree, field: u64, location: &str, span: Range<u64>) {
    for unwanted in [field, tensor::EXTERNAL, tensor::LOCATION] {
        message.remove(unwanted);
    }
    let length = span.end - span.start;
    for (key, value) in [("location", location), ("offset", &span.start.to_string()), ("length", &length.to_string())] {
        message.fields.push((tensor::EXTERNAL, Payload::Bytes(encode::entry(key, value).0)));
    }
    message.fields.push((tensor::LOCATION, Payload::Scalars(external_location())));
}

fn external_location() -> Vec<u8> {
    Message::default().int(tensor::LOCATION, 1).0
}
