//! Running a model through OpenVINO's C API.

mod api;
pub mod devices;
mod library;
mod objects;
mod options;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use wmk_plugin_api::{
    DeviceKind, Devices, DevicesFound, ElementType, Error, Finish, Finished, Open, Opened, Placement, Result, Run,
    Runtimes, Session, Tensor,
};

use self::objects::{Compiled, Core, Request};
use self::options::Options;
use crate::readings::{Header, Reading, Recorder};

pub fn list_devices(request: &Devices) -> Result<DevicesFound> {
    devices::list(&load(&request.runtimes)?)
}

pub fn open(request: &Open) -> Result<(Box<dyn Session>, Opened)> {
    let options = Options::new(&request.options, request.profile)?;
    let started = Instant::now();
    let core = load(&request.runtimes)?;
    let device = devices::choose(&core, request.device, options.device_id.as_deref())?;
    // Asking about the device loads its plugin, which then checks each option as it is set, not when compiling.
    let mut opened = Opened::default();
    opened.device = devices::describe(&core, &device, request.device);
    for (key, value) in &options.properties {
        core.set_property(&device, key, value).map_err(|cause| {
            Error::invalid(format!("OpenVINO's {device} refuses the option {key}={value}: {cause}"))
        })?;
    }
    let mut model = core.read_model(&request.model).map_err(|cause| unreadable(&request.model, &cause))?;
    opened.load_ns = Some(nanos(started.elapsed()));

    let started = Instant::now();
    // OpenVINO drops inputs that no node reads.
    let inputs: Vec<_> = request.inputs.iter().filter(|input| model.has_input(&input.name)).collect();
    if model.is_dynamic() {
        model.reshape(&inputs).map_err(|cause| {
            Error::invalid(format!(
                "the model doesn't take these input shapes; set others with --dim. OpenVINO says: {cause}"
            ))
        })?;
    }
    let cannot_compile = |cause| Error::failed(format!("OpenVINO cannot compile the model for {device}: {cause}"));
    let compiled = core.compile(&model, &device).map_err(cannot_compile)?;
    let mut inference = compiled.request().map_err(cannot_compile)?;
    opened.compile_ns = Some(nanos(started.elapsed()));
    drop(model);

    opened.options = options.effective(|key| compiled.property(key).ok());
    require_device(&opened.options, request.device)?;
    inputs.iter().try_for_each(|input| feed(&mut inference, input))?;
    opened.precision = options::precision(&opened.options);
    opened.versions = versions(&core, &device, request.device);
    opened.placement = (request.device != DeviceKind::Cpu).then(|| {
        let mut whole_model = Placement::default();
        whole_model.partitions = Some(1);
        whole_model
    });

    let streams = opened.options.get("NUM_STREAMS").and_then(|count| count.parse().ok()).unwrap_or(1);
    let header = Header::new(opened.device.clone(), opened.versions.clone(), streams);
    let recorder = request.profile.then(|| Recorder::create(&request.raw_dir, &header)).transpose()?;
    Ok((Box::new(LiveSession { inference, compiled, _core: core, recorder }), opened))
}

fn load(runtimes: &Runtimes) -> Result<Core> {
    let root = runtimes
        .get("openvino")
        .ok_or_else(|| Error::unavailable("no OpenVINO runtime was given; run `wmk doctor`"))?;
    Core::load(root)
}

/// A sound model can hold operators that OpenVINO has no conversion for.
fn unreadable(model: &Path, cause: &str) -> Error {
    let message = format!("OpenVINO cannot read {}: {cause}", model.display());
    match cause.to_ascii_lowercase().contains("conver") {
        true => Error::failed(format!("{message}\nreplace those operators, or use `--ep cpu`")),
        false => Error::invalid(message),
    }
}

fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

fn require_device(effective: &BTreeMap<String, String>, wanted: DeviceKind) -> Result<()> {
    let names = effective.get("EXECUTION_DEVICES").map_or("", String::as_str);
    match names.split([' ', ',']).filter_map(devices::kind_of).find(|&kind| kind != wanted) {
        Some(other) => Err(Error::failed(format!(
            "OpenVINO compiled the model for the {other}, not the {wanted} that was asked for"
        ))),
        None => Ok(()),
    }
}

fn versions(core: &Core, device: &str, kind: DeviceKind) -> BTreeMap<String, String> {
    let keys: &[&str] = if kind == DeviceKind::Npu { &["NPU_DRIVER_VERSION", "NPU_COMPILER_VERSION"] } else { &[] };
    let of_device = keys.iter().filter_map(|key| {
        Some((key.trim_end_matches("_VERSION").to_ascii_lowercase(), core.property(device, key).ok()?))
    });
    of_device.chain([("openvino".to_owned(), core.version.clone())]).collect()
}

fn feed(inference: &mut Request, input: &Tensor) -> Result<()> {
    let bytes = std::fs::read(&input.path).map_err(|error| Error::io(&input.path, &error))?;
    let fill = |element_type, shape, data: &mut [u8]| {
        if element_type != input.element_type || data.len() != bytes.len() {
            return Err(format!(
                "OpenVINO wants {element_type:?} {shape:?}, not {:?} {:?}",
                input.element_type, input.shape
            ));
        }
        data.copy_from_slice(&bytes);
        Ok(())
    };
    let filled = inference.with_tensor(&input.name, fill).flatten();
    filled.map_err(|cause| Error::invalid(format!("cannot set the input `{}`: {cause}", input.name)))
}

struct LiveSession {
    inference: Request,
    compiled: Compiled,
    _core: Core,
    recorder: Option<Recorder>,
}

impl LiveSession {
    fn write_outputs(&mut self, dir: &Path) -> Result<Vec<Tensor>, String> {
        let mut outputs = Vec::new();
        for (index, name) in self.compiled.output_names()?.into_iter().enumerate() {
            let path = dir.join(format!("output-{index}.bin"));
            let write = |element_type, shape, data: &mut [u8]| {
                if element_type != ElementType::Unknown {
                    std::fs::write(&path, data).map_err(|error| format!("{}: {error}", path.display()))?;
                    outputs.push(Tensor::new(&name, element_type, shape, path));
                }
                Ok::<(), String>(())
            };
            self.inference.with_tensor(&name, write)??;
        }
        Ok(outputs)
    }
}

impl Session for LiveSession {
    fn run(&mut self, request: &Run) -> Result<Duration> {
        let started = Instant::now();
        let outcome = self.inference.infer();
        let elapsed = started.elapsed();
        outcome.map_err(|cause| Error::failed(format!("OpenVINO's inference failed: {cause}")))?;
        if let Some(recorder) = &mut self.recorder {
            let counters = self.inference.counters();
            let counters = counters.map_err(|cause| Error::failed(format!("OpenVINO gave no counters: {cause}")))?;
            let (real_us, cpu_us) = counters.iter().map(|counter| (counter.real_us, counter.cpu_us)).unzip();
            let reading = Reading { wall_ns: nanos(elapsed), warmup: request.warmup, real_us, cpu_us };
            recorder.record(counters.into_iter().map(|counter| counter.layer).collect(), reading)?;
        }
        Ok(elapsed)
    }

    fn finish(mut self: Box<Self>, request: &Finish) -> Result<Finished> {
        self.recorder.take().map(Recorder::close).transpose()?;
        let mut finished = Finished::default();
        if let Some(dir) = &request.outputs_dir {
            let outputs = self.write_outputs(dir);
            finished.outputs = outputs.map_err(|cause| Error::failed(format!("cannot save the outputs: {cause}")))?;
        }
        Ok(finished)
    }
}
