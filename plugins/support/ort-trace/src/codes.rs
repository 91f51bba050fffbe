//! The codes of the findings that this crate raises. A plugin that reads profiles with it lists them in its manifest.

/// The runtime lost events after it reached its limit.
pub const DROPPED_RECORDS: &str = "dropped_records";
/// Some runs replayed a captured GPU graph, and called no node.
pub const GRAPH_REPLAY: &str = "graph_replay";
/// An accelerator's nodes were timed on the host.
pub const HOST_TIMES: &str = "host_times";
/// Much of a run lies before, between or after its nodes.
pub const OUTSIDE_OPERATORS: &str = "outside_operators";
/// Some runs called fewer nodes than the others.
pub const SHORT_RUNS: &str = "short_runs";
/// A node ran at too many sets of shapes to list.
pub const VARYING_SHAPES: &str = "varying_shapes";

/// All of the above.
pub const ALL: [&str; 6] = [DROPPED_RECORDS, GRAPH_REPLAY, HOST_TIMES, OUTSIDE_OPERATORS, SHORT_RUNS, VARYING_SHAPES];
