//! Requests and replies as JSON. Nothing here is generic, so it is compiled once, and not again in every plugin.

use serde::Serialize;
use serde_json::Value;

use crate::{
    Compiled, DevicesFound, Envelope, Error, Finished, Imported, Inspected, Opened, Probed, Ran, Result,
    SamplesWritten, TargetsFound, WorkerEnvironment,
};

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Reply {
    Describe(Value),
    Samples(SamplesWritten),
    Probe(Probed),
    Import(Imported),
    Devices(DevicesFound),
    Open(Opened),
    Run(Ran),
    Finish(Finished),
    Targets(TargetsFound),
    Compile(Compiled),
    Environment(WorkerEnvironment),
    Inspect(Inspected),
}

impl Reply {
    pub fn encode(&self) -> Result<Value> {
        serde_json::to_value(self).map_err(|error| Error::failed(format!("cannot encode the reply: {error}")))
    }
}

pub(super) fn envelope(json: &[u8]) -> Result<Envelope> {
    serde_json::from_slice(json).map_err(|error| Error::invalid(format!("the request is malformed: {error}")))
}

pub(super) fn manifest(json: &str) -> Result<Value> {
    serde_json::from_slice(json.as_bytes())
        .map_err(|error| Error::failed(format!("the plugin's manifest is not JSON: {error}")))
}

pub(crate) fn sample_answers(json: &str) -> Result<SamplesWritten> {
    let answers = serde_json::from_slice(json.as_bytes())
        .map_err(|error| Error::failed(format!("the answers of the plugin's samples are malformed: {error}")))?;
    Ok(SamplesWritten { answers })
}
