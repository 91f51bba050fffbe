//! The inverse of `decode`, for what the builder can make.

use crate::wire::Field;
use crate::{Attribute, Data, Dim, Function, Graph, Model, Node, Tensor, Value};

#[derive(Default)]
pub struct Message(pub Vec<u8>);

impl Message {
    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }

    /// Writes a field's key, then a scalar's value or a span's length.
    pub fn field(mut self, number: u64, field: Field) -> Self {
        let wire_type = match field {
            Field::Varint(_) => 0,
            Field::Fixed64(_) => 1,
            Field::Span(_) => 2,
            Field::Fixed32(_) => 5,
        };
        self.varint(number << 3 | wire_type);
        match field {
            Field::Varint(value) | Field::Span(value) => self.varint(value),
            Field::Fixed32(bits) => self.0.extend(bits.to_le_bytes()),
            Field::Fixed64(bits) => self.0.extend(bits.to_le_bytes()),
        }
        self
    }

    pub fn int(self, number: u64, value: i64) -> Self {
        self.field(number, Field::Varint(value.cast_unsigned()))
    }

    fn float(self, number: u64, value: f32) -> Self {
        self.field(number, Field::Fixed32(value.to_bits()))
    }

    fn bytes(mut self, number: u64, bytes: impl AsRef<[u8]>) -> Self {
        self = self.field(number, Field::Span(bytes.as_ref().len() as u64));
        self.0.extend_from_slice(bytes.as_ref());
        self
    }

    fn each(self, number: u64, items: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        items.into_iter().fold(self, |message, item| message.bytes(number, item))
    }
}

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

pub fn model(model: &Model) -> Vec<u8> {
    let opsets: Vec<Message> = model.opsets.iter().map(|it| opset(&it.domain, it.version)).collect();
    let functions = model.functions.iter().map(|defined| function(defined).each(9, &opsets));
    let header = Message::default().int(1, model.ir_version).bytes(2, &model.producer);
    header.bytes(7, graph(&model.graph)).each(8, &opsets).each(25, functions).0
}

pub fn opset(domain: &str, version: i64) -> Message {
    Message::default().bytes(1, domain).int(2, version)
}

fn function(function: &Function) -> Message {
    Message::default()
        .bytes(1, &function.name)
        .each(4, &function.inputs)
        .each(5, &function.outputs)
        .each(7, function.nodes.iter().map(node))
        .bytes(10, &function.domain)
}

pub fn entry(key: &str, value: &str) -> Message {
    Message::default().bytes(1, key).bytes(2, value)
}

fn graph(graph: &Graph) -> Message {
    Message::default()
        .each(1, graph.nodes.iter().map(node))
        .bytes(2, &graph.name)
        .each(5, graph.initializers.iter().map(tensor))
        .each(11, graph.inputs.iter().map(value))
        .each(12, graph.outputs.iter().map(value))
        .each(13, graph.value_info.iter().map(value))
}

pub fn node(node: &Node) -> Message {
    Message::default()
        .each(1, &node.inputs)
        .each(2, &node.outputs)
        .bytes(3, &node.name)
        .bytes(4, &node.op_type)
        .each(5, node.attributes.iter().map(|(name, value)| attribute(name, value)))
        .bytes(7, &node.domain)
        .each(9, node.metadata.iter().map(|(key, value)| entry(key, value)))
}

fn attribute(name: &str, attribute: &Attribute) -> Message {
    let named = Message::default().bytes(1, name);
    let (message, kind) = match attribute {
        Attribute::Float(value) => (named.float(2, *value), 1),
        Attribute::Int(value) => (named.int(3, *value), 2),
        Attribute::Text(value) => (named.bytes(4, value), 3),
        Attribute::Tensor(value) => (named.bytes(5, tensor(value)), 4),
        Attribute::Graph(value) => (named.bytes(6, graph(value)), 5),
        Attribute::Floats(values) => (values.iter().fold(named, |message, &value| message.float(7, value)), 6),
        Attribute::Ints(values) => (values.iter().fold(named, |message, &value| message.int(8, value)), 7),
        Attribute::Skipped => (named, 0),
    };
    message.int(20, kind)
}

pub fn tensor(tensor: &Tensor) -> Message {
    let dims = tensor.dims.iter().fold(Message::default(), |message, dim| message.int(1, dim.cast_signed()));
    let header = dims.int(2, tensor.element.0.into()).bytes(8, &tensor.name);
    match &tensor.data {
        Data::Inline(bytes) => header.bytes(9, bytes),
        Data::External { location, offset, length } => header
            .each(13, [entry("location", location), entry("offset", &offset.to_string())])
            .each(13, length.map(|length| entry("length", &length.to_string())))
            .int(14, 1),
        Data::Skipped => header,
    }
}

pub fn value(value: &Value) -> Message {
    let dim = |dim: &Dim| match dim {
        Dim::Fixed(size) => Message::default().int(1, size.cast_signed()),
        Dim::Named(name) => Message::default().bytes(2, name),
        Dim::Unknown => Message::default(),
    };
    let shape = value.shape.as_ref().map(|shape| Message::default().each(1, shape.iter().map(dim)));
    let tensor_type = Message::default().int(1, value.element.0.into()).each(2, shape);
    Message::default().bytes(1, &value.name).bytes(2, Message::default().bytes(1, tensor_type))
}
