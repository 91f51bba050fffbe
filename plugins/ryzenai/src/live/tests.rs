//! No NPU or SDK is at hand. Folders and files laid out as AMD documents them stand in, and the provider is not loaded.

use wmk_plugin_api::ErrorKind;

use super::*;

const REPORT: &str = include_str!("../../samples/vitisai_ep_report.json");

const PROFILED: bool = true;
const QUANTISED: bool = true;

fn request(folder: &Path, profile: bool, options: &[(&str, &str)]) -> Open {
    let mut request = Open::default();
    request.device = DeviceKind::Npu;
    request.profile = profile;
    request.raw_dir = folder.join("raw");
    request.work_dir = folder.join("work");
    request.options = options.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
    request
}

fn write(path: &Path, content: &str) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, content).unwrap();
}

#[test]
fn each_generation_is_told_from_its_pci_id() {
    for (id, expected) in [
        ("pci:1022:1502:00:118000", Some(Npu::Phoenix)),
        ("pci:1022:17F0:11:118000", Some(Npu::Strix)),
        ("pci:1022:17f0:20:118000", Some(Npu::Krackan)),
        ("pci:1022:17f1:10:118000", Some(Npu::Other)),
        ("driver:amdxdna", Some(Npu::Other)),
        ("pci:1022:14e8:00:060000", None),
        ("pci:8086:1502:00:020000", None),
    ] {
        assert_eq!(Npu::find(&["acpi:pnp0a08".to_owned(), id.to_owned()]), expected, "{id}");
    }
}

#[test]
fn whatever_is_missing_is_named() {
    let missing = |request: &Devices| devices(request).missing[&DeviceKind::Npu].clone();
    let mut request = Devices::default();
    assert!(missing(&request).contains("no AMD Ryzen AI NPU"));

    request.hardware.push("pci:1022:17f0:10:118000".to_owned());
    assert!(missing(&request).contains("RYZEN_AI_INSTALLATION_PATH"));
}

fn plan(request: &Open, npu: Npu, runtime_version: &str, is_quantised: bool) -> Result<Plan> {
    let sdk = request.raw_dir.parent().unwrap();
    Plan::new(request, Circumstances { npu, sdk, runtime_version, is_quantised })
}

#[test]
fn both_passes_share_one_compiled_model_where_no_timer_could_be_read() {
    for profile in [false, true] {
        let mut request = request(Path::new("run"), profile, &[]);
        request.cache_dir = Some("lasting".into());
        let plan = plan(&request, Npu::Strix, "1.23.3", QUANTISED).unwrap();
        assert!(plan.cache.starts_with("lasting") && !plan.is_instrumented && !plan.options.contains_key("xclbin"));
        assert_eq!(plan.options.contains_key("vitisai_profiling"), profile);
    }
}

#[test]
fn an_instrumented_program_stays_out_of_every_lasting_cache() {
    let options = [("cacheDir", "mine"), ("ai_analyzer_profiling", "True")];
    let mut request = request(Path::new("run"), PROFILED, &options);
    request.cache_dir = Some("lasting".into());
    let profiled = plan(&request, Npu::Strix, "1.23.3", QUANTISED).unwrap();
    assert!(profiled.is_instrumented && profiled.cache.starts_with(&request.work_dir));

    request.profile = false;
    let plain = plan(&request, Npu::Strix, "1.23.3", QUANTISED).unwrap();
    assert_eq!(plain.options.keys().collect::<Vec<_>>(), ["cache_dir", "enable_cache_file_io_in_mem"]);
    assert_eq!((&*plain.options["cache_dir"], plain.is_own_cache), ("mine", false));
}

#[test]
fn each_npu_gets_the_overlay_that_its_sdk_needs() {
    let sdk = tempfile::tempdir().unwrap();
    let request = request(sdk.path(), PROFILED, &[]);
    let error = plan(&request, Npu::Phoenix, "1.23.3", QUANTISED).unwrap_err();
    assert!(error.kind == ErrorKind::Unavailable && error.message.contains("4x4.xclbin"), "{error}");

    let overlays = ["phoenix/4x4.xclbin", "strix/AMD_AIE2P_4x4_Overlay.xclbin"];
    overlays.iter().for_each(|file| write(&sdk.path().join("voe-4.0-win_amd64/xclbins").join(file), ""));
    let phoenix = plan(&request, Npu::Phoenix, "1.23.3", QUANTISED).unwrap();
    assert!(phoenix.options["xclbin"].ends_with(overlays[0]) && phoenix.options["target"] == "X1");
    assert!(phoenix.is_instrumented);
    assert!(plan(&request, Npu::Krackan, "1.22.0", QUANTISED).unwrap().options["xclbin"].ends_with(overlays[1]));
    assert!(!plan(&request, Npu::Krackan, "1.22.0", !QUANTISED).unwrap().options.contains_key("xclbin"));
}

#[test]
fn the_report_is_found_in_the_users_cache_only_if_this_session_wrote_it() {
    let folder = tempfile::tempdir().unwrap();
    let cache = folder.path().join("mine");
    let request = request(folder.path(), PROFILED, &[("cache_dir", cache.to_str().unwrap())]);
    let plan = plan(&request, Npu::Strix, "1.23.3", QUANTISED).unwrap();
    let started = SystemTime::now() - std::time::Duration::from_secs(60);
    let older = cache.join("another-model").join(REPORT_FILE);
    write(&older, "{}");
    std::fs::File::options().write(true).open(&older).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    assert_eq!(placement::find_report(&plan, started), None);

    std::fs::create_dir(&request.raw_dir).unwrap();
    write(&cache.join("0123abcd").join(REPORT_FILE), REPORT);
    let placement = collect_report(&placement::find_report(&plan, started).unwrap(), &request).unwrap();
    assert_eq!((placement.partitions, placement.fallbacks.len()), (Some(1), 5));
    assert_eq!(std::fs::read_to_string(request.raw_dir.join(REPORT_FILE)).unwrap(), REPORT);
}

#[test]
fn a_single_node_that_the_provider_claims_is_on_the_cpu() {
    let place = |claimed| placement::without_single_nodes(Placement::default(), claimed);
    let split = place(vec![vec![("dq", "DequantizeLinear"), ("conv", "Conv")], vec![("pool", "MaxPool")]]).unwrap();
    assert_eq!((split.partitions, split.accelerator_nodes, &*split.fallbacks[0].name), (Some(1), Some(2), "pool"));
    assert_eq!(place(vec![vec![("compiled", "EPContext")]]).unwrap().fallbacks, []);
    assert_eq!(place(vec![vec![("q", "QuantizeLinear")]]), None);
}

#[test]
fn a_compiled_partition_in_a_profile_shows_the_npu_at_work_and_nothing_else_does() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let require_npu = |profile: &str| {
        write(file.path(), profile);
        placement::require_npu(placement::from_profile(file.path()).unwrap(), !QUANTISED)
    };
    let profile = include_str!("../../samples/ort_partitions.json");
    assert_eq!(require_npu(profile).unwrap().partitions, Some(1));
    let claimed_only =
        profile.replace("VitisAIExecutionProvider_vitis_ai_ep_1_0", "q").replace("vitis_ai_ep_1", "Relu");
    assert!(require_npu(&claimed_only).unwrap_err().message.contains("conda environment"));
}

#[test]
fn the_environment_puts_the_bf16_compiler_and_the_full_build_before_the_deployment_set() {
    let root = tempfile::tempdir().unwrap();
    let library = format!("{}onnxruntime{}", std::env::consts::DLL_PREFIX, std::env::consts::DLL_SUFFIX);
    let expected = ["conda/Lib/site-packages/flexml/flexml_extras/lib", "sdk/onnxruntime/bin", "xrt/lib"];
    for folder in expected.into_iter().chain(["sdk/deployment"]) {
        write(&root.path().join(folder).join(&library), "");
    }
    let runtimes = [("ryzen-ai".to_owned(), root.path().join("sdk"))].into();
    let variable = |name: &str| Some(root.path().join(if name == "CONDA_PREFIX" { "conda" } else { "xrt" }));
    let environment = Sdk::find(&runtimes).unwrap().environment(variable);
    assert_eq!(environment.library_paths, expected.map(|folder| root.path().join(folder)));
    assert_eq!(environment.variables["XLNX_ONNX_EP_REPORT_FILE"].as_deref(), Some(REPORT_FILE));
}
