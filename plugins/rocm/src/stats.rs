//! The statistics files of rocprof and rocprofv3.
//!
//! ```text
//! "Name","Calls","TotalDurationNs","AverageNs","Percentage","MinNs","MaxNs"
//! "scale(float*)",2,1400,700.0,58.3,600,800
//! ```
//!
//! Kernels, copies, allocations and API calls each get such a file, and only the names in it tell which it is.

use std::path::Path;

use wmk_input::{Table, Unit};
use wmk_plugin_api::{Result, Totals};

use crate::trace::{self, Kind, Trace};

pub const COLUMNS: &[&[&str]] = &[&["Name"], &["Calls"], &["TotalDurationNs"]];

pub fn read(path: &Path, mut trace: Trace) -> Result<Trace> {
    let mut table = Table::open(path, COLUMNS)?;
    let [name, calls, time, min, max] =
        ["Name", "Calls", "TotalDurationNs", "MinNs", "MaxNs"].map(|name| table.column(&[name]));
    let mut rows = Vec::new();
    while let Some(row) = table.next_row()? {
        match (row.count(calls), row.nanos(time, Unit::Nanos)) {
            _ if row.is_total() || is_domain(row.raw(name)) => {}
            (None, _) => row.skip_for(calls),
            (_, None) => row.skip_for(time),
            (Some(calls), Some(time)) => {
                let mut totals = Totals::time(calls, time);
                (totals.min_ns, totals.max_ns) = (row.nanos(min, Unit::Nanos), row.nanos(max, Unit::Nanos));
                rows.push((row.text(name).into_owned(), totals));
            }
        }
    }
    // Users choose the names of markers, so for them the file's name is all there is to go by.
    let file = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let lists_markers = file.contains("marker_api_stats") || file.contains("roctx_stats");
    let lists_calls = rows.iter().filter(|(name, _)| is_call(name)).count() * 2 > rows.len();
    for (name, totals) in rows {
        let kind = match () {
            () if lists_markers => Kind::Marker,
            () if lists_calls => Kind::Call,
            () if name.starts_with("MEMORY_ALLOCATION_") || name.starts_with("SCRATCH_MEMORY_") => Kind::Memory,
            () if crate::legacy::is_copy(&name) => Kind::Copy,
            () => Kind::Kernel,
        };
        trace.add_totals(kind, &name, totals);
    }
    trace.losses.push(table.finish());
    Ok(trace)
}

/// The rows of `domain_stats.csv` are the sums of the other files.
fn is_domain(name: &str) -> bool {
    let is_api = name.ends_with("_API") && !name.contains(char::is_lowercase);
    is_api || ["KERNEL_DISPATCH", "MEMORY_COPY", "MEMORY_ALLOCATION", "SCRATCH_MEMORY"].contains(&name)
}

fn is_call(name: &str) -> bool {
    let is_api = trace::api(name).is_some();
    is_api && !name.contains(['(', '<']) && !name.starts_with("ncclDevKernel") && !name.starts_with("ncclKernel")
}
