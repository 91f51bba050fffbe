//! External data behind symbolic links, as in the Hugging Face cache, where `model.onnx_data` links to `blobs/HASH`.
//!
//! ONNX Runtime loads such data only from the folder that it is told the model is in. So it gets the folder where the
//! files really are, and a copy of the graph that names them as they are called there.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use wmk_onnx::Model;

/// As deep as `wmk_onnx` reads.
const MAX_DEPTH: u32 = 200;

pub(crate) struct Relocation {
    /// Holds every file of external data, at any depth.
    pub folder: PathBuf,
    /// Each location in the model, and the same file's within `folder`.
    locations: BTreeMap<String, String>,
}

/// The messages of `onnx.proto` on the way to a tensor's location.
#[derive(Clone, Copy, PartialEq)]
enum Message {
    Model,
    Function,
    Graph,
    Node,
    Attribute,
    SparseTensor,
    Tensor,
    ExternalDataEntry,
}

impl Message {
    fn field(self, number: u64) -> Option<Self> {
        Some(match (self, number) {
            (Self::Model, 7) | (Self::Attribute, 6 | 11) => Self::Graph,
            (Self::Model, 25) => Self::Function,
            (Self::Graph, 1) | (Self::Function, 7) => Self::Node,
            (Self::Node, 5) => Self::Attribute,
            (Self::Graph, 15) | (Self::Attribute, 22 | 23) => Self::SparseTensor,
            (Self::Graph, 5) | (Self::Attribute, 5 | 10) | (Self::SparseTensor, 1 | 2) => Self::Tensor,
            (Self::Tensor, 13) => Self::ExternalDataEntry,
            _ => return None,
        })
    }
}

impl Relocation {
    /// `None` if no link leads out of the model's `folder`. A location that itself leaves the folder, or a missing
    /// file, is left for the runtime to refuse.
    pub fn find(model: &Model, folder: &Path) -> Option<Self> {
        let is_plain = |part: Component| matches!(part, Component::Normal(_) | Component::CurDir);
        let resolve = |location: &str| {
            let file = Path::new(location).components().all(is_plain).then(|| folder.join(location))?;
            Some((location.to_owned(), dunce::canonicalize(file).ok()?))
        };
        let files: Vec<_> = model.external_files().into_keys().map(resolve).collect::<Option<_>>()?;
        let holds_all = |folder: &&Path| files.iter().all(|(_, file)| file.starts_with(folder));
        if holds_all(&&*dunce::canonicalize(folder).ok()?) {
            return None;
        }
        let folder = files.first()?.1.parent()?.ancestors().find(holds_all)?;
        let relative =
            |(old, file): &(String, PathBuf)| Some((old.clone(), file.strip_prefix(folder).ok()?.to_str()?.to_owned()));
        Some(Self { folder: folder.to_owned(), locations: files.iter().map(relative).collect::<Option<_>>()? })
    }

    /// The model's file with the new locations, or `None` if it is not well-formed protobuf.
    pub fn apply(&self, model: &[u8]) -> Option<Vec<u8>> {
        self.rewrite(model, Message::Model, 0)
    }

    fn rewrite(&self, mut rest: &[u8], message: Message, depth: u32) -> Option<Vec<u8>> {
        // An entry's key, field 1, is written before its value.
        let is_location = message == Message::ExternalDataEntry && rest.starts_with(b"\x0a\x08location");
        let mut copy = Vec::with_capacity(rest.len());
        while !rest.is_empty() {
            let (field, key) = (rest, take_varint(&mut rest)?);
            let length = match key & 7 {
                0 => take_varint(&mut rest).map(|_| 0)?,
                1 => 8,
                2 => take_varint(&mut rest)?.try_into().ok()?,
                5 => 4,
                _ => return None,
            };
            let payload = rest.split_off(..length)?;
            let changed = match message.field(key >> 3) {
                _ if key & 7 != 2 || depth == MAX_DEPTH => None,
                Some(inner) => Some(self.rewrite(payload, inner, depth + 1)?),
                None if is_location && key >> 3 == 2 => {
                    self.locations.get(&*String::from_utf8_lossy(payload)).map(|new| new.clone().into_bytes())
                }
                None => None,
            };
            match changed {
                Some(payload) => {
                    [key, payload.len() as u64].into_iter().for_each(|value| push_varint(&mut copy, value));
                    copy.extend(payload);
                }
                None => copy.extend_from_slice(&field[..field.len() - rest.len()]),
            }
        }
        Some(copy)
    }
}

fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let last = bytes.iter().take(10).position(|byte| byte & 0x80 == 0)?;
    Some(bytes.split_off(..=last)?.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7F)))
}

fn push_varint(bytes: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}
