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

use super::counters::{Counters, Form, Row};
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
        let is_overfull = row.cells().skip(width).any(|cell| !cell.is_empty());
        let parsed = match LayerStatus::parse(&row.text(status)) {
            _ if is_overfull => from_the_right(row.whole(), delimiter),
            Some(status) => in_range(row.nanos(real, Unit::Millis)).map(|real_ns| {
                let [name, node_type, exec_type] = [name, node_type, exec_type].map(|cell| row.text(cell).into_owned());
                Row {
                    layer: Layer { name, node_type, exec_type, status },
                    real_ns,
                    cpu_ns: in_range(row.nanos(cpu, Unit::Millis)),
                }
            }),
            None if row.cells().any(|cell| cell.to_ascii_lowercase().starts_with("total")) => {
                blocks.push(Vec::new());
                continue;
            }
            None => {
                row.skip_for(status);
                continue;
            }
        };
        match (parsed, blocks.last_mut()) {
            (Some(parsed), Some(block)) => block.push(parsed),
            _ if is_overfull => row.skip("it has more cells than the header"),
            _ => row.skip_for(real),
        }
    }
    let mut losses = table.finish();
    if ends_within_a_request(&blocks) {
        losses.cut_at(last_line);
    }
    Counters::new(path, form, blocks, losses)
}

/// Rows below the last total are the start of another request, unless a spreadsheet sorted the total upwards.
fn ends_within_a_request(blocks: &[Vec<Row>]) -> bool {
    match blocks {
        [first, .., last] => {
            last.first().is_some_and(|row| first.iter().any(|other| other.layer.name == row.layer.name))
        }
        _ => true,
    }
}

/// A row whose name holds the delimiter. Only benchmark_app itself writes these, so the columns are in its order.
fn from_the_right(line: &str, delimiter: char) -> Option<Row> {
    let cells: Vec<_> = line.trim_end().trim_end_matches(delimiter).rsplitn(6, delimiter).collect();
    let [cpu, real, exec_type, node_type, status, name] = cells[..] else { return None };
    let nanos = |text| in_range(Number::parse(text)?.nanos(Unit::Millis));
    let [name, node_type, exec_type] = [name, node_type, exec_type].map(str::to_owned);
    let layer = Layer { name, node_type, exec_type, status: LayerStatus::parse(status)? };
    Some(Row { layer, real_ns: nanos(real)?, cpu_ns: nanos(cpu) })
}
