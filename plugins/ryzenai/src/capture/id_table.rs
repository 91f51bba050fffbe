//! The table that names the timer's ids, `dpu_timestamp_info.json`.
//!
//! ```text
//! {"events": [{"id": 3145730, "name": "subgraph_(x)_upload_0", "op_type": "upload", "start": true, "type": "layer"},
//!             {"id": 2097154, "name": "subgraph_(x)_upload_0", "op_type": "upload", "start": false, "type": "layer"}]}
//! ```
//!
//! Entries of type `pdi_graph` stand for groups of layers, under ids that the timer never records. Each compilation
//! overwrites the file, so it may belong to another model than a timer file beside it.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Deserialize;
use wmk_input::{Losses, Number, Source, json};
use wmk_ort_trace::vitis_layer;
use wmk_plugin_api::{Operator, Result};

use super::timer::LayerId;

pub(super) struct IdTable {
    /// In the compiler's order. Ids repeat among layers that are never timed.
    pub layers: Vec<(LayerId, Operator)>,
    pub losses: Losses,
}

#[derive(Deserialize)]
struct Entry {
    id: Number,
    name: String,
    #[serde(default)]
    op_type: String,
}

impl IdTable {
    pub fn read(path: &Path) -> Result<Self> {
        let mut layers = Vec::new();
        let losses = json::walk(Source::open(path)?, &["events/*"], |item| {
            let Some(Entry { id, name, op_type }) = item.parse_or_skip() else { return Ok(()) };
            match id.to_u64() {
                Some(id) => layers.extend(LayerId::started_by(id).map(|layer| (layer, vitis_layer(&name, &op_type)))),
                None => item.skip("its id is not a whole number"),
            }
            Ok(())
        })?;
        Ok(Self { layers, losses })
    }

    /// Whether the table is for the model that recorded these layers. A group's number is a hash, so another
    /// model's rarely match; a damaged table may still lack a few.
    pub fn describes(&self, timed: &BTreeSet<LayerId>) -> bool {
        let known: BTreeSet<_> = self.layers.iter().map(|(id, _)| id).filter(|id| timed.contains(id)).collect();
        !known.is_empty() && (self.losses.is_cut() || known.len() + self.losses.skipped() as usize >= timed.len())
    }
}
