//! The raw file of a live run: the request's counters as they stood after each inference, one JSON value a line.
//!
//! ```text
//! {"wmk_openvino_readings":1,"device":{"kind":"cpu"},"versions":{..},"streams":1}
//! {"layers":[{"name":"conv","node_type":"Convolution","exec_type":"jit_f32","status":"executed"}]}
//! {"run":{"wall_ns":930000,"warmup":true,"real_us":[900],"cpu_us":[900]}}     one figure for each layer above
//! {"run":{"wall_ns":120000,"warmup":false,"real_us":[500],"cpu_us":[500]}}    the mean of 900 and 100
//! ```
//!
//! The layers are written again whenever they change. With several requests in flight on a CPU or GPU, every run has
//! the means of the whole session.

mod file;
mod import;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

pub use import::import;
use serde::{Deserialize, Serialize};
use wmk_input::Head;
use wmk_plugin_api::{Device, Error, Result};

use crate::layer::Layer;

pub const FORMAT: &str = "readings";
const VERSION: u32 = 1;

pub fn recognises(head: &Head) -> bool {
    head.contains("\"wmk_openvino_readings\"")
}

#[derive(Serialize, Deserialize)]
pub struct Header {
    wmk_openvino_readings: u32,
    device: Device,
    versions: BTreeMap<String, String>,
    /// Each stream has counters of its own. It is 0 where OpenVINO gathers requests into batches, so that a stream runs several.
    streams: u32,
    /// How many requests were in flight at once, if more than one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    requests: Option<u32>,
}

impl Header {
    pub fn new(device: Device, versions: BTreeMap<String, String>, streams: u32, requests: Option<u32>) -> Self {
        Self { wmk_openvino_readings: VERSION, device, versions, streams, requests }
    }

    fn runs_overlap(&self) -> bool {
        self.streams > 1 || self.requests.is_some()
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Entry {
    Layers(Vec<Layer>),
    Run(Reading),
}

#[derive(Serialize, Deserialize)]
pub struct Reading {
    pub wall_ns: u64,
    pub warmup: bool,
    pub real_us: Vec<i64>,
    pub cpu_us: Vec<i64>,
}

pub struct Recorder {
    path: PathBuf,
    file: BufWriter<File>,
    layers: Vec<Layer>,
}

impl Recorder {
    pub fn create(dir: &Path, header: &Header) -> Result<Self> {
        let path = dir.join("openvino-readings.jsonl");
        let file = File::create(&path).map_err(|error| cannot_write(&path, &error))?;
        let mut recorder = Self { path, file: BufWriter::new(file), layers: Vec::new() };
        recorder.write(header)?;
        Ok(recorder)
    }

    pub fn list_layers(&mut self, layers: Vec<Layer>) -> Result<()> {
        // A CPU layer turns `NOT_RUN` whenever its mean falls below a microsecond, which is no reason for a new list.
        if !layers.iter().map(Layer::identity).eq(self.layers.iter().map(Layer::identity)) {
            self.write(&Entry::Layers(layers.clone()))?;
            self.layers = layers;
        }
        Ok(())
    }

    pub fn add_run(&mut self, reading: Reading) -> Result<()> {
        self.write(&Entry::Run(reading))
    }

    pub fn close(mut self) -> Result<()> {
        self.file.flush().map_err(|error| cannot_write(&self.path, &error))
    }

    fn write(&mut self, value: &impl Serialize) -> Result<()> {
        let written = serde_json::to_writer(&mut self.file, value).map_err(io::Error::from);
        written.and_then(|()| self.file.write_all(b"\n")).map_err(|error| cannot_write(&self.path, &error))
    }
}

fn cannot_write(path: &Path, error: &io::Error) -> Error {
    Error::failed(format!("cannot write {}: {error}", path.display()))
}
