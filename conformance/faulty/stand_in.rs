//! The faults of live runs. The device is a stand-in: a run sleeps, and its output is the sum of its inputs.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use wmk_plugin_api::*;

use crate::fault;
use crate::plugin::MAGIC;

/// The stand-in's "runtime" loads only if the host has set this, as `environment` asks.
const VARIABLE: &str = "FAULTY_RUNTIME";

pub fn environment() -> WorkerEnvironment {
    let mut environment = WorkerEnvironment::default();
    environment.variables.insert(VARIABLE.to_owned(), Some("ready".to_owned()));
    environment.library_paths.extend(fault("relative-library-path").then(|| "lib".into()));
    environment
}

fn own_device() -> DeviceKind {
    if fault("claims-npu") { DeviceKind::Npu } else { DeviceKind::Emulator }
}

pub fn devices() -> Result<DevicesFound> {
    std::env::var(VARIABLE).map_err(|_| Error::failed("the worker lacks the environment that was asked for"))?;
    let mut found = DevicesFound::default();
    found.devices.push(Device::new(own_device(), None));
    if !fault("unexplained-device") && !fault("claims-npu") {
        found.missing.insert(DeviceKind::Npu, "there is only a stand-in".to_owned());
    }
    Ok(found)
}

pub fn open(request: &Open) -> Result<(Box<dyn Session>, Opened)> {
    if request.device != own_device() && !fault("falls-back") {
        return Err(Error::unavailable("there is only a stand-in"));
    }
    if request.other_provider.is_some() && !fault("ignores-other-provider") {
        return Err(Error::unavailable("there is no other provider"));
    }
    let mut opened = Opened::default();
    opened.device = Device::new(if fault("wrong-device") { DeviceKind::Cpu } else { own_device() }, None);
    if let Some(compiled) = request.cache_dir.as_ref().map(|folder| folder.join("compiled")) {
        opened.compile_cached = compiled.exists() && !fault("never-reads-cache");
        write(&compiled, b"a stand-in")?;
    }
    let mut graph = wmk_onnx::read(&request.model).map_err(|error| Error::invalid(error.to_string()))?.graph;
    if fault("always-optimizes") {
        graph.nodes.retain(|node| node.op_type != "Relu");
    } else if fault("loses-operator") || fault("cache-loses-operator") && opened.compile_cached {
        graph.nodes.retain(|node| node.op_type != "Conv");
    }
    let in_place = !request.shared_buffers.is_empty();
    let mut session = StandIn {
        log: request.raw_dir.join("run.log"),
        nodes: graph.nodes.into_iter().map(|node| node.name).collect(),
        output_name: graph.outputs[0].name.clone(),
        follows_input: request.varying_shapes && !fault("keeps-first-shape"),
        output_shape: if in_place { request.inputs[0].shape.clone() } else { vec![1, 10] },
        in_place: in_place && !fault("copies-shared-buffer"),
        ..StandIn::default()
    };
    session.inputs = last_elements(&request.inputs)?;
    Ok((Box::new(session), opened))
}

fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    std::fs::write(path, bytes).map_err(|error| Error::io(path, &error))
}

fn last_elements(tensors: &[Tensor]) -> Result<Vec<f32>> {
    let last = |tensor: &Tensor| {
        let bytes = std::fs::read(&tensor.path).map_err(|error| Error::io(&tensor.path, &error))?;
        Ok(bytes.last_chunk().map_or(0.0, |bytes| f32::from_le_bytes(*bytes)))
    };
    tensors.iter().map(last).collect()
}

#[derive(Default)]
struct StandIn {
    log: PathBuf,
    nodes: Vec<String>,
    lines: Vec<String>,
    /// One element stands for each whole tensor.
    inputs: Vec<f32>,
    output: f32,
    output_name: String,
    output_shape: Vec<u64>,
    in_place: bool,
    /// The output has the shape of the latest input.
    follows_input: bool,
    first_measured: Option<Instant>,
    is_hot: bool,
}

impl StandIn {
    /// A second into the measured runs it may slow down, and may show its heat in the file that `FAULTY_HEAT` names.
    fn run_time(&mut self, request: &Run) -> Result<Duration> {
        let is_late = !request.warmup && self.first_measured.get_or_insert_with(Instant::now).elapsed().as_secs() > 0;
        if let Some(file) = std::env::var_os("FAULTY_HEAT").filter(|_| is_late && !self.is_hot) {
            write(file.as_ref(), b"90000")?;
        }
        self.is_hot = is_late;
        Ok(Duration::from_millis(if is_late && fault("slows-down") { 20 } else { 1 }))
    }
}

impl Session for StandIn {
    fn run(&mut self, request: &Run) -> Result<Duration> {
        let run_time = self.run_time(request)?;
        let started = Instant::now();
        std::thread::sleep(run_time);
        if request.on_device {
            return Ok(if fault("times-only-the-launch") { Duration::from_nanos(100) } else { started.elapsed() });
        }
        self.output = self.inputs.iter().sum();
        if self.in_place {
            self.inputs[0] = self.output;
        }
        let elapsed = started.elapsed();
        let each = elapsed.as_nanos() / self.nodes.len() as u128;
        self.lines.push(self.nodes.iter().map(|node| format!("{node}={each}")).collect::<Vec<_>>().join(" ") + "\n");
        Ok(match () {
            () if fault("elapsed-too-large") => elapsed * 1000,
            () if fault("elapsed-too-small") => elapsed / 1000,
            () => elapsed,
        })
    }

    fn set_inputs(&mut self, inputs: &[Tensor]) -> Result<()> {
        if !fault("ignores-new-inputs") {
            self.inputs = last_elements(inputs)?;
        }
        if self.follows_input {
            self.output_shape.clone_from(&inputs[0].shape);
        }
        Ok(())
    }

    fn write_outputs(&mut self, dir: &Path) -> Result<Vec<Tensor>> {
        let output = Tensor::new(&self.output_name, ElementType::F32, self.output_shape.clone(), dir.join("output"));
        write(&output.path, &self.output.to_le_bytes().repeat(output.shape.iter().product::<u64>() as usize))?;
        Ok(vec![output])
    }

    fn finish(mut self: Box<Self>, request: &Finish) -> Result<Finished> {
        let runs = self.lines[usize::from(fault("loses-run"))..].concat();
        write(&self.log, format!("{MAGIC}{runs}end\n").as_bytes())?;
        let mut finished = Finished::default();
        if let Some(folder) = &request.outputs_dir {
            finished.outputs = self.write_outputs(folder)?;
        }
        Ok(finished)
    }
}
