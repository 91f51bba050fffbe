//! The counters report and the sorted report, as CSV.
//!
//! ```text
//! layerName;execStatus;layerType;execType;realTime (ms);cpuTime (ms)
//! stem;Status.EXECUTED;Convolution;jit_avx2_f32;0.412;0.412       `Status.` only from Python
//! a;b;Status.EXECUTED;Relu;jit_avx2_f32;0.010;0.010               names are not quoted: this layer is `a;b`
//! Total;;;;0.422;0.422                                            ends one request; a detailed report has several
//! ```
//!
//! The sorted report has commas, proper quoting, a further column of shares, and `Total time: ..` lines at its end.

use std::path::Path;

use wmk_input::{Head, Number, Table, Unit};
use wmk_plugin_api::Result;

use super::counters::{Counters, Form, LayerTimes};
use crate::files::in_range;
use crate::layer::{Layer, LayerStatus};

const NAME: &[&str] = &["layerName"];
const STATUS: &[&str] = &["execStatus"];
const REAL_TIME: &[&str] = &["realTime (ms)"];
const REQUIRED: &[&[&str]] = &[NAME, STATUS, REAL_TIME];

/// Any two of the three, so that a file which lacks the third is told so by name.
pub fn recognises(head: &Head) -> bool {
    [[NAME, STATUS], [NAME, REAL_TIME], [STATUS, REAL_TIME]].iter().any(|columns| head.has_columns(columns))
}

pub fn read(path: &Path) -> Result<Counters> {
    let mut table = Table::open(path, REQUIRED)?.ragged();
    let [name, status, node_type, exec_type, real, cpu] =
        [NAME, STATUS, &["layerType"], &["execType"], REAL_TIME, &["cpuTime (ms)"]].map(|names| table.column(names));
    let form = if table.column(&["proportion (%)", "%"]).exists() { Form::Sorted } else { Form::Report };
    let (width, delimiter) = (table.columns().count(), table.delimiter());
    let mut blocks = vec![Vec::new()];
    let mut last_line = 0;
    while let Some(row) = table.next_row()? {
        last_line = row.line();
        let parsed = match LayerStatus::parse(&row.text(status)) {
            Some(_) if row.cells().skip(width).any(|cell| !cell.is_empty()) => {
                row.skip("it has more cells than the header");
                continue;
            }
            Some(status) => {
                let [name, node_type, exec_type] = [name, node_type, exec_type].map(|cell| row.text(cell).into_owned());
                let nanos = |column| in_range(row.nanos(column, Unit::Millis)).or_else(|| millis(row.raw(column)));
                let layer = Layer { name, node_type, exec_type, status };
                nanos(real).map(|real_ns| LayerTimes { layer, real_ns, cpu_ns: nanos(cpu) }).ok_or(real)
            }
            None => match with_split_name(&row, delimiter) {
                None if row.cells().any(|cell| cell.to_ascii_lowercase().starts_with("total")) => {
                    blocks.push(Vec::new());
                    continue;
                }
                parsed => parsed.ok_or(status),
            },
        };
        match (parsed, blocks.last_mut()) {
            (Ok(parsed), Some(block)) if !parsed.layer.name.is_empty() => block.push(parsed),
            (parsed, _) => row.skip_for(parsed.err().unwrap_or(name)),
        }
    }
    let mut losses = table.finish();
    if ends_within_a_request(&blocks) {
        losses.cut_at(last_line);
    }
    Counters::new(path, form, blocks, losses)
}

/// Rows below the last total are the start of another request, unless a spreadsheet sorted the total upwards.
fn ends_within_a_request(blocks: &[Vec<LayerTimes>]) -> bool {
    match blocks {
        [first, .., last] => {
            last.first().is_some_and(|row| first.iter().any(|other| other.layer.name == row.layer.name))
        }
        _ => true,
    }
}

/// Reads `0.412`, and `0.412 ms`.
fn millis(text: &str) -> Option<u64> {
    in_range(Number::parse(text.trim_end_matches("ms").trim_end())?.nanos(Unit::Millis))
}

/// A row whose name holds the delimiter, which has pushed the other cells to the right, in benchmark_app's order.
fn with_split_name(row: &wmk_input::Row, delimiter: char) -> Option<LayerTimes> {
    let cells: Vec<_> = row.cells().collect();
    let (at, status) = cells.iter().enumerate().rev().find_map(|(at, cell)| Some((at, LayerStatus::parse(cell)?)))?;
    let [node_type, exec_type, real, cpu] = cells.get(at + 1..)?.first_chunk()?;
    // Cells are trimmed, so the name is taken from the line, unless a spreadsheet has quoted its parts.
    let parts: Vec<_> = if row.whole().starts_with('"') {
        cells[..at].iter().map(AsRef::as_ref).collect()
    } else {
        row.whole().split(delimiter).take(at).collect()
    };
    let name = parts.join(&delimiter.to_string());
    let layer = Layer { name, node_type: node_type.to_string(), exec_type: exec_type.to_string(), status };
    Some(LayerTimes { layer, real_ns: millis(real)?, cpu_ns: millis(cpu) })
}
