//! Writes a run's outputs as the protocol's tensors, taking sequences and maps apart.

use std::path::Path;

use wmk_plugin_api::{ElementType, Error, Result, Tensor};

use crate::message::cause;
use crate::value::{Content, Value};

pub(crate) struct OutputFiles<'a> {
    folder: &'a Path,
    pub written: Vec<Tensor>,
}

impl<'a> OutputFiles<'a> {
    pub fn new(folder: &'a Path) -> Result<Self> {
        std::fs::create_dir_all(folder).map_err(|error| unwritable(folder, &error))?;
        Ok(Self { folder, written: Vec::new() })
    }

    pub fn write(&mut self, name: &str, value: Value) -> Result<()> {
        let unreadable = |error| Error::failed(format!("cannot read the output `{name}`: {}", cause(&error)));
        match value.content().map_err(unreadable)? {
            Content::Absent => self.write_tensor(name, ElementType::default(), vec![0], &[]),
            Content::Numbers { element_type, shape, bytes } => self.write_tensor(name, element_type, shape, bytes),
            Content::Strings { shape, elements } => {
                self.write_tensor(name, ElementType::String, shape, &with_lengths(&elements))
            }
            Content::Sequence(items) => {
                self.write_tensor(name, ElementType::I64, Vec::new(), &(items.len() as u64).to_le_bytes())?;
                let mut items = items.iter().enumerate();
                items.try_for_each(|(index, item)| self.write(&format!("{name}[{index}]"), item.borrow()))
            }
            Content::Map { keys, values } => {
                self.write(&format!("{name}.keys"), keys.borrow())?;
                self.write(&format!("{name}.values"), values.borrow())
            }
            Content::Other => Ok(()),
        }
    }

    fn write_tensor(&mut self, name: &str, element_type: ElementType, shape: Vec<u64>, bytes: &[u8]) -> Result<()> {
        let path = self.folder.join(format!("output-{}.bin", self.written.len()));
        std::fs::write(&path, bytes).map_err(|error| unwritable(&path, &error))?;
        self.written.push(Tensor::new(name, element_type, shape, path));
        Ok(())
    }
}

fn with_lengths(strings: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for string in strings {
        bytes.extend((string.len() as u64).to_le_bytes());
        bytes.extend(string);
    }
    bytes
}

fn unwritable(path: &Path, error: &std::io::Error) -> Error {
    Error::failed(format!("cannot write {}: {error}", path.display()))
}
