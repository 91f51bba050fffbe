//! `wmk schema`: the JSON Schemas of the report and of the plugin protocol, generated from the Rust types.

use schemars::{JsonSchema, schema_for};
use wmk_analysis::error::Result;
use wmk_analysis::report::{Diff, Report, write_json};
use wmk_plugin_api::{
    Compiled, DevicesFound, Envelope, Finished, Imported, Inspected, Manifest, Message, Opened, Probed, Ran,
    SamplesWritten, TargetsFound, WorkerEnvironment,
};

use crate::system::console;

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum Document {
    /// What `perf`, `check` and `analyze` write
    #[default]
    Report,
    /// What `diff` writes
    Diff,
    /// What `sweep` writes
    Sweep,
    /// A plugin's plugin.json
    Manifest,
    /// What wmk asks a plugin
    Request,
    /// What a plugin sends, profiles included
    Message,
    /// The `reply` to each verb
    Reply,
    /// What `conformance --format json` prints
    Conformance,
}

/// The `reply` of a plugin's message, under the name of the verb that it answers.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct Replies {
    describe: Option<Manifest>,
    samples: Option<SamplesWritten>,
    probe: Option<Probed>,
    import: Option<Imported>,
    devices: Option<DevicesFound>,
    open: Option<Opened>,
    run: Option<Ran>,
    finish: Option<Finished>,
    targets: Option<TargetsFound>,
    compile: Option<Compiled>,
    environment: Option<WorkerEnvironment>,
    inspect: Option<Inspected>,
}

pub fn run(document: Document) -> Result<()> {
    let schema = match document {
        Document::Report => schema_for!(Report),
        Document::Diff => schema_for!(Diff),
        Document::Sweep => schema_for!(wmk_analysis::report::Sweep),
        Document::Manifest => schema_for!(Manifest),
        Document::Request => schema_for!(Envelope),
        Document::Message => schema_for!(Message),
        Document::Reply => schema_for!(Replies),
        Document::Conformance => schema_for!(wmk_conformance::Report),
    };
    console::print_plain(|out| write_json(&schema, out))
}
