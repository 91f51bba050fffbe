//! ONNX's messages, by the field numbers of `onnx.proto`. Fields that are not named here are skipped.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use crate::wire::Field::{self, Fixed32, Fixed64, Span, Varint};
use crate::wire::Reader;
use crate::{Attribute, Data, Dim, ElementType, Error, Function, Graph, Model, Node, Opset, Tensor, Value};

pub const MAX_TENSOR_BYTES: u64 = 1 << 10;
const MAX_ATTRIBUTE_BYTES: u64 = 1 << 16;
const MAX_RANK: usize = 64;

type Result<T> = std::result::Result<T, Error>;

/// Reads a model's graph from a file, seeking past its weights.
pub fn read(path: impl AsRef<Path>) -> Result<Model> {
    read_from(File::open(path)?)
}

/// Reads a model's graph from the start of `stream`, seeking past its weights.
pub fn read_from(mut stream: impl Read + Seek) -> Result<Model> {
    let length = stream.seek(SeekFrom::End(0))?;
    stream.rewind()?;
    let mut stream = BufReader::new(stream);
    let look_alike = look_alike(stream.fill_buf()?);
    model(&mut Reader::new(stream), length).map_err(|error| look_alike.unwrap_or(error))
}

/// Reads a file that holds one TensorProto, with its elements, as ONNX's `test_data_set` folders do.
pub fn read_tensor(path: impl AsRef<Path>) -> Result<Tensor> {
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    tensor_up_to(&mut Reader::new(BufReader::new(file)), length, u64::MAX)
}

/// What a file that fails to parse really is, by its first bytes.
fn look_alike(start: &[u8]) -> Option<Error> {
    let format = match start {
        [] => return Some(Error::Empty),
        _ if start.starts_with(b"version https://git-lfs") => return Some(Error::LfsPointer),
        [b'P', b'K', 3, 4, ..] => "a zip archive or a PyTorch checkpoint",
        [0x80, 2..=5, ..] => "a Python pickle",
        [0x1f, 0x8b, ..] => "a gzip archive",
        [b'G', b'G', b'U', b'F', ..] => "a GGUF model",
        [_, _, _, _, b'T', b'F', b'L', b'3', ..] => "a TensorFlow Lite model",
        [_, _, _, _, b'O', b'R', b'T', b'M', ..] => "a model in ONNX Runtime's own format",
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => "safetensors weights",
        [b'<', ..] => "HTML or XML",
        [b'{' | b'[', ..] => "JSON",
        _ => return None,
    };
    Some(Error::OtherFormat(format))
}

fn model<R: Read + Seek>(reader: &mut Reader<R>, length: u64) -> Result<Model> {
    let mut model = Model::default();
    reader.message(length, |r, number, field| {
        match (number, field) {
            (1, Varint(version)) => model.ir_version = version.cast_signed(),
            (2, Span(n)) => model.producer = r.text(n)?,
            (7, Span(n)) => model.graph = graph(r, n)?,
            (8, Span(n)) => opset(r, n).and_then(|opset| r.push(&mut model.opsets, opset))?,
            (25, Span(n)) => function(r, n).and_then(|function| r.push(&mut model.functions, function))?,
            _ => {}
        }
        Ok(())
    })?;
    if model.graph.nodes.is_empty() && model.graph.outputs.is_empty() {
        return Err(Error::NoGraph);
    }
    Ok(model)
}

fn opset<R: Read + Seek>(reader: &mut Reader<R>, length: u64) -> Result<Opset> {
    let mut opset = Opset::default();
    reader.message(length, |r, number, field| {
        match (number, field) {
            (1, Span(n)) => opset.domain = r.text(n)?,
            (2, Varint(version)) => opset.version = version.cast_signed(),
            _ => {}
        }
        Ok(())
    })?;
    Ok(opset)
}

fn function<R: Read + Seek>(reader: &mut Reader<R>, length: u64) -> Result<Function> {
    let mut function = Function::default();
    reader.message(length, |r, number, field| {
        match (number, field) {
            (1, Span(n)) => function.name = r.text(n)?,
            (4, Span(n)) => r.text(n).and_then(|name| r.push(&mut function.inputs, name))?,
            (5, Span(n)) => r.text(n).and_then(|name| r.push(&mut function.outputs, name))?,
            (7, Span(n)) => node(r, n).and_then(|node| r.push(&mut function.nodes, node))?,
            (10, Span(n)) => function.domain = r.text(n)?,
            _ => {}
        }
        Ok(())
    })?;
    Ok(function)
}

fn graph<R: Read + Seek>(reader: &mut Reader<R>, length: u64) -> Result<Graph> {
    let mut graph = Graph::default();
    reader.message(length, |r, number, field| {
        let Span(n) = field else { return Ok(()) };
        match number {
            1 => node(r, n).and_then(|node| r.push(&mut graph.nodes, node)),
            2 => r.text(n).map(|name| graph.name = name),
            5 => tensor(r, n).and_then(|tensor| r.push(&mut graph.initializers, tensor)),
            11 => value(r, n).and_then(|value| r.push(&mut graph.inputs, value)),
            12 => value(r, n).and_then(|value| r.push(&mut graph.outputs, value)),
            13 => value(r, n).and_then(|value| r.push(&mut graph.value_info, value)),
            15 => sparse_tensor(r, n).and_then(|tensor| r.push(&mut graph.initializers, tensor)),
            _ => Ok(()),
        }
    })?;
    let constants: HashSet<&str> = graph.initializers.iter().map(|tensor| tensor.name.as_str()).collect();
    let listed = graph.inputs.extract_if(.., |input| constants.contains(input.name.as_str()));
    graph.listed_initializers = listed.map(|input| input.name).collect();
    Ok(graph)
}

fn node<R: Read + Seek>(reader: &mut Reader<R>, length: u64) -> Result<Node> {
    let mut node = Node::default();
    reader.message(length, |r, number, field| {
        let Span(n) = field else { return Ok(()) };
        match number {
            1 => r.text(n).and_then(|name| r.push(&mut node.inputs, name)),
            2 => r.text(n).and_then(|name| r.push(&mut node.outputs, name)),
            3 => r.text(n).map(|name| node.name = name),
            4 => r.text(n).map(|op_type| node.op_type = op_type),
            5 => attribute(r, n).and_then(|attribute| r.push(&mut node.attributes, attribute)),
            7 => r.text(n).map(|domain| node.domain = domain),
            9 if n <= MAX_ATTRIBUTE_BYTES => entry(r, n).and_then(|entry| r.push(&mut node.metadata, entry)),
            _ => Ok(()),
        }
    })?;
    Ok(node)
}

fn attribute<R: Read + Seek>(reader: &mut Reader<R>, length: u64) -> Result<(String, Attribute)> {
    let small = length <= MAX_ATTRIBUTE_BYTES;
    let mut name = String::new();
    let mut kind = 0;
    let mut single = None;
    let mut floats = Vec::new();
    let mut ints = Vec::new();
    reader.message(length, |r, number, field| {
        match (number, field) {
            (1, Span(n)) => name = r.text(n)?,
            (2, Fixed32(bits)) => single = Some(Attribute::Float(f32::from_bits(bits))),
            (3, Varint(value)) => single = Some(Attribute::Int(value.cast_signed())),
            (4, Span(n)) if small => single = Some(Attribute::Text(r.text(n)?)),
            (5, Span(n)) => single = Some(Attribute::Tensor(Box::new(tensor(r, n)?))),
            (6, Span(n)) => single = Some(Attribute::Graph(Box::new(graph(r, n)?))),
            (7, Fixed32(bits)) if small => r.push(&mut floats, f32::from_bits(bits))?,
            (7, Span(n)) if small => floats.extend(r.bytes(n)?.as_chunks().0.iter().map(|&b| f32::from_le_bytes(b))),
            (8, _) if small => r.varints(field, |value| ints.push(value.cast_signed()))?,
            (20, Varint(code)) => kind = code,
            _ => {}
        }
        Ok(())
    })?;
    // A proto3 writer leaves out a value that is zero or empty, and only the kind tells of it.
    let attribute = single.unwrap_or_else(|| match kind {
        _ if !small => Attribute::Skipped,
        1 => Attribute::Float(0.0),
        2 => Attribute::Int(0),
        3 => Attribute::Text(String::new()),
        _ if kind == 6 || !floats.is_empty() => Attribute::Floats(floats),
        _ if kind == 7 || !ints.is_empty() => Attribute::Ints(ints),
        _ => Attribute::Skipped,
    });
    Ok((name, attribute))
}

fn tensor<R: Read + Seek>(reader: &mut Reader<R>, length: u64) -> Result<Tensor> {
    tensor_up_to(reader, length, MAX_TENSOR_BYTES)
}

/// Keeps its elements if they take no more than `limit` bytes.
fn tensor_up_to<R: Read + Seek>(reader: &mut Reader<R>, length: u64, limit: u64) -> Result<Tensor> {
    // Leaves room for a name and for integers of ten bytes each, so that typed lists of weights are never decoded.
    let small = length <= limit.saturating_mul(16);
    let mut tensor = Tensor::default();
    let mut bytes = Vec::new();
    let mut integers = Vec::new();
    let mut external = Vec::new();
    let mut is_external = false;
    reader.message(length, |r, number, field| {
        if let (4 | 9 | 10, Span(n)) = (number, field) {
            tensor.span = Some(r.position()..r.position() + n);
        }
        match (number, field) {
            (1, _) => dims(r, field, &mut tensor.dims)?,
            (2, Varint(code)) => tensor.element = ElementType(code as i32),
            (8, Span(n)) => tensor.name = r.text(n)?,
            (4 | 9 | 10, Span(n)) if small && n <= limit => bytes.extend(r.elements(n)?),
            (4, Fixed32(bits)) if small => bytes.extend(bits.to_le_bytes()),
            (10, Fixed64(bits)) if small => bytes.extend(bits.to_le_bytes()),
            (5 | 7 | 11, _) if small => r.varints(field, |value| integers.push(value))?,
            (13, Span(n)) => entry(r, n).and_then(|entry| r.push(&mut external, entry))?,
            (14, Varint(location)) => is_external = location == 1,
            _ => {}
        }
        Ok(())
    })?;
    let bits = u64::from(tensor.element.bits().unwrap_or(0));
    let width = bits.div_ceil(8).min(8) as usize;
    bytes.extend(integers.iter().flat_map(|value| value.to_le_bytes().into_iter().take(width)));
    let expected = tensor.dims.iter().try_fold(bits, |size, &dim| size.checked_mul(dim)).map(|size| size.div_ceil(8));
    tensor.span = tensor.span.take().filter(|span| !is_external && expected == Some(span.end - span.start));
    if is_external {
        let find = |key: &str| external.iter().find(|(known, _)| known == key).map(|(_, value)| value.as_str());
        tensor.data = Data::External {
            location: find("location").unwrap_or_default().to_owned(),
            offset: find("offset").and_then(|text| text.parse().ok()).unwrap_or(0),
            length: find("length").and_then(|text| text.parse().ok()),
        };
    } else if bits > 0 && expected.is_some_and(|size| size <= limit && size == bytes.len() as u64) {
        tensor.data = Data::Inline(bytes);
    }
    Ok(tensor)
}

/// A sparse tensor, as the dense one that it stands for.
fn sparse_tensor<R: Read + Seek>(reader: &mut Reader<R>, length: u64) -> Result<Tensor> {
    let mut values = Tensor::default();
    let mut dense_dims = Vec::new();
    reader.message(length, |r, number, field| match (number, field) {
        (1, Span(n)) => tensor(r, n).map(|tensor| values = tensor),
        (3, _) => dims(r, field, &mut dense_dims),
        _ => Ok(()),
    })?;
    let data = if matches!(values.data, Data::External { .. }) { values.data } else { Data::Skipped };
    Ok(Tensor { name: values.name, element: values.element, dims: dense_dims, data, span: None })
}

fn dims<R: Read + Seek>(reader: &mut Reader<R>, field: Field, dims: &mut Vec<u64>) -> Result<()> {
    reader.varints(field, |dim| dims.extend((dims.len() <= MAX_RANK).then_some(dim)))?;
    check_rank(dims.len())
}

fn check_rank(rank: usize) -> Result<()> {
    if rank > MAX_RANK { Err(Error::Limit("a tensor has more than 64 dimensions")) } else { Ok(()) }
}

fn entry<R: Read + Seek>(reader: &mut Reader<R>, length: u64) -> Result<(String, String)> {
    let mut entry = (String::new(), String::new());
    reader.message(length, |r, number, field| match (number, field) {
        (1, Span(n)) => r.text(n).map(|key| entry.0 = key),
        (2, Span(n)) => r.text(n).map(|value| entry.1 = value),
        _ => Ok(()),
    })?;
    Ok(entry)
}

fn value<R: Read + Seek>(reader: &mut Reader<R>, length: u64) -> Result<Value> {
    let mut value = Value::default();
    reader.message(length, |r, number, field| match (number, field) {
        (1, Span(n)) => r.text(n).map(|name| value.name = name),
        (2, Span(n)) => r.message(n, |r, number, field| match (number, field) {
            (1, Span(n)) => tensor_type(r, n, &mut value),
            _ => Ok(()),
        }),
        _ => Ok(()),
    })?;
    Ok(value)
}

fn tensor_type<R: Read + Seek>(reader: &mut Reader<R>, length: u64, value: &mut Value) -> Result<()> {
    reader.message(length, |r, number, field| {
        match (number, field) {
            (1, Varint(code)) => value.element = ElementType(code as i32),
            (2, Span(n)) => value.shape = Some(shape(r, n)?),
            _ => {}
        }
        Ok(())
    })
}

fn shape<R: Read + Seek>(reader: &mut Reader<R>, length: u64) -> Result<Vec<Dim>> {
    let mut shape = Vec::new();
    reader.message(length, |r, number, field| {
        let (1, Span(n)) = (number, field) else { return Ok(()) };
        let mut dim = Dim::Unknown;
        r.message(n, |r, number, field| {
            match (number, field) {
                // Some converters write -1 for a dynamic dimension.
                (1, Varint(size)) if size.cast_signed() >= 0 => dim = Dim::Fixed(size),
                (2, Span(n)) if n > 0 => dim = Dim::Named(r.text(n)?),
                _ => {}
            }
            Ok(())
        })?;
        r.push(&mut shape, dim)?;
        check_rank(shape.len())
    })?;
    Ok(shape)
}
