//! A reduced capture as lines of JSON, for its way from the worker.
//!
//! Its long lists go first, in pieces. One end then parses while the other still writes, and neither holds all the text.

use serde::{Deserialize, Serialize};
use wmk_plugin_api::Collective;

use super::Reduced;
use crate::report::{Operator, ScopeNode};

/// About 100 kB of operators, which stay in the processor's cache.
const ROWS_IN_A_PIECE: usize = 256;

#[derive(Serialize)]
enum Sent<'a> {
    Operators(&'a [Operator]),
    Scopes(&'a [ScopeNode]),
    Collectives(&'a [Collective]),
    Rest(&'a Reduced),
}

#[derive(Deserialize)]
enum Received {
    Operators(Vec<Operator>),
    Scopes(Vec<ScopeNode>),
    Collectives(Vec<Collective>),
    Rest(Box<Reduced>),
}

impl Reduced {
    /// Gives `write` each line, without a line end. Returns its parts, for the caller to free when that suits.
    pub fn encode(mut self, write: &mut dyn FnMut(&[u8])) -> serde_json::Result<impl Send + use<>> {
        let operators = std::mem::take(&mut self.profile.operators);
        let scopes = std::mem::take(&mut self.profile.scopes);
        let collectives = self.profile.communication.as_mut().map(|it| std::mem::take(&mut it.operations));
        let pieces = (operators.chunks(ROWS_IN_A_PIECE).map(Sent::Operators))
            .chain(scopes.chunks(ROWS_IN_A_PIECE).map(Sent::Scopes))
            .chain(collectives.iter().flat_map(|all| all.chunks(ROWS_IN_A_PIECE)).map(Sent::Collectives));
        let mut line = Vec::new();
        for piece in pieces.chain([Sent::Rest(&self)]) {
            line.clear();
            serde_json::to_writer(&mut line, &piece)?;
            write(&line);
        }
        Ok((self, operators, scopes, collectives))
    }
}

/// Puts captures together again, one after another.
#[derive(Default)]
pub struct Decoder {
    operators: Vec<Operator>,
    scopes: Vec<ScopeNode>,
    collectives: Vec<Collective>,
}

impl Decoder {
    /// Returns a capture at its last line.
    pub fn add(&mut self, line: &str) -> serde_json::Result<Option<Box<Reduced>>> {
        match serde_json::from_str(line)? {
            Received::Operators(mut more) => self.operators.append(&mut more),
            Received::Scopes(mut more) => self.scopes.append(&mut more),
            Received::Collectives(mut more) => self.collectives.append(&mut more),
            Received::Rest(mut reduced) => {
                let lists = std::mem::take(self);
                reduced.profile.operators = lists.operators;
                reduced.profile.scopes = lists.scopes;
                if let Some(communication) = &mut reduced.profile.communication {
                    communication.operations = lists.collectives;
                }
                return Ok(Some(reduced));
            }
        }
        Ok(None)
    }
}
