//! Reads the small models of `steps.txt`, whose header describes the notation.

use wmk_onnx::{Attribute, Builder, Dim, ElementType};

use crate::protobuf::with_untyped_output;

/// A model, and the values of its inputs.
pub struct Written {
    pub bytes: Vec<u8>,
    pub inputs: Vec<Data>,
}

pub struct Data {
    pub name: String,
    pub element: ElementType,
    pub dims: Vec<u64>,
    pub bytes: Vec<u8>,
}

pub fn model(lines: &[&str]) -> Written {
    let mut net = Builder::new("case");
    net.opset("", 20);
    let mut inputs = Vec::new();
    let mut outputs = Vec::new();
    for line in lines {
        match line.split_once(' ').unwrap() {
            ("opset", version) => net.opset("", version.parse().unwrap()),
            ("input", declaration) => {
                let data = data(declaration);
                net.input(&data.name, data.element, data.dims.iter().map(|&size| Dim::Fixed(size)).collect());
                inputs.push(data);
            }
            ("const", declaration) => {
                let data = data(declaration);
                net.constant(&data.name, data.element, &data.dims, data.bytes);
            }
            _ => {
                let (names, call) = line.split_once(" = ").unwrap();
                expression(&mut net, call);
                let names: Vec<String> = names.split(", ").map(str::to_owned).collect();
                outputs.extend(names.iter().filter(|name| name.starts_with('y')).cloned());
                net.graph_mut().nodes.last_mut().unwrap().outputs = names;
            }
        }
    }
    let bytes = outputs.iter().rev().fold(net.to_bytes(), |bytes, name| with_untyped_output(bytes, name));
    Written { bytes, inputs }
}

/// `x float32[2,3]`, with ` = 1 2` after it for values that repeat until it is full.
fn data(declaration: &str) -> Data {
    let (form, values) = declaration.split_once(" = ").unwrap_or((declaration, "0.3 -0.7 0.9 0.1 -0.2 0.6 -0.45"));
    let (name, form) = form.split_once(' ').unwrap();
    let (element, dims) = form.split_at(form.find('[').unwrap());
    let element = ElementType::from_name(element).unwrap();
    let dims: Vec<u64> = list(dims).into_iter().map(i64::unsigned_abs).collect();
    let values = values.split(' ').map(|value| value.parse::<f32>().unwrap());
    let encode = |value: f32| match element {
        ElementType::F32 => value.to_le_bytes().to_vec(),
        _ => (value as i64).to_le_bytes()[..element.bits().unwrap() as usize / 8].to_vec(),
    };
    let bytes = values.cycle().take(dims.iter().product::<u64>() as usize).flat_map(encode).collect();
    Data { name: name.to_owned(), element, dims, bytes }
}

fn list(text: &str) -> Vec<i64> {
    text.trim_matches(['[', ']']).split_terminator(',').map(|item| item.parse().unwrap()).collect()
}

/// Adds what `text` needs to the model, and gives the name of its value.
fn expression(net: &mut Builder, text: &str) -> String {
    let constant = format!("constant_{}", net.graph_mut().initializers.len());
    if let Ok(number) = text.parse() {
        return net.floats(&constant, &[], &[number]);
    }
    if text.starts_with('[') {
        let values = list(text);
        return net.ints(&constant, &[values.len() as u64], &values);
    }
    let Some((operator, arguments)) = text.strip_suffix(')').and_then(|call| call.split_once('(')) else {
        return text.trim_matches('_').to_owned();
    };
    let mut inputs = Vec::new();
    let mut attributes = Vec::new();
    for argument in arguments_of(arguments) {
        match argument.split_once('=').filter(|(name, _)| !name.contains('(')) {
            Some((name, value)) => attributes.push((name, attribute(value))),
            None => inputs.push(expression(net, argument)),
        }
    }
    let (domain, op_type) = operator.rsplit_once('.').unwrap_or(("", operator));
    let output = net.node_with(op_type, "", &Vec::from_iter(inputs.iter().map(String::as_str)), attributes);
    if !domain.is_empty() {
        net.opset(domain, 1);
        net.graph_mut().nodes.last_mut().unwrap().domain = domain.to_owned();
    }
    output
}

/// Splits at each `, ` that is outside any parentheses.
fn arguments_of(text: &str) -> Vec<&str> {
    let is_balanced = |part: &str| part.matches('(').count() == part.matches(')').count();
    let mut arguments = Vec::new();
    let mut start = 0;
    for (end, _) in text.match_indices(", ") {
        if is_balanced(&text[start..end]) {
            arguments.push(&text[start..end]);
            start = end + 2;
        }
    }
    arguments.push(&text[start..]);
    arguments
}

fn attribute(text: &str) -> Attribute {
    if text.starts_with('[') {
        return Attribute::Ints(list(text));
    }
    let element = ElementType::from_name(text).map(|element| element.0.into());
    element
        .or(text.parse::<i32>().ok().map(Into::into))
        .or(text.parse::<f32>().ok().map(Into::into))
        .unwrap_or(text.into())
}
