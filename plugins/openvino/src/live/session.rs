//! A compiled model's runs: one at a time, or several in flight.

use std::collections::VecDeque;
use std::path::Path;
use std::time::{Duration, Instant};

use wmk_plugin_api::{ElementType, Error, Finish, Finished, Result, Run, Session, Tensor};

use super::counters::CounterLog;
use crate::runtime::{Compiled, Core, ModelFile, Port, Request};

pub struct LiveSession {
    /// All have the same inputs. There are several under the throughput hint.
    requests: Vec<Request>,
    /// The index and start of each request that is running, the oldest first.
    in_flight: VecDeque<(usize, Instant)>,
    /// The name of the tensor that feeds each input.
    input_names: Vec<String>,
    outputs: Vec<(String, ElementType)>,
    counters: Option<CounterLog>,
    _core: Core,
}

impl LiveSession {
    pub fn new(
        core: Core,
        requests: Vec<Request>,
        input_names: Vec<String>,
        outputs: Vec<(String, ElementType)>,
        counters: Option<CounterLog>,
    ) -> Self {
        Self { requests, in_flight: VecDeque::new(), input_names, outputs, counters, _core: core }
    }

    fn start(&mut self, index: usize) -> Result<()> {
        self.in_flight.push_back((index, Instant::now()));
        self.requests[index].start().map_err(inference_failed)
    }

    /// Waits for every request, so that their tensors can be touched.
    fn drain(&mut self) -> Result<()> {
        self.in_flight.drain(..).try_for_each(|(index, _)| self.requests[index].wait().map_err(inference_failed))
    }
}

impl Session for LiveSession {
    fn run(&mut self, request: &Run) -> Result<Duration> {
        if let [only] = &mut self.requests[..] {
            let started = Instant::now();
            only.infer().map_err(inference_failed)?;
            let elapsed = started.elapsed();
            self.counters.iter_mut().try_for_each(|log| log.add_run(only, elapsed, request.warmup))?;
            return Ok(elapsed);
        }
        if self.in_flight.is_empty() {
            (0..self.requests.len()).try_for_each(|index| self.start(index))?;
        }
        let (oldest, started) = self.in_flight.pop_front().expect("a session has requests, and all were started");
        self.requests[oldest].wait().map_err(inference_failed)?;
        let elapsed = started.elapsed();
        self.counters.iter_mut().try_for_each(|log| log.add_run(&self.requests[oldest], elapsed, request.warmup))?;
        self.start(oldest)?;
        Ok(elapsed)
    }

    fn set_inputs(&mut self, inputs: &[Tensor]) -> Result<()> {
        self.drain()?;
        feed(&mut self.requests, &self.input_names, inputs)
    }

    fn write_outputs(&mut self, dir: &Path) -> Result<Vec<Tensor>> {
        self.drain()?;
        let mut written = Vec::new();
        for (index, (name, model_type)) in self.outputs.iter().enumerate() {
            let path = dir.join(format!("output-{index}.bin"));
            let write = |device_type, shape, data: &mut [u8]| {
                let element_type = if holds(device_type, *model_type) { *model_type } else { device_type };
                if element_type != ElementType::Unknown {
                    std::fs::write(&path, data).map_err(|error| format!("{}: {error}", path.display()))?;
                    written.push(Tensor::new(name, element_type, shape, path));
                }
                Ok(())
            };
            let outcome = self.requests[0].with_tensor(Port::Output(index), write).flatten();
            outcome.map_err(|cause| Error::failed(format!("cannot save the output `{name}`: {cause}")))?;
        }
        Ok(written)
    }

    fn finish(mut self: Box<Self>, request: &Finish) -> Result<Finished> {
        self.drain()?;
        self.counters.take().map(|log| log.close(&self.requests[0])).transpose()?;
        let mut finished = Finished::default();
        if let Some(dir) = &request.outputs_dir {
            finished.outputs = self.write_outputs(dir)?;
        }
        Ok(finished)
    }
}

fn inference_failed(cause: String) -> Error {
    Error::failed(format!("OpenVINO's inference failed: {cause}"))
}

/// Whether a request's tensor of `device_type` holds the model's type. The NPU keeps booleans as `u8`.
fn holds(device_type: ElementType, model_type: ElementType) -> bool {
    device_type == model_type || (device_type, model_type) == (ElementType::U8, ElementType::Bool)
}

/// Copies into each request's input `i` the tensor called `names[i]`.
pub fn feed(requests: &mut [Request], names: &[String], tensors: &[Tensor]) -> Result<()> {
    for (index, name) in names.iter().enumerate() {
        let cannot_set = |cause| Error::invalid(format!("cannot set the input `{name}`: {cause}"));
        let tensor = tensors.iter().find(|tensor| tensor.name == *name);
        let tensor = tensor.ok_or_else(|| cannot_set("it was given no values".to_owned()))?;
        let bytes = std::fs::read(&tensor.path).map_err(|error| Error::io(&tensor.path, &error))?;
        let fill = |device_type, shape, data: &mut [u8]| {
            if !holds(device_type, tensor.element_type) || data.len() != bytes.len() {
                let Tensor { element_type, shape: given, .. } = tensor;
                return Err(format!("OpenVINO wants {device_type:?} {shape:?}, not {element_type:?} {given:?}"));
            }
            data.copy_from_slice(&bytes);
            Ok(())
        };
        for request in &mut *requests {
            request.with_tensor(Port::Input(index), fill).flatten().map_err(cannot_set)?;
        }
    }
    Ok(())
}

/// The name and type of each output. OpenVINO drops `Identity` nodes and then gives any one of the names that the
/// tensor has, so the ONNX graph's own names are used where there are any.
pub fn outputs(compiled: &Compiled, file: &ModelFile) -> Result<Vec<(String, ElementType)>> {
    let mut outputs =
        compiled.outputs().map_err(|cause| Error::failed(format!("OpenVINO cannot list the outputs: {cause}")))?;
    let declared =
        file.onnx.as_ref().map(|onnx| &onnx.graph.outputs).filter(|declared| declared.len() == outputs.len());
    for (index, (name, _)) in outputs.iter_mut().enumerate() {
        match declared {
            Some(declared) => name.clone_from(&declared[index].name),
            None if name.is_empty() => *name = format!("output_{index}"),
            None => {}
        }
    }
    Ok(outputs)
}
