//! One stored array: NumPy's `.npy`, alone or in an `.npz` (a zip file of them), or ONNX's TensorProto. An `.npy` is:
//!
//! ```text
//! \x93NUMPY  1 0  118                  magic, version, the header's length (2 bytes; 4 from version 2)
//! {'descr': '<f4', 'fortran_order': False, 'shape': (1, 128), }      byte order, kind and size of an element
//! ...                                  the elements
//! ```
//!
//! The npyz crate could read the header, but it brings 13 crates and a C build step with it, and would need guards of
//! its own: it sets aside whatever length a file states, and multiplies the sizes unchecked.

use std::cell::OnceCell;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use wmk_analysis::inputs::values::Number;
use wmk_analysis::inputs::{element_of, size_of_element};
use wmk_analysis::prose::word;
use wmk_plugin_api::{ElementType, Tensor};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::MAX_INPUT_BYTES;

/// NumPy's own limit.
const MAX_HEADER_BYTES: u64 = 10_000;
const WRONG_LENGTH: &str = "its data does not match its shape";
const MAGIC: &[u8] = b"\x93NUMPY";
const TYPE_CODES: [(&str, ElementType); 12] = [
    ("f2", ElementType::F16),
    ("f4", ElementType::F32),
    ("f8", ElementType::F64),
    ("i1", ElementType::I8),
    ("i2", ElementType::I16),
    ("i4", ElementType::I32),
    ("i8", ElementType::I64),
    ("u1", ElementType::U8),
    ("u2", ElementType::U16),
    ("u4", ElementType::U32),
    ("u8", ElementType::U64),
    ("b1", ElementType::Bool),
];

/// Why an array can't be used, to follow its name in a sentence.
pub type Reason = Box<dyn std::error::Error>;

#[derive(Clone)]
pub enum Location {
    Npy(PathBuf),
    /// With the index of its entry.
    Npz(PathBuf, usize),
    Proto(PathBuf),
}

pub struct Array {
    pub element: ElementType,
    pub shape: Vec<u64>,
    location: Location,
    big_endian: bool,
    column_major: bool,
    /// An array of many rows is read once for all the samples that it is split into.
    converted: OnceCell<Vec<u8>>,
}

impl Location {
    /// `read` also gets the stream's length.
    fn read<T>(&self, read: impl FnOnce(&mut dyn Read, u64) -> Result<T, Reason>) -> Result<T, Reason> {
        let (Self::Npy(path) | Self::Npz(path, _) | Self::Proto(path)) = self;
        let mut file = BufReader::new(File::open(path)?);
        match self {
            Self::Npz(_, entry) => {
                let mut archive = ZipArchive::new(file)?;
                let mut entry = archive.by_index(*entry)?;
                let length = entry.size();
                read(&mut entry, length)
            }
            _ => read(&mut file, path.metadata()?.len()),
        }
    }
}

impl Array {
    /// Reads its type and its shape.
    pub fn open(location: Location) -> Result<Self, Reason> {
        let Location::Proto(path) = &location else {
            return location.read(|stream, length| {
                let mut rest = stream.take(length);
                let array = Self::from_header(location.clone(), &mut rest)?;
                if rest.limit() == array.length()? { Ok(array) } else { Err(WRONG_LENGTH.into()) }
            });
        };
        let tensor = wmk_onnx::read_tensor(path)?;
        let element = element_of(tensor.element).ok_or("its type is not a plain number or boolean")?;
        Ok(Self::new(element, tensor.dims, location))
    }

    fn new(element: ElementType, shape: Vec<u64>, location: Location) -> Self {
        Self { element, shape, location, big_endian: false, column_major: false, converted: OnceCell::new() }
    }

    fn from_header(location: Location, stream: &mut dyn Read) -> Result<Self, Reason> {
        let header = read_header(stream).ok_or("it is not a NumPy array")?.replace('"', "'").replace(' ', "");
        let between = |start: &str, end: char| Some(header.split_once(start)?.1.split_once(end)?.0);
        let sizes = between("'shape':(", ')').map(|sizes| sizes.split_terminator(',').map(str::parse).collect());
        let Some(Ok(shape)) = sizes else { return Err("its header gives no shape".into()) };
        let code = between("'descr':'", '\'').unwrap_or("a record");
        let known = TYPE_CODES.iter().find(|(known, _)| *known == code.trim_start_matches(['<', '>', '|', '=']));
        let (_, element) = known.ok_or_else(|| format!("its type, {code}, is not a plain number or boolean"))?;
        Ok(Self {
            big_endian: code.starts_with('>'),
            column_major: header.contains("'fortran_order':True"),
            ..Self::new(*element, shape, location)
        })
    }

    /// Its elements as `target`, row-major and little-endian. Each must fit that type.
    pub fn bytes(&self, target: ElementType) -> Result<&[u8], Reason> {
        if let Some(converted) = self.converted.get() {
            return Ok(converted);
        }
        let converted = self.convert(self.stored_bytes()?, target)?;
        Ok(self.converted.get_or_init(|| converted))
    }

    /// In bytes, as it is stored.
    fn length(&self) -> Result<u64, Reason> {
        let length = self.shape.iter().fold(size_of_element(self.element) as u64, |it, &side| it.saturating_mul(side));
        if length <= MAX_INPUT_BYTES {
            Ok(length)
        } else {
            Err("it takes more than 4 GiB; save it in smaller files".into())
        }
    }

    fn stored_bytes(&self) -> Result<Vec<u8>, Reason> {
        let length = self.length()?;
        let bytes = match &self.location {
            Location::Proto(path) => wmk_onnx::read_tensor(path)?.inline_bytes().unwrap_or_default().to_vec(),
            location => location.read(|stream, _| {
                read_header(stream);
                // Asking for one byte more reaches the end of a zip's entry, where its checksum is verified.
                let mut bytes = Vec::new();
                stream.take(length + 1).read_to_end(&mut bytes)?;
                Ok(bytes)
            })?,
        };
        if bytes.len() as u64 == length { Ok(bytes) } else { Err(WRONG_LENGTH.into()) }
    }

    fn convert(&self, stored: Vec<u8>, target: ElementType) -> Result<Vec<u8>, Reason> {
        if self.element == target && !self.big_endian && !self.column_major {
            return Ok(stored);
        }
        let mut converted = Vec::new();
        for index in 0..stored.len() / size_of_element(self.element) {
            let value = self.get(&stored, index);
            if !value.fits(target) {
                let shown = value.text(self.element);
                let (found, wanted) = (word(&self.element), word(&target));
                return Err(format!("it is {found} and holds {shown}, but the model takes {wanted}").into());
            }
            converted.extend(&value.to_le_bytes(target)[..size_of_element(target)]);
        }
        Ok(converted)
    }

    /// The element at a row-major `index`.
    fn get(&self, data: &[u8], index: usize) -> Number {
        // NumPy saves a transposed array as it lies in memory, with the first axis changing fastest.
        let transpose =
            |(rest, at): (usize, usize), &side: &u64| (rest / side as usize, at * side as usize + rest % side as usize);
        let at = if self.column_major { self.shape.iter().rev().fold((index, 0), transpose).1 } else { index };
        let size = size_of_element(self.element);
        let mut bytes = [0; 8];
        bytes[..size].copy_from_slice(&data[at * size..][..size]);
        if self.big_endian {
            bytes[..size].reverse();
        }
        Number::from_le_bytes(&bytes[..size], self.element)
    }
}

fn read_header(stream: &mut dyn Read) -> Option<String> {
    let (mut start, mut length) = ([0; 8], [0; 8]);
    stream.read_exact(&mut start).ok().filter(|()| start.starts_with(MAGIC))?;
    stream.read_exact(&mut length[..if start[6] == 1 { 2 } else { 4 }]).ok()?;
    let mut header = vec![0; Some(u64::from_le_bytes(length)).filter(|&length| length <= MAX_HEADER_BYTES)? as usize];
    stream.read_exact(&mut header).ok()?;
    Some(String::from_utf8_lossy(&header).into_owned())
}

/// Writes an `.npz` file. A tensor of a type that NumPy lacks is left out.
pub fn write_npz(path: &Path, tensors: &[Tensor]) -> io::Result<()> {
    let mut archive = ZipWriter::new(BufWriter::new(File::create(path)?));
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    for tensor in tensors {
        let Some((code, _)) = TYPE_CODES.iter().find(|(_, element)| *element == tensor.element_type) else { continue };
        let sizes: String = tensor.shape.iter().map(|size| format!("{size},")).collect();
        let header = format!("{{'descr': '<{code}', 'fortran_order': False, 'shape': ({sizes})}}\n");
        archive.start_file(format!("{}.npy", tensor.name), options)?;
        archive.write_all(&[MAGIC, &[1, 0], &(header.len() as u16).to_le_bytes(), header.as_bytes()].concat())?;
        io::copy(&mut File::open(&tensor.path)?, &mut archive)?;
    }
    archive.finish()?.flush()
}
