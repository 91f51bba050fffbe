//! Every sensor here is a stand-in, shaped and scaled as its driver's source says.

use super::*;
use crate::store::plugins::catalogue;
use crate::system::counters::{Counter, Form};

fn declared() -> Vec<Sensor> {
    catalogue::all().iter().flat_map(|manifest| manifest.sensors.clone()).collect()
}

/// Each line is a folder, and then its files as `NAME=CONTENT`.
fn tree(lines: &str) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    for mut words in lines.lines().map(str::split_whitespace) {
        let folder = root.path().join(words.next().unwrap_or_default());
        for (name, content) in words.map(|file| file.split_once('=').unwrap()) {
            std::fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
            std::fs::write(folder.join(name), format!("{content}\n")).unwrap();
        }
    }
    root
}

/// A line for each probe: its name, its quantity, and its reading or its problem.
fn read_all(mut probes: Vec<Probe>) -> Vec<String> {
    number_repeats(&mut probes);
    let line = |Probe { channel, mut read }: Probe| {
        let reading = channel.problem.unwrap_or_else(|| ((read().unwrap() * 1e3).round() / 1e3).to_string());
        format!("{} {:?} {reading}", channel.name, channel.quantity)
    };
    probes.into_iter().map(line).collect()
}

#[test]
fn linuxs_own_sensors_are_read_in_their_units_and_each_once() {
    let root = tree(
        "class/powercap/intel-rapl enabled=1
         class/powercap/intel-rapl:0 name=package-0 energy_uj=2500000
         class/powercap/intel-rapl:0:0 name=core energy_uj=1000000
         class/powercap/intel-rapl:1:0 name=core energy_uj=3000000
         class/powercap/intel-rapl-mmio:0 name=package-0 energy_uj=2500000
         class/power_supply/AC type=Mains current_now=1
         class/power_supply/BAT0 type=Battery status=Discharging current_now=-500000 voltage_now=12000000
         class/power_supply/BAT1 type=Battery status=Charging power_now=30000000
         class/power_supply/mouse type=Battery scope=Device status=Discharging power_now=5
         class/hwmon/hwmon0 name=BAT1 power1_input=30000000
         class/hwmon/hwmon1 name=ina226 power1_input=4250000 power1_label=VDD_IN
         class/hwmon/hwmon2 name=nvme temp1_input=80000
         class/hwmon/hwmon3 name=nsp0_thermal temp1_input=61500
         class/thermal/thermal_zone0 type=nsp0-thermal temp=61500 trip_point_0_type=critical trip_point_0_temp=60000
         class/thermal/thermal_zone0 trip_point_1_type=passive trip_point_1_temp=95000
         class/thermal/thermal_zone0 trip_point_2_type=passive trip_point_2_temp=-274000
         class/thermal/cooling_device0 type=Fan cur_state=5
         class/thermal/cooling_device1 type=cpufreq-cpu0 cur_state=2
         devices/system/cpu/cpu0 cpufreq/scaling_cur_freq=400000 thermal_throttle/core_throttle_count=3
         devices/system/cpu/cpu1 cpufreq/scaling_cur_freq=3100000 thermal_throttle/package_throttle_count=4",
    );
    let probes = in_tree(root.path(), &declared());
    assert_eq!(Vec::from_iter(probes.iter().filter_map(|probe| probe.channel.limit)), [95.0]);
    assert_eq!(
        read_all(probes),
        [
            "rapl:package-0 Energy 2.5",
            "rapl:core Energy 1",
            "rapl:core#2 Energy 3",
            "battery:BAT0 Power 6",
            "battery:BAT1 Power it measures only while the device is unplugged",
            "hwmon:ina226:VDD_IN Power 4.25",
            "thermal:nsp0-thermal Temperature 61.5",
            "cpu Clock 3100",
            "thermal_throttle ThrottleCount 7",
            "cooling_device Throttling 2",
        ]
    );
}

#[test]
fn vendors_files_are_read_as_their_manifests_say() {
    let root = tree(
        "bus/pci/drivers/intel_vpu/npu npu_busy_time_us=1500000 npu_current_frequency_mhz=1400 npu_memory_utilization=4096
         bus/pci/drivers/intel_vpu/module version=1
         class/intel_pmt/telem0 guid=0x1234 telem=other
         class/intel_pmt/telem1 guid=0x3072005
         class/hwmon/hwmon1 name=amdxdna power1_input=1500000 temp1_input=55000
         class/hwmon/hwmon2 name=amdgpu power1_average=20000000 power1_input=21000000 freq1_input=800000000
         class/hwmon/hwmon2 device/gpu_busy_percent=40",
    );
    // 3.5 J, with another register right after it.
    let telemetry = [vec![0xff; 0x5d0], (7_u32 << 13).to_le_bytes().to_vec(), vec![0xff; 4]].concat();
    std::fs::write(root.path().join("class/intel_pmt/telem1/telem"), telemetry).unwrap();
    assert_eq!(
        read_all(in_tree(root.path(), &declared())),
        [
            "intel-npu BusyTime 1.5",
            "intel-npu Clock 1400",
            "intel-npu Memory 4096",
            "intel-npu Energy 3.5",
            "amdgpu Power 20",
            "amdgpu Clock 800",
            "amdgpu BusyShare 0.4",
            "amd-npu Power 1.5",
            "amd-npu Temperature 55",
        ]
    );
}

#[test]
fn a_drivers_statistics_of_this_process_are_found_among_its_files() {
    let root = tempfile::tempdir().unwrap();
    let client = |driver, ns| format!("pos:\t0\ndrm-driver:\t{driver}\ndrm-engine-{driver}:\t{ns} ns\n");
    let npu = client("amdxdna_accel_driver", 2_500_000_000_u64) + "amdxdna_accel_driver-internal-alloc:\t3 KiB\n";
    for (name, text) in [("0", "pos:\t0\n".to_owned()), ("4", client("other", 9)), ("5", npu.clone()), ("6", npu)] {
        std::fs::write(root.path().join(name), text).unwrap();
    }
    let probes = declared().iter().filter_map(|sensor| declared::of_drm_client(sensor, root.path())).collect();
    assert_eq!(read_all(probes), ["amd-npu BusyTime 2.5", "amd-npu Memory 3072"]);
}

#[test]
fn a_file_that_is_denied_names_the_right_that_it_needs() {
    let denied = io::ErrorKind::PermissionDenied.into();
    let problem = Tree(Path::new("/tree")).why_unreadable(Path::new("/tree/energy_uj"), &denied);
    assert!(problem.contains("the right to read /sys/energy_uj, which root has"), "{problem}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_vendors_library_gives_a_sensor_for_each_device_that_answers() {
    let folder = tempfile::tempdir().unwrap();
    let (source, built) = (folder.path().join("stand_in.c"), folder.path().join("stand_in.so"));
    std::fs::write(&source, include_str!("stand_in.c")).unwrap();
    let compiled = std::process::Command::new("cc").args(["-shared", "-fPIC", "-o"]).args([&built, &source]).status();
    assert!(compiled.unwrap().success());
    let mut sensors = declared();
    for library in sensors.iter_mut().flat_map(|sensor| &mut sensor.library) {
        library.names = vec!["not-installed.so".to_owned(), built.display().to_string()];
    }
    let lines = read_all(sensors.iter().flat_map(library::probes).collect());
    let (second, first): (Vec<_>, Vec<_>) = lines.iter().partition(|line| line.starts_with("nvidia#2 "));
    let figures = ["Energy 5000000000", "Temperature 61", "Clock 1001", "BusyShare 0.5", "Memory 3", "Throttling 0"];
    assert_eq!(first, Vec::from_iter(&figures.map(|figure| format!("nvidia {figure}"))));
    assert_eq!([second[0], second[4]], ["nvidia#2 Temperature 62", "nvidia#2 Throttling 32"]);
}

#[test]
fn windows_counters_give_meters_heat_and_this_processs_use_of_each_adapter() {
    let open = |path: &str, form: Form| -> Option<Counter> {
        let instances: &[(&str, f64)] = match (path.rsplit('\\').next()?, form) {
            ("Energy", Form::Raw) => &[("rapl_package0_pkg", 1e9), ("npu power", 5e8), ("_total", 1.5e9)],
            ("High Precision Temperature", Form::Raw) => &[(r"\_tz.tz00", 3481.5)],
            ("% Passive Limit", Form::Raw) => &[(r"\_tz.tz00", 80.0)],
            ("Processor Frequency", Form::Raw) => &[("_total", 2000.0)],
            ("% Processor Performance", Form::SinceLastReading) => &[("_total", 150.0)],
            ("Running Time", Form::Raw) => &[
                ("pid_7_luid_0x0_0xa_phys_0_eng_0_engtype_neural", 3e7),
                ("pid_77_luid_0x0_0xa_phys_0_eng_0_engtype_neural", 9e7),
                ("pid_7_luid_0x0_0xb_phys_0_eng_1_engtype_compute 0", 1e7),
                ("pid_4_luid_0x0_0xb_phys_0_eng_0_engtype_3d", 8e7),
                ("pid_4_luid_0x0_0xc_phys_0_eng_0_engtype_3d", 8e7),
            ],
            ("Total Committed", Form::Raw) => &[("pid_7_luid_0x0_0xa_phys_0", 4096.0)],
            _ => return None,
        };
        Some(Box::new(|| instances.iter().map(|&(name, value)| (name.to_owned(), value)).collect()))
    };
    assert_eq!(
        read_all(windows::probes(open, 7)),
        [
            "meter:rapl_package0_pkg Energy 3.6",
            "meter:npu power Energy 1.8",
            "thermal:_tz.tz00 Temperature 75",
            "thermal:_tz.tz00 Throttling 20",
            "cpu Clock 3000",
            "npu BusyTime 3",
            "npu Memory 4096",
            "gpu BusyTime 1",
        ]
    );
    assert!(windows::probes(|_: &str, _| None, 7).is_empty());
}
