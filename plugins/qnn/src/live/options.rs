//! The provider's options for a run: wmk's defaults under the user's own.

use std::collections::BTreeMap;
use std::path::Path;

use wmk_ort_session::Setup;
use wmk_plugin_api::{DeviceKind, Error, Open, Result};

use super::known_options::KNOWN_OPTIONS;
use super::libraries::Backend;
use crate::PROVIDER;

pub const LEVEL: &str = "profiling_level";
pub const TRACE_FOLDER: &str = "framework_op_trace_dir";
pub const GRAPH_FOLDER: &str = "json_qnn_graph_dir";
pub const CONTEXT_FILE: &str = "ep.context_file_path";
pub const SOC_MODEL: &str = "soc_model";
const MODE: &str = "htp_performance_mode";
const CSV: &str = "profiling_file_path";

const MODES: [&str; 10] = [
    "burst",
    "sustained_high_performance",
    "high_performance",
    "balanced",
    "low_balanced",
    "high_power_saver",
    "power_saver",
    "low_power_saver",
    "extreme_power_saver",
    "default",
];

/// The Snapdragon X Elite. Left to its default target, the emulator is far slower and fails on transformers.
const EMULATED_SOC: &str = "60";

const MAX_PROTOBUF_BYTES: u64 = i32::MAX as u64;

pub type Options = BTreeMap<String, String>;

/// The entries that only make the provider write wmk's own files. The report leaves them out, unless the user gave them.
const OWN_FILE_KEYS: [&str; 10] = [
    CONTEXT_FILE,
    GRAPH_FOLDER,
    TRACE_FOLDER,
    "dump_json_qnn_graph",
    "enable_framework_op_trace",
    "enable_htp_prepare_only",
    "enable_htp_spill_fill_buffer",
    "ep.context_embed_mode",
    "ep.context_enable",
    "ep.context_model_external_initializers_file_name",
];

/// The user's options, checked, with the defaults that depend on the device and the pass.
pub fn for_run(request: &Open, backend: &Path) -> Result<Options> {
    let mut options = request.options.clone();
    check(&mut options, backend)?;
    let mut defaults = Vec::new();
    if request.device != DeviceKind::Gpu {
        defaults.push((MODE, "burst"));
    }
    if request.device == DeviceKind::Emulator && !options.contains_key("htp_arch") {
        defaults.push((SOC_MODEL, EMULATED_SOC));
    }
    if request.profile {
        defaults.push((LEVEL, "detailed"));
    } else {
        options.remove(LEVEL);
    }
    for (key, value) in defaults {
        options.entry(key.to_owned()).or_insert_with(|| value.to_owned());
    }
    Ok(options)
}

/// The provider on `backend`, which writes its op trace and graphs into `folder`.
pub fn setup(request: &Open, backend: &Backend, folder: &Path) -> Setup {
    // With the graphs beside the trace, a precompiled model keeps its precisions too.
    let folder = request.options.get(TRACE_FOLDER).map_or(folder, Path::new).to_string_lossy();
    let mut setup = Setup::registered(PROVIDER, backend.listed_as)
        .knowing(KNOWN_OPTIONS)
        .option("backend_path", backend.library.to_string_lossy())
        // These are written while compiling, so they cost an inference nothing.
        .option("enable_framework_op_trace", "1")
        .option(TRACE_FOLDER, &*folder)
        .option("dump_json_qnn_graph", "1")
        .option(GRAPH_FOLDER, folder);
    if request.device != DeviceKind::Gpu {
        // The provider's default, stated so that the report shows it: other tools use 3, and get other latencies.
        setup = setup.option("htp_graph_finalization_optimization_mode", "0");
    }
    match request.profile {
        true => setup.option(CSV, request.raw_dir.join("profile.csv").to_string_lossy()),
        false => setup,
    }
}

/// Makes the runtime write the compiled `model` to `path`, with its context binary beside it.
pub fn writing_context(setup: Setup, model: &Path, path: &Path) -> Setup {
    let setup = setup
        .config("ep.context_enable", "1")
        .config("ep.context_embed_mode", "0")
        .config(CONTEXT_FILE, path.to_string_lossy());
    // The runtime then puts even shapes into that file, and may refuse to load the result. So it is a last resort.
    let external_bytes =
        wmk_onnx::read(model).map_or(0, |model| model.external_files().into_values().fold(0, u64::saturating_add));
    match external_bytes.saturating_add(model.metadata().map_or(0, |file| file.len())) > MAX_PROTOBUF_BYTES {
        true => setup.config("ep.context_model_external_initializers_file_name", "cpu_weights.data"),
        false => setup,
    }
}

/// Takes out of the `recorded` options those that say nothing about the run.
pub fn forget_own_files(recorded: &mut Options, request: &Open) {
    recorded.retain(|key, _| key != CSV && (!OWN_FILE_KEYS.contains(&&**key) || request.options.contains_key(key)));
}

/// The provider only warns about a value that it doesn't know, and the report would then record a false one.
fn check(options: &mut Options, backend: &Path) -> Result<()> {
    for (key, choices) in [(MODE, &MODES[..]), (LEVEL, &["detailed", "optrace"])] {
        let Some(value) = options.get_mut(key) else { continue };
        value.make_ascii_lowercase();
        if !choices.contains(&&**value) {
            let choices = choices.join(", ");
            return Err(Error::invalid(format!("option `{key}` can't be `{value}`\nGive one of {choices}.")));
        }
    }
    let is_other_backend = |path: &String| Path::new(path).file_name() != backend.file_name();
    if options.contains_key("backend_type") || options.get("backend_path").is_some_and(is_other_backend) {
        return Err(Error::invalid(
            "the device decides QNN's backend\nLeave out `backend_type` and `backend_path`, and use `--ep qnn:npu`, \
             `qnn:gpu` or `qnn:emulator`.",
        ));
    }
    if options.contains_key(CSV) {
        return Err(Error::invalid(format!("`--profile` keeps the CSV in the run's raw folder\nLeave out `{CSV}`.")));
    }
    if options.contains_key("qnn_context_enable_graphs_profiling") {
        return Err(Error::invalid(
            "QNN has no option `qnn_context_enable_graphs_profiling`\n`--profile` works on precompiled models as they \
             are.",
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const PROFILED: bool = true;

    fn options(device: DeviceKind, profile: bool, user: &[(&str, &str)]) -> Result<Options> {
        let mut request = Open::default();
        request.device = device;
        request.profile = profile;
        request.options = user.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
        for_run(&request, Path::new("wheel/libQnnHtp.so"))
    }

    #[test]
    fn the_npu_runs_in_burst_mode_unless_the_user_chooses_another() {
        let defaults = options(DeviceKind::Npu, PROFILED, &[]).unwrap();
        assert_eq!([&defaults[MODE], &defaults[LEVEL]], ["burst", "detailed"]);
        assert!(!defaults.contains_key("soc_model"));
        assert_eq!(options(DeviceKind::Npu, PROFILED, &[(MODE, "Balanced")]).unwrap()[MODE], "balanced");
        assert!(!options(DeviceKind::Gpu, PROFILED, &[]).unwrap().contains_key(MODE));
    }

    #[test]
    fn the_latency_pass_is_not_profiled_whatever_level_the_user_gave() {
        let options = options(DeviceKind::Emulator, !PROFILED, &[(LEVEL, "optrace")]).unwrap();
        assert!(!options.contains_key(LEVEL));
    }

    #[test]
    fn options_that_would_falsify_the_report_are_refused() {
        for (key, value, hint) in [
            (MODE, "fast", "burst"),
            (LEVEL, "basic", "detailed"),
            ("backend_type", "cpu", "qnn:npu"),
            ("backend_path", "sdk/libQnnCpu.so", "qnn:npu"),
            (CSV, "mine.csv", "raw folder"),
        ] {
            let error = options(DeviceKind::Npu, PROFILED, &[(key, value)]).unwrap_err();
            assert!(error.message.contains(key) && error.message.contains(hint), "{error}");
        }
        assert!(options(DeviceKind::Npu, PROFILED, &[("backend_path", "sdk/libQnnHtp.so")]).is_ok());
    }
}
