//! Declares a model's inputs anew, and leaves every other byte as it is.

use std::io::{BufReader, Cursor};

use crate::encode::{self, Message};
use crate::wire::{Field, Reader};
use crate::{Error, Value, decode};

const GRAPH: u64 = 7;
const INPUT: u64 = 11;

/// The whole file `model`, with each of `inputs` in place of the graph's input of the same name.
pub fn with_inputs(model: &[u8], inputs: &[Value]) -> Result<Vec<u8>, Error> {
    replace(model, GRAPH, |graph| {
        replace(graph, INPUT, |input| {
            let name = decode::value(&mut reader(input), input.len() as u64)?.name;
            Ok(inputs.iter().find(|new| new.name == name).map_or_else(|| input.to_vec(), |new| encode::value(new).0))
        })
    })
}

fn reader(message: &[u8]) -> Reader<Cursor<&[u8]>> {
    Reader::new(BufReader::new(Cursor::new(message)))
}

/// Copies a message, with the payload of each field of this number passed through `change`.
fn replace(message: &[u8], wanted: u64, change: impl Fn(&[u8]) -> Result<Vec<u8>, Error>) -> Result<Vec<u8>, Error> {
    let (mut copy, mut start) = (Message(Vec::with_capacity(message.len())), 0);
    reader(message).message(message.len() as u64, |reader, number, field| {
        let payload = reader.position() as usize;
        let end = payload + if let Field::Span(length) = field { length as usize } else { 0 };
        match field {
            Field::Span(_) if number == wanted => {
                copy = std::mem::take(&mut copy).bytes(number, change(&message[payload..end])?);
            }
            _ => copy.0.extend_from_slice(&message[start..end]),
        }
        start = end;
        Ok(())
    })?;
    Ok(copy.0)
}
