//! The provider's options for a run: wmk's defaults under the user's own.

use std::collections::BTreeMap;
use std::path::Path;

use wmk_plugin_api::{DeviceKind, Error, Open, Result};

pub const LEVEL: &str = "profiling_level";
pub const TRACE_FOLDER: &str = "framework_op_trace_dir";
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

pub type Options = BTreeMap<String, String>;

pub fn for_run(request: &Open, backend: &Path) -> Result<Options> {
    let mut options = request.options.clone();
    check(&mut options, backend)?;
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let mut defaults = vec![
        ("backend_path", text(backend)),
        // The trace is written while compiling, so it costs an inference nothing.
        ("enable_framework_op_trace", "1".to_owned()),
        (TRACE_FOLDER, text(&request.work_dir)),
    ];
    if request.device != DeviceKind::Gpu {
        defaults.push((MODE, "burst".to_owned()));
    }
    if request.device == DeviceKind::Emulator && !options.contains_key("htp_arch") {
        defaults.push(("soc_model", EMULATED_SOC.to_owned()));
    }
    if request.profile {
        defaults.extend([(LEVEL, "detailed".to_owned()), (CSV, text(&request.raw_dir.join("profile.csv")))]);
    } else {
        options.remove(LEVEL);
    }
    for (key, value) in defaults {
        options.entry(key.to_owned()).or_insert(value);
    }
    Ok(options)
}

/// Takes out the places that wmk chose for its own files, which say nothing about the run.
pub fn forget_paths(recorded: &mut Options) {
    recorded.retain(|key, _| ![CSV, TRACE_FOLDER].contains(&&**key));
}

/// The precision of floating-point operators. The NPU has no 32-bit arithmetic for them; the GPU follows the model.
pub fn precision(device: DeviceKind, options: &Options) -> Option<String> {
    let is = |key: &str, value: &str| options.get(key).is_some_and(|given| given == value);
    let precision = if is("htp_bf16_enable", "1") { "bf16" } else { "fp16" };
    (device != DeviceKind::Gpu && !is("enable_htp_fp16_precision", "0")).then(|| precision.to_owned())
}

/// The provider only warns about a value that it doesn't know, and the report would then record a false one.
fn check(options: &mut Options, backend: &Path) -> Result<()> {
    for (key, choices) in [(MODE, &MODES[..]), (LEVEL, &["detailed", "optrace"])] {
        let Some(value) = options.get_mut(key) else { continue };
        value.make_ascii_lowercase();
        if !choices.contains(&&**value) {
            let choices = choices.join(", ");
            return Err(Error::invalid(format!("option `{key}` can't be `{value}`; give one of {choices}")));
        }
    }
    let is_other_backend = |path: &String| Path::new(path).file_name() != backend.file_name();
    if options.contains_key("backend_type") || options.get("backend_path").is_some_and(is_other_backend) {
        return Err(Error::invalid(
            "the device decides QNN's backend; leave out `backend_type` and `backend_path`, and use `--ep qnn:npu`, \
             `qnn:gpu` or `qnn:emulator`",
        ));
    }
    if options.contains_key(CSV) {
        return Err(Error::invalid(format!("leave out `{CSV}`; `--profile` keeps the CSV in the run's raw folder")));
    }
    if options.contains_key("qnn_context_enable_graphs_profiling") {
        return Err(Error::invalid(
            "QNN has no option `qnn_context_enable_graphs_profiling`; `--profile` profiles precompiled models as they are",
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(device: DeviceKind, profile: bool, user: &[(&str, &str)]) -> Result<Options> {
        let mut request = Open::default();
        (request.device, request.profile) = (device, profile);
        request.options = user.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
        for_run(&request, Path::new("wheel/libQnnHtp.so"))
    }

    #[test]
    fn the_npu_runs_in_burst_mode_unless_the_user_chooses_another() {
        let defaults = options(DeviceKind::Npu, true, &[]).unwrap();
        assert_eq!([&defaults[MODE], &defaults[LEVEL]], ["burst", "detailed"]);
        assert!(!defaults.contains_key("soc_model"));
        assert_eq!(options(DeviceKind::Npu, true, &[(MODE, "Balanced")]).unwrap()[MODE], "balanced");
        assert!(!options(DeviceKind::Gpu, true, &[]).unwrap().contains_key(MODE));
    }

    #[test]
    fn the_latency_pass_is_not_profiled_whatever_level_the_user_gave() {
        let options = options(DeviceKind::Emulator, false, &[(LEVEL, "optrace")]).unwrap();
        assert!(!options.contains_key(LEVEL) && !options.contains_key(CSV));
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
            let error = options(DeviceKind::Npu, true, &[(key, value)]).unwrap_err();
            assert!(error.message.contains(key) && error.message.contains(hint), "{error}");
        }
        assert!(options(DeviceKind::Npu, true, &[("backend_path", "sdk/libQnnHtp.so")]).is_ok());
    }
}
