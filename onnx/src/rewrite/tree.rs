//! A model as a tree of protobuf fields that can be edited and written back. Unknown fields are kept, and large
//! payloads stay in the source file until they are written.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::PathBuf;

use crate::Error;
use crate::encode::Message;
use crate::wire::{Field, Reader};

/// Field numbers of `onnx.proto`, by message.
pub mod model {
    pub const IR_VERSION: u64 = 1;
    pub const GRAPH: u64 = 7;
    pub const OPSET: u64 = 8;
    pub const FUNCTION: u64 = 25;
}
pub mod function {
    pub const NAME: u64 = 1;
    pub const INPUT: u64 = 4;
    pub const OUTPUT: u64 = 5;
    pub const NODE: u64 = 7;
    pub const OPSET: u64 = 9;
    pub const DOMAIN: u64 = 10;
    pub const DEFAULT: u64 = 11;
    pub const OVERLOAD: u64 = 13;
}
pub mod graph {
    pub const NODE: u64 = 1;
    pub const INITIALIZER: u64 = 5;
    pub const INPUT: u64 = 11;
    pub const OUTPUT: u64 = 12;
    pub const VALUE_INFO: u64 = 13;
    pub const SPARSE_INITIALIZER: u64 = 15;
}
pub mod node {
    pub const INPUT: u64 = 1;
    pub const OUTPUT: u64 = 2;
    pub const NAME: u64 = 3;
    pub const OP_TYPE: u64 = 4;
    pub const ATTRIBUTE: u64 = 5;
    pub const DOMAIN: u64 = 7;
    pub const OVERLOAD: u64 = 8;
    pub const METADATA: u64 = 9;
}
pub mod attribute {
    pub const NAME: u64 = 1;
    pub const TENSOR: u64 = 5;
    pub const GRAPH: u64 = 6;
    pub const TENSORS: u64 = 10;
    pub const GRAPHS: u64 = 11;
    pub const REFERENCE: u64 = 21;
    pub const SPARSE_TENSOR: u64 = 22;
    pub const SPARSE_TENSORS: u64 = 23;
}
pub mod tensor {
    pub const FLOATS: u64 = 4;
    pub const NAME: u64 = 8;
    pub const RAW: u64 = 9;
    pub const DOUBLES: u64 = 10;
    pub const EXTERNAL: u64 = 13;
    pub const LOCATION: u64 = 14;
}
pub mod entry {
    pub const KEY: u64 = 1;
    pub const VALUE: u64 = 2;
}
pub const VALUE_NAME: u64 = 1;
pub const OPSET_DOMAIN: u64 = 1;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Model,
    Function,
    Graph,
    Node,
    Attribute,
    Tensor,
    SparseTensor,
    /// A tensor in a list or in a sparse tensor: only the location of its external data is looked at.
    InnerTensor,
    /// A key and a value that describe external data.
    Entry,
    /// A value or an operator set: only its first field, a name, is looked at.
    Named,
}

impl Kind {
    /// The kind of message in this field, if edits reach into it.
    fn of_field(self, number: u64) -> Option<Self> {
        Some(match (self, number) {
            (Self::Model, model::GRAPH) | (Self::Attribute, attribute::GRAPH | attribute::GRAPHS) => Self::Graph,
            (Self::Model, model::FUNCTION) => Self::Function,
            (Self::Function, function::NODE) | (Self::Graph, graph::NODE) => Self::Node,
            (Self::Function, function::DEFAULT) | (Self::Node, node::ATTRIBUTE) => Self::Attribute,
            (Self::Graph, graph::INITIALIZER) | (Self::Attribute, attribute::TENSOR) => Self::Tensor,
            (Self::Graph, graph::SPARSE_INITIALIZER) => Self::SparseTensor,
            (Self::Attribute, attribute::SPARSE_TENSOR | attribute::SPARSE_TENSORS) => Self::SparseTensor,
            (Self::Attribute, attribute::TENSORS) | (Self::SparseTensor, 1 | 2) => Self::InnerTensor,
            (Self::Tensor | Self::InnerTensor, tensor::EXTERNAL) => Self::Entry,
            (Self::Model, model::OPSET) | (Self::Function, function::OPSET) => Self::Named,
            (Self::Graph, graph::INPUT | graph::OUTPUT | graph::VALUE_INFO) => Self::Named,
            _ => return None,
        })
    }

    /// Whether this field is read however long it is. Names are; weights and notes are not.
    fn is_name(self, number: u64) -> bool {
        match self {
            Self::Model | Self::Graph | Self::SparseTensor | Self::InnerTensor => false,
            Self::Function | Self::Entry => true,
            Self::Node => number != node::METADATA && number <= node::OVERLOAD,
            Self::Attribute => matches!(number, attribute::NAME | attribute::REFERENCE),
            Self::Tensor => number == tensor::NAME,
            Self::Named => number == VALUE_NAME,
        }
    }
}

#[derive(Clone)]
pub enum Payload {
    /// A run of numbers, encoded with their keys. A forest of decision trees lists millions.
    Scalars(Vec<u8>),
    Bytes(Vec<u8>),
    InSource(Range<u64>),
    InFile(PathBuf, Range<u64>),
    Message(Tree),
}

#[derive(Clone)]
pub struct Tree {
    pub kind: Kind,
    pub fields: Vec<(u64, Payload)>,
}

impl Tree {
    pub fn new(kind: Kind) -> Self {
        Self { kind, fields: Vec::new() }
    }

    pub fn read<R: Read + Seek>(reader: &mut Reader<R>, kind: Kind, length: u64) -> Result<Self, Error> {
        // Shorter payloads cost less to keep than to seek back to.
        const KEPT_BYTES: u64 = 256;
        let mut tree = Self::new(kind);
        reader.message(length, |r, number, field| {
            let payload = match (field, kind.of_field(number)) {
                (Field::Span(n), Some(inner)) => Payload::Message(Self::read(r, inner, n)?),
                (Field::Span(n), None) if n <= KEPT_BYTES || kind.is_name(number) => Payload::Bytes(r.bytes(n)?),
                (Field::Span(n), None) => Payload::InSource(r.position()..r.position() + n),
                (scalar, _) => match tree.fields.last_mut() {
                    Some((last, Payload::Scalars(run))) if *last == number && (run.len() as u64) < KEPT_BYTES => {
                        run.extend(Message::default().field(number, scalar).0);
                        return Ok(());
                    }
                    _ => Payload::Scalars(Message::default().field(number, scalar).0),
                },
            };
            r.push(&mut tree.fields, (number, payload))
        })?;
        Ok(tree)
    }

    pub fn of(kind: Kind, message: Message) -> Result<Self, Error> {
        let length = message.0.len() as u64;
        let mut tree = Self::read(&mut Reader::new(BufReader::new(Cursor::new(&message.0))), kind, length)?;
        // What `read` leaves behind lies in `message`, and not in the source file.
        tree.walk(&mut |inner| {
            for (_, payload) in &mut inner.fields {
                if let Payload::InSource(span) = payload {
                    *payload = Payload::Bytes(message.0[span.start as usize..span.end as usize].to_vec());
                }
            }
        });
        Ok(tree)
    }

    pub fn texts(&self, wanted: u64) -> impl Iterator<Item = String> {
        self.fields.iter().filter_map(move |(number, payload)| match payload {
            Payload::Bytes(bytes) if *number == wanted => Some(String::from_utf8_lossy(bytes).into_owned()),
            _ => None,
        })
    }

    /// A field's text, or the empty text where it is absent.
    pub fn text(&self, number: u64) -> String {
        self.texts(number).last().unwrap_or_default()
    }

    pub fn with_text(mut self, number: u64, text: &str) -> Self {
        self.set_text(number, text);
        self
    }

    pub fn set_text(&mut self, number: u64, text: &str) {
        self.remove(number);
        self.fields.push((number, Payload::Bytes(text.into())));
    }

    pub fn change_texts(&mut self, wanted: u64, change: impl Fn(&str) -> String) {
        for (number, payload) in &mut self.fields {
            if *number == wanted
                && let Payload::Bytes(bytes) = payload
            {
                *bytes = change(&String::from_utf8_lossy(bytes)).into_bytes();
            }
        }
    }

    /// The messages of every field.
    pub fn messages(&self) -> impl Iterator<Item = &Self> {
        self.fields
            .iter()
            .filter_map(|(_, payload)| if let Payload::Message(child) = payload { Some(child) } else { None })
    }

    pub fn children(&self, wanted: u64) -> impl Iterator<Item = &Self> {
        self.fields.iter().filter_map(move |(number, payload)| match payload {
            Payload::Message(child) if *number == wanted => Some(child),
            _ => None,
        })
    }

    pub fn children_mut(&mut self, wanted: u64) -> impl Iterator<Item = &mut Self> {
        self.fields.iter_mut().filter_map(move |(number, payload)| match payload {
            Payload::Message(child) if *number == wanted => Some(child),
            _ => None,
        })
    }

    /// Removes the messages of this field, and returns them.
    pub fn take(&mut self, wanted: u64) -> Vec<Self> {
        self.take_if(wanted, |_| true)
    }

    pub fn take_if(&mut self, wanted: u64, is_wanted: impl Fn(&Self) -> bool) -> Vec<Self> {
        let taken = self.fields.extract_if(.., |(number, payload)| {
            *number == wanted && matches!(payload, Payload::Message(child) if is_wanted(child))
        });
        taken
            .filter_map(|(_, payload)| if let Payload::Message(child) = payload { Some(child) } else { None })
            .collect()
    }

    pub fn remove(&mut self, unwanted: u64) {
        self.fields.retain(|(number, _)| *number != unwanted);
    }

    pub fn add(&mut self, number: u64, children: impl IntoIterator<Item = Self>) {
        self.fields.extend(children.into_iter().map(|child| (number, Payload::Message(child))));
    }

    /// Calls `visit` with this message and every message inside it.
    pub fn walk(&mut self, visit: &mut impl FnMut(&mut Self)) {
        visit(self);
        for (_, payload) in &mut self.fields {
            if let Payload::Message(child) = payload {
                child.walk(visit);
            }
        }
    }

    pub fn write(&self, source: &mut (impl Read + Seek), out: &mut dyn Write) -> io::Result<()> {
        for (number, payload) in &self.fields {
            out.write_all(&payload.header(*number, payload.length()))?;
            payload.write(source, out)?;
        }
        Ok(())
    }

    /// In bytes, as it is written.
    pub fn length(&self) -> u64 {
        let lengths = self.fields.iter().map(|(number, payload)| (number, payload, payload.length()));
        lengths.map(|(&number, payload, length)| payload.header(number, length).len() as u64 + length).sum()
    }
}

fn copy_span(from: &mut (impl Read + Seek), span: &Range<u64>, out: &mut dyn Write) -> io::Result<()> {
    let length = span.end - span.start;
    from.seek(SeekFrom::Start(span.start))?;
    let copied = io::copy(&mut BufReader::with_capacity(length.min(1 << 20) as usize, from.take(length)), out)?;
    if copied < length { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
}

impl Payload {
    pub fn length(&self) -> u64 {
        match self {
            Self::Scalars(bytes) | Self::Bytes(bytes) => bytes.len() as u64,
            Self::InSource(span) | Self::InFile(_, span) => span.end - span.start,
            Self::Message(tree) => tree.length(),
        }
    }

    pub fn write(&self, source: &mut (impl Read + Seek), out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Scalars(bytes) | Self::Bytes(bytes) => out.write_all(bytes),
            Self::Message(child) => child.write(source, out),
            Self::InSource(span) => copy_span(source, span, out),
            Self::InFile(path, span) => copy_span(&mut File::open(path)?, span, out),
        }
    }

    /// What is written before a payload of this `length`.
    fn header(&self, number: u64, length: u64) -> Vec<u8> {
        match self {
            Self::Scalars(_) => Vec::new(),
            _ => Message::default().field(number, Field::Span(length)).0,
        }
    }
}
