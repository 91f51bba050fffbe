//! Compiles a model for a named chip. The emulator's library holds Qualcomm's real compiler, and nothing is run.

use std::path::Path;
use std::time::Instant;

use wmk_ort_session::CompiledModel;
use wmk_plugin_api::{
    Compile, Compiled, Device, DeviceKind, Devices, Error, ErrorKind, Fallback, FallbackCause, Open, Placement,
    Refusal, Result, Targets, TargetsFound,
};

use super::libraries::{Backend, Libraries};
use super::options::{self, CONTEXT_FILE, SOC_MODEL};
use super::{add_steps, describe, failure, side_files, targets, unasked};

pub fn available_targets(request: &Targets) -> TargetsFound {
    let compiler = Libraries::for_compiling(&request.runtimes).and_then(|libraries| compiler(&libraries));
    let names = crate::manifest().targets.into_iter().map(|target| target.name);
    let mut found = TargetsFound::default();
    match compiler {
        Ok(_) => found.available = names.collect(),
        Err(error) => found.missing = names.map(|name| (name, error.message.replace('\n', ". "))).collect(),
    }
    found
}

fn compiler(libraries: &Libraries) -> Result<Backend> {
    if cfg!(target_arch = "aarch64") {
        return Err(Error::unavailable(
            "Qualcomm's compiler for named chips runs on x86-64\nUse the x86-64 build of wmk, which Windows on Arm \
             runs \
             too, or `wmk perf --ep qnn:npu` for this machine's own chip.",
        ));
    }
    libraries.backend(DeviceKind::Emulator).map_err(Error::unavailable)
}

pub fn compile(request: &Compile) -> Result<Compiled> {
    let target = crate::manifest().targets.into_iter().find(|target| target.name == request.target);
    let (target, soc_model) = target.zip(targets::soc_model(&request.target)).ok_or_else(|| {
        Error::invalid(format!("QNN has no target `{}`\n`wmk check --list-targets` lists them.", request.target))
    })?;
    let libraries = Libraries::for_compiling(&request.runtimes)?;
    let backend = compiler(&libraries)?;
    let mut open = as_open(request, soc_model)?;
    open.options = options::for_run(&open, &backend.library)?;
    let mut setup = options::setup(&open, &backend, &request.work_dir);
    let context = match super::is_precompiled(&request.model) {
        true => request.model.clone(),
        false => {
            let kept = request.keep_as.as_ref().map(|stem| request.raw_dir.join(format!("{stem}.onnx")));
            let given = open.options.get(CONTEXT_FILE).map(Into::into);
            let context = kept.or(given).unwrap_or(request.work_dir.join("compiled.onnx"));
            setup =
                options::writing_context(setup, &request.model, &context).option("enable_htp_spill_fill_buffer", "1");
            if !may_be_offered_twice(&request.model) {
                setup = setup.option("enable_htp_prepare_only", "1");
            }
            context
        }
    };

    let mut compiled = Compiled::default();
    compiled.device = Device::new(DeviceKind::Npu, Some(target.title));
    let started = Instant::now();
    let outcome = CompiledModel::new(libraries.runtime, &open, setup);
    let trace = side_files::read(&open, &request.work_dir);
    let mut opened = match outcome {
        Ok(model) => model.opened,
        Err(error) if error.kind == ErrorKind::Failed => {
            compiled.compile_ns = started.elapsed().as_nanos().try_into().ok();
            let (refusal, placement) = refusal(&error, &open, &libraries);
            compiled.refusal = Some(refusal);
            compiled.placement = Some(placement);
            compiled.versions.extend(libraries.versions());
            return Ok(compiled);
        }
        Err(error) => return Err(error),
    };
    describe(&mut opened, &open, &libraries, &backend, trace.as_ref());
    // The provider writes its trace even if it takes no node, unless it was never asked or its backend never started.
    let is_untraced = trace.is_none() && opened.placement.as_ref().is_some_and(|it| it.partitions == Some(0));
    if is_untraced && !unasked::explain(&mut opened, &request.model, &libraries.runtime.logged()) {
        let cause = libraries.runtime.with_logged_errors(format!("QNN's compiler can't start for {}", target.name));
        return Err(Error::unavailable(format!("{cause}\nUnset WMK_QNN to use the version that wmk was tested with.")));
    }
    trace.iter().try_for_each(|trace| side_files::keep(trace, &request.raw_dir))?;
    (compiled.binary_bytes, compiled.spill_bytes) = sizes(&context).unzip();
    if request.keep_as.is_some() && context.starts_with(&request.raw_dir) {
        compiled.kept_files = files_of(&context);
    }
    compiled.placement = opened.placement;
    compiled.compile_ns = opened.compile_ns;
    compiled.versions = opened.versions;
    compiled.options = opened.options;
    compiled.precision = opened.precision;
    compiled.findings = opened.findings;
    Ok(compiled)
}

/// The runtime inlines a CastLike that QNN refuses, and then offers the graph again. By then a provider that only
/// prepares has released its backend, and crashes (2.7.0).
fn may_be_offered_twice(model: &Path) -> bool {
    wmk_onnx::read(model).is_ok_and(|model| model.graph.nodes.iter().any(|node| node.op_type == "CastLike"))
}

fn as_open(request: &Compile, soc_model: u32) -> Result<Open> {
    if let Some(key) = [SOC_MODEL, "htp_arch"].into_iter().find(|&key| request.options.contains_key(key)) {
        return Err(Error::invalid(format!("the target decides `{key}`\nLeave it out, and use `--target`.")));
    }
    let mut open = Open::new(request.model.clone(), Devices::default(), request.work_dir.clone());
    open.device = DeviceKind::Emulator;
    open.inputs = request.inputs.clone();
    open.dims = request.dims.clone();
    open.options = request.options.clone();
    open.options.insert(SOC_MODEL.to_owned(), soc_model.to_string());
    Ok(open)
}

/// The refusal, and a placement with the chip's limits and any node at fault.
fn refusal(error: &Error, open: &Open, libraries: &Libraries) -> (Refusal, Placement) {
    let mut placement = Placement::default();
    placement.limits = Some(targets::limits(open.options.get(SOC_MODEL)));
    let Some(rejection) = failure::Rejection::find(error, open, &libraries.runtime.logged()) else {
        let reason = error.message.strip_prefix(&format!("cannot compile {}: ", open.model.display()));
        let mut refusal = Refusal::new(reason.unwrap_or(&error.message), FallbackCause::Unknown);
        refusal.is_of_whole_graph = failure::is_of_whole_graph(error);
        return (refusal, placement);
    };
    let mut refusal = Refusal::new(&rejection.cause, FallbackCause::Unsupported);
    if let Some(node) = rejection.node {
        let mut fallback = Fallback::new(&node, rejection.op_type);
        fallback.cause = refusal.cause;
        fallback.reason = Some(rejection.cause);
        placement.fallbacks.push(fallback);
        add_steps(&mut placement, &open.model);
        refusal.nodes.push(node);
    }
    (refusal, placement)
}

/// The names of a precompiled model's file, and of those that it refers to. Empty if none was written.
fn files_of(context: &Path) -> Vec<String> {
    let Ok(model) = wmk_onnx::read(context) else { return Vec::new() };
    let own = context.file_name().unwrap_or_default().to_string_lossy().into_owned();
    [own].into_iter().chain(model.external_files().into_keys().map(str::to_owned)).collect()
}

/// The bytes of a precompiled model's context binaries, and of the spill buffer that its partitions take turns with.
fn sizes(context: &Path) -> Option<(u64, u64)> {
    let graph = wmk_onnx::read(context).ok()?.graph;
    let partitions = || graph.nodes.iter().filter(|node| node.op_type == "EPContext");
    let spill = partitions().map(|node| node.int("max_size").unwrap_or(0).unsigned_abs()).max()?;
    let external = partitions().filter(|node| node.int("embed_mode") == Some(0));
    let mut files: Vec<_> =
        external.filter_map(|node| Some(context.parent()?.join(node.text("ep_cache_context")?))).collect();
    files.dedup();
    if files.is_empty() {
        // The binary is embedded, and is nearly all of the file.
        files.push(context.to_owned());
    }
    Some((files.iter().map(|file| Some(file.metadata().ok()?.len())).sum::<Option<_>>()?, spill))
}
