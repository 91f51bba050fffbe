//! NumPy's `.npz`: a zip file with one `NAME.npy` for each array. Each is laid out so:
//!
//! ```text
//! \x93NUMPY  1 0  118                  magic, version, the header's length (2 bytes; 4 from version 2)
//! {'descr': '<f4', 'fortran_order': False, 'shape': (1, 128), }      byte order, kind and size of an element
//! ...                                  the elements
//! ```
//!
//! The npyz crate could read the header, but it brings 13 crates and a C build step with it, and would need guards of
//! its own: it sets aside whatever length a file states, and multiplies the sizes unchecked.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use wmk_analysis::error::{Error, Result};
use wmk_analysis::inputs::values::{Number, integer_range};
use wmk_analysis::prose::{listed, word};
use wmk_onnx::Value;
use wmk_plugin_api::ElementType;
use zip::ZipArchive;

/// NumPy's own limit.
const MAX_HEADER_BYTES: u64 = 10_000;

/// The arrays of a file.
pub struct Archive {
    file_name: String,
    zip: ZipArchive<BufReader<File>>,
    /// One for each of the model's inputs.
    arrays: Vec<Option<Array>>,
    missing: Vec<String>,
    unused: Vec<String>,
}

struct Array {
    name: String,
    entry: usize,
    element: ElementType,
    big_endian: bool,
    column_major: bool,
    shape: Vec<u64>,
}

/// Whether the file has an array for any of `inputs`.
pub fn holds_any(path: &Path, inputs: &[Value]) -> bool {
    let zip = File::open(path).ok().and_then(|file| ZipArchive::new(BufReader::new(file)).ok());
    zip.is_some_and(|zip| inputs.iter().any(|input| zip.index_for_name(&format!("{}.npy", input.name)).is_some()))
}

impl Archive {
    /// Reads the header of the array for each of `inputs`.
    pub fn open(path: &Path, inputs: &[Value]) -> Result<Self> {
        let shown = path.display();
        let file = File::open(path).map_err(|error| Error::usage(format!("cannot read {shown}: {error}")))?;
        let mut zip = ZipArchive::new(BufReader::new(file)).map_err(|error| {
            Error::usage(format!("{shown} is not an .npz file ({error}). Write it with numpy.savez(FILE, NAME=array)."))
        })?;
        let names = zip.file_names().map(|name| name.unwrap_or_default());
        let names: Vec<String> = names.map(|name| name.strip_suffix(".npy").unwrap_or(&name).to_owned()).collect();
        let wanted: Vec<&String> = inputs.iter().map(|input| &input.name).collect();
        let missing: Vec<String> = wanted.iter().copied().filter(|name| !names.contains(name)).cloned().collect();
        if !wanted.is_empty() && missing.len() == wanted.len() {
            let present = if names.is_empty() { "none".to_owned() } else { listed(&names) };
            return Err(Error::usage(format!("{shown} has no array named {}. It holds: {present}.", listed(&missing)))
                .advise("Name each array after an input of the model: numpy.savez(FILE, NAME=array)."));
        }
        let is_unused = |name: &&String| !wanted.contains(name);
        let near_miss = |input| Some((input, names.iter().filter(is_unused).find(|name| gist(name) == gist(input))?));
        if let Some((input, array)) = missing.iter().map(String::as_str).find_map(near_miss) {
            return Err(Error::usage(format!("{shown} has an array `{array}`, and the model's input is `{input}`"))
                .advise("Name the array exactly as the input is named."));
        }
        let file_name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let array = |&name: &&String| {
            let Some(entry) = names.iter().position(|known| known == name) else { return Ok(None) };
            let mut stream = zip.by_index(entry).map_err(|error| refusal(&file_name, name, error))?;
            Array::read(name, entry, &mut stream).map(Some).map_err(|reason| refusal(&file_name, name, reason))
        };
        let arrays = wanted.iter().map(array).collect::<Result<_>>()?;
        let unused = names.into_iter().filter(|name| !wanted.contains(&name)).collect();
        Ok(Self { file_name, zip, arrays, missing, unused })
    }

    pub fn shapes(&self) -> Vec<Option<Vec<u64>>> {
        self.arrays.iter().map(|array| Some(array.as_ref()?.shape.clone())).collect()
    }

    /// Which arrays are converted to the model's `types`, which are not used, and which inputs have none. `typed` holds
    /// the inputs that `--input` sets.
    pub fn notes(&self, types: &[ElementType], typed: &BTreeMap<&str, &str>) -> Vec<String> {
        let arrays = self.arrays.iter().zip(types).filter_map(|(array, element)| Some((array.as_ref()?, element)));
        let changed = arrays.filter_map(|(Array { name, element: found, .. }, wanted)| match typed.get(&**name) {
            Some(_) => Some(format!("--input takes the place of `{name}`")),
            None => {
                (found != wanted).then(|| format!("`{name}` was converted from {} to {}", word(found), word(wanted)))
            }
        });
        let seeded: Vec<&String> = self.missing.iter().filter(|name| !typed.contains_key(name.as_str())).collect();
        let seeded = (!seeded.is_empty()).then(|| format!("seeded values stand in for {}", listed(&seeded)));
        let unused =
            (!self.unused.is_empty()).then(|| format!("the model has no input named {}", listed(&self.unused)));
        changed.chain(seeded).chain(unused).map(|note| format!("--input-data: {note}")).collect()
    }

    /// An array's elements in row-major order, each of which fits `target`. Its size has been checked by now.
    pub fn values(&mut self, index: usize, target: ElementType) -> Result<impl Iterator<Item = Number>> {
        let array = self.arrays[index].as_ref().ok_or_else(|| Error::failed("an input has no array"))?;
        let refuse = |reason: &dyn std::fmt::Display| refusal(&self.file_name, &array.name, reason);
        let count = array.shape.iter().product::<u64>() as usize;
        let length = count * array.size();
        // The array's elements may be wider than the model's.
        if length as u64 > super::MAX_INPUT_BYTES {
            return Err(refuse(&"it takes more than 4 GiB; save it in the model's own type"));
        }
        let mut stream = self.zip.by_index(array.entry).map_err(|error| refuse(&error))?;
        read_header(&mut stream);
        // Asking for one byte more reaches the entry's end, where its checksum is verified.
        let mut bytes = Vec::new();
        stream.take(length as u64 + 1).read_to_end(&mut bytes).map_err(|error| refuse(&error))?;
        if bytes.len() != length {
            return Err(refuse(&"its data does not match its shape"));
        }
        let integers = 0..integer_range(target).map_or(0, |_| count);
        if let Some(value) = integers.map(|index| array.get(&bytes, index)).find(|value| !value.fits(target)) {
            let (found, value, wanted) = (word(&array.element), value.text(array.element), word(&target));
            return Err(refuse(&format!("it is {found} and holds {value}, but the model takes {wanted}")));
        }
        Ok((0..count).map(move |index| array.get(&bytes, index)))
    }
}

impl Array {
    fn read(name: &str, entry: usize, stream: &mut impl Read) -> Result<Self, String> {
        let header = read_header(stream).ok_or("it is not a NumPy array")?.replace('"', "'").replace(' ', "");
        let between = |start: &str, end: char| Some(header.split_once(start)?.1.split_once(end)?.0);
        let sizes = between("'shape':(", ')').map(|sizes| sizes.split_terminator(',').map(str::parse).collect());
        let Some(Ok(shape)) = sizes else { return Err("its header gives no shape".to_owned()) };
        let code = between("'descr':'", '\'').unwrap_or("a record");
        let element = match code.trim_start_matches(['<', '>', '|', '=']) {
            "f2" => ElementType::F16,
            "f4" => ElementType::F32,
            "f8" => ElementType::F64,
            "i1" => ElementType::I8,
            "i2" => ElementType::I16,
            "i4" => ElementType::I32,
            "i8" => ElementType::I64,
            "u1" => ElementType::U8,
            "u2" => ElementType::U16,
            "u4" => ElementType::U32,
            "u8" => ElementType::U64,
            "b1" => ElementType::Bool,
            _ => return Err(format!("its type, {code}, is not a plain number or boolean")),
        };
        let (big_endian, column_major) = (code.starts_with('>'), header.contains("'fortran_order':True"));
        Ok(Self { name: name.to_owned(), entry, element, big_endian, column_major, shape })
    }

    fn size(&self) -> usize {
        self.element.size().unwrap_or(1)
    }

    /// The element at a row-major `index`.
    fn get(&self, data: &[u8], index: usize) -> Number {
        // NumPy saves a transposed array as it lies in memory, with the first axis changing fastest.
        let transpose =
            |(rest, at): (usize, usize), &side: &u64| (rest / side as usize, at * side as usize + rest % side as usize);
        let at = if self.column_major { self.shape.iter().rev().fold((index, 0), transpose).1 } else { index };
        let size = self.size();
        let mut bytes = [0; 8];
        bytes[..size].copy_from_slice(&data[at * size..][..size]);
        if self.big_endian {
            bytes[..size].reverse();
        }
        let (bits, spare) = (u64::from_le_bytes(bytes), 64 - 8 * size);
        match (self.element, integer_range(self.element)) {
            (ElementType::F16, _) => Number::Real(half::f16::from_bits(bits as u16).into()),
            (ElementType::F32, _) => Number::Real(f32::from_bits(bits as u32).into()),
            (_, None) => Number::Real(f64::from_bits(bits)),
            (_, Some((0, _))) => Number::Integer(bits.into()),
            (_, Some(_)) => Number::Integer(((bits << spare).cast_signed() >> spare).into()),
        }
    }
}

/// A name without its letter case, punctuation or plural.
fn gist(name: &str) -> String {
    name.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "").trim_end_matches('s').to_owned()
}

fn read_header(stream: &mut impl Read) -> Option<String> {
    let (mut start, mut length) = ([0; 8], [0; 8]);
    stream.read_exact(&mut start).ok().filter(|()| start.starts_with(b"\x93NUMPY"))?;
    stream.read_exact(&mut length[..if start[6] == 1 { 2 } else { 4 }]).ok()?;
    let mut header = vec![0; Some(u64::from_le_bytes(length)).filter(|&length| length <= MAX_HEADER_BYTES)? as usize];
    stream.read_exact(&mut header).ok()?;
    Some(String::from_utf8_lossy(&header).into_owned())
}

fn refusal(file: &str, array: &str, reason: impl std::fmt::Display) -> Error {
    Error::usage(format!("--input-data: cannot use the array `{array}` of {file}: {reason}"))
}
