//! No NPU or SDK is at hand, so these stop short of the provider itself.

use wmk_plugin_api::ErrorKind;

use super::*;

const REPORT: &str = include_str!("../../samples/vitisai_ep_report.json");

fn request(folder: &Path, profile: bool, options: &[(&str, &str)]) -> Open {
    let mut request = Open::default();
    (request.device, request.profile) = (DeviceKind::Npu, profile);
    (request.raw_dir, request.work_dir) = (folder.join("raw"), folder.join("work"));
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

#[test]
fn a_profiled_run_switches_on_both_routes_and_the_timer() {
    let request = request(Path::new("run"), true, &[("cacheDir", "mine"), ("ai_analyzer_profiling", "True")]);
    let plan = Plan::new(&request, Npu::Strix, Path::new("sdk")).unwrap();

    let cache = request.work_dir.join("vitisai-cache").display().to_string();
    let expected = [
        ("ai_analyzer_profiling", "True"),
        ("cache_dir", &cache),
        ("enable_cache_file_io_in_mem", "0"),
        ("vitisai_profiling", "1"),
    ];
    assert_eq!(plan.options.iter().map(|(key, value)| (&**key, &**value)).collect::<Vec<_>>(), expected);
    let (path, content) = plan.xrt_ini.unwrap();
    assert!(content.starts_with("[Debug]\nml_timeline=true\n"));
    assert!(content.contains("[ML_timeline_settings]\nbuffer_size=2304K\n"));
    assert!(path.starts_with(&request.raw_dir) && plan.variables.contains(&("XRT_INI_PATH", path.into())));
}

#[test]
fn a_latency_run_carries_no_profiling_and_keeps_the_users_cache() {
    let plan = Plan::new(&request(Path::new("run"), false, &[("cache_dir", "mine")]), Npu::Strix, Path::new("sdk"));
    let plan = plan.unwrap();
    assert_eq!(plan.options.keys().collect::<Vec<_>>(), ["cache_dir", "enable_cache_file_io_in_mem"]);
    assert_eq!((&*plan.options["cache_dir"], plan.own_cache, plan.xrt_ini), ("mine", None, None));
}

#[test]
fn phoenix_gets_its_target_and_firmware() {
    let sdk = tempfile::tempdir().unwrap();
    let request = request(sdk.path(), false, &[]);
    let error = Plan::new(&request, Npu::Phoenix, sdk.path()).unwrap_err();
    assert!(error.kind == ErrorKind::Unavailable && error.message.contains("4x4.xclbin"), "{error}");

    let firmware = sdk.path().join("voe-4.0-win_amd64/xclbins/phoenix/4x4.xclbin");
    write(&firmware, "");
    let options = Plan::new(&request, Npu::Phoenix, sdk.path()).unwrap().options;
    assert_eq!((&*options["target"], Path::new(&options["xclbin"])), ("X1", &*firmware));
}

#[test]
fn the_report_is_collected_from_the_cache() {
    let folder = tempfile::tempdir().unwrap();
    let request = request(folder.path(), true, &[]);
    std::fs::create_dir(&request.raw_dir).unwrap();
    write(&request.work_dir.join("0123abcd").join(REPORT_FILE), REPORT);

    let placement = collect_report(&find_report(&request.work_dir).unwrap(), &request).unwrap();
    assert_eq!((placement.partitions, placement.fallbacks.len()), (Some(1), 5));
    assert_eq!(std::fs::read_to_string(request.raw_dir.join(REPORT_FILE)).unwrap(), REPORT);
}

#[test]
fn a_model_that_is_not_shown_to_be_on_the_npu_is_refused() {
    let with_nodes = |count| {
        let mut placement = Placement::default();
        placement.accelerator_nodes = Some(count);
        Some(placement)
    };
    assert!(confirm_npu(with_nodes(0), with_nodes(9), "1.24.0").unwrap_err().message.contains("no node on the NPU"));
    assert!(confirm_npu(None, None, "1.23.0").unwrap_err().message.contains("no placement report"));
    assert_eq!(confirm_npu(None, with_nodes(9), "1.24.0").ok(), with_nodes(9));
}
