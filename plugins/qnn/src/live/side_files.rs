//! The files that the provider writes only while compiling: the op trace, and each partition's graph and schematic.

use std::path::{Path, PathBuf};

use wmk_plugin_api::{Error, Finding, Open, Result};

use super::options::{GRAPH_FOLDER, TRACE_FOLDER};
use crate::codes;
use crate::graph_dump::GraphDump;
use crate::op_trace::{self, OpTrace};

/// The op trace with the precisions of its graphs. They are in `folder`, unless the user's options name another.
pub fn read(request: &Open, folder: &Path) -> Option<OpTrace> {
    let chosen = |key| request.options.get(key).map_or(folder, Path::new);
    let written = OpTrace::read(&chosen(TRACE_FOLDER).join(op_trace::FILE_NAME)).ok();
    // Loading a precompiled model writes no trace, but the one from its compilation may lie beside it.
    let beside = || OpTrace::read(&request.model.with_file_name(op_trace::FILE_NAME)).ok();
    let mut trace = written.or_else(|| super::is_precompiled(&request.model).then(beside)?)?;
    let graphs = request.options.get(GRAPH_FOLDER).map(PathBuf::from).or(trace.path.parent().map(Path::to_owned))?;
    for name in trace.graph_names.clone() {
        GraphDump::read(&graphs.join(name + ".json")).iter().for_each(|dump| _ = trace.add_precisions(dump));
    }
    Some(trace)
}

/// Copies the trace and its graphs into the raw folder.
pub fn keep(trace: &OpTrace, raw_dir: &Path) -> Result<()> {
    trace.files().try_for_each(|file| keep_file(file, raw_dir))
}

/// The backend writes each graph's schematic into the working directory as it compiles, whatever the options say.
pub fn keep_schematics(raw_dir: &Path) -> Result<Finding> {
    let here = std::env::current_dir().and_then(std::fs::read_dir);
    let files = here.map_err(|error| Error::failed(format!("cannot look for QNN's schematics: {error}")))?;
    let is_schematic = |path: &PathBuf| path.to_string_lossy().ends_with("_schematic.bin");
    let schematics: Vec<_> = files.flatten().map(|entry| entry.path()).filter(is_schematic).collect();
    schematics.iter().try_for_each(|path| keep_file(path, raw_dir))?;
    Ok(if schematics.is_empty() {
        Finding::warning(
            codes::OPTRACE,
            "The raw folder has QNN's binary log but no schematic, which QNN writes only while compiling.",
            "Give qnn-profile-viewer the schematic from compiling this model with `profiling_level=optrace`.",
        )
    } else {
        Finding::info(
            codes::OPTRACE,
            "The raw folder has QNN's binary log and the schematic of each partition.",
            format!("For critical-path cycles and memory traffic, {}.", crate::import::MAKE_SUMMARY),
        )
    })
}

fn keep_file(file: &Path, raw_dir: &Path) -> Result<()> {
    let kept = raw_dir.join(file.file_name().unwrap_or_default());
    let failed = |error| Error::failed(format!("cannot write {}: {error}", kept.display()));
    std::fs::copy(file, &kept).map(drop).map_err(failed)
}
