//! Linux's device lists.
//!
//! ```text
//! bus/pci/devices/0000:c4:00.1/{vendor,device,revision,class}    0x1022, 0x17f0, 0x10, 0x118000
//! bus/acpi/devices/QCOM0D0A:00/{hid,status}                      QCOM0D0A; bit 0 of the status is "present"
//! bus/platform/devices/*/of_node/compatible                      texts that each end with NUL
//! firmware/devicetree/base/compatible                            the same, for the board and its chip
//! bus/*/devices/*/driver                                         a link, there only while a driver is bound
//! class/accel/accel0/device/driver/module/version                2.21.0; absent if the driver is the kernel's own
//! ```

use std::fs::DirEntry;
use std::path::{Path, PathBuf};

/// The buses that accelerators sit on. Others can hold thousands of entries, such as one for each memory block.
const BUSES: [&str; 5] = ["pci", "acpi", "platform", "rpmsg", "auxiliary"];
/// How the kernel names an ACPI object that has no hardware id, and so no driver. Most are such.
const ACPI_WITHOUT_ID: &[u8] = b"device:";

/// Whatever can't be read is absent: containers often hide part of the tree.
pub fn scan(root: &Path) -> Vec<String> {
    let mut ids = compatible(&root.join("firmware/devicetree/base"));
    for bus in BUSES {
        let devices = root.join("bus").join(bus).join("devices").read_dir().into_iter().flatten().flatten();
        let has_id = |entry: &DirEntry| !entry.file_name().as_encoded_bytes().starts_with(ACPI_WITHOUT_ID);
        for device in devices.filter(has_id).map(|entry| entry.path()) {
            match bus {
                "pci" => ids.extend(pci(&device)),
                "acpi" => ids.extend(acpi(&device)),
                _ => ids.extend(compatible(&device.join("of_node"))),
            }
            ids.extend(driver(&device).map(|name| format!("driver:{name}")));
        }
    }
    let accelerators = root.join("class/accel").read_dir().into_iter().flatten().flatten();
    ids.extend(accelerators.filter_map(|entry| driver_version(root, &entry.path().join("device"))));
    ids
}

fn text(path: PathBuf) -> Option<String> {
    Some(std::fs::read_to_string(path).ok()?.trim().to_owned())
}

fn pci(device: &Path) -> Option<String> {
    let number = |name| u32::from_str_radix(text(device.join(name))?.trim_start_matches("0x"), 16).ok();
    let [revision, class] = ["revision", "class"].map(|name| number(name).unwrap_or(0));
    Some(format!("pci:{:04x}:{:04x}:{revision:02x}:{class:06x}", number("vendor")?, number("device")?))
}

fn acpi(device: &Path) -> Option<String> {
    let hid = text(device.join("hid"))?;
    // Firmware describes every device that the board could have.
    let status = text(device.join("status")).and_then(|status| status.parse::<u32>().ok());
    status.is_none_or(|status| status & 1 == 1).then(|| format!("acpi:{hid}"))
}

fn compatible(node: &Path) -> Vec<String> {
    let names = text(node.join("compatible")).unwrap_or_default();
    names.split('\0').filter(|name| !name.is_empty()).map(|name| format!("of:{name}")).collect()
}

fn driver(device: &Path) -> Option<String> {
    Some(device.join("driver").read_link().ok()?.file_name()?.to_str()?.to_owned())
}

fn driver_version(root: &Path, device: &Path) -> Option<String> {
    let kernel_release = || text(root.join("../proc/sys/kernel/osrelease"));
    let version = text(device.join("driver/module/version")).or_else(kernel_release)?;
    Some(format!("driver-version:{}:{version}", driver(device)?))
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn reads_present_devices_of_each_bus() {
        let root = tempfile::tempdir().unwrap();
        for (path, content) in [
            ("bus/pci/devices/npu/vendor", "0x1022\n"),
            ("bus/pci/devices/npu/device", "0x17f0\n"),
            ("bus/pci/devices/npu/revision", "0x10\n"),
            ("bus/pci/devices/npu/class", "0x118000\n"),
            ("bus/pci/devices/unreadable/vendor", "none\n"),
            ("bus/acpi/devices/a/hid", "QCOM0D0A\n"),
            ("bus/acpi/devices/absent/hid", "INTC1234\n"),
            ("bus/acpi/devices/absent/status", "0\n"),
            ("bus/platform/devices/dsp/of_node/compatible", "qcom,x1e80100-cdsp-pas\0"),
            ("firmware/devicetree/base/compatible", "acme,board\0qcom,x1e80100\0"),
        ] {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, content).unwrap();
        }
        std::os::unix::fs::symlink("../../drivers/amdxdna", root.path().join("bus/pci/devices/npu/driver")).unwrap();

        let mut ids = scan(root.path());
        ids.sort();
        assert_eq!(
            ids.join(" "),
            "acpi:QCOM0D0A driver:amdxdna of:acme,board of:qcom,x1e80100 of:qcom,x1e80100-cdsp-pas \
             pci:1022:17f0:10:118000"
        );
        assert!(scan(&root.path().join("missing")).is_empty());
    }

    #[test]
    fn an_accelerators_driver_has_its_modules_version_or_else_the_kernels() {
        let machine = tempfile::tempdir().unwrap();
        let root = machine.path().join("sys");
        let device = root.join("class/accel/accel0/device");
        let driver = root.join("bus/pci/drivers/amdxdna");
        let kernel = machine.path().join("proc/sys/kernel");
        for folder in [&device, &driver.join("module"), &kernel] {
            std::fs::create_dir_all(folder).unwrap();
        }
        std::os::unix::fs::symlink(&driver, device.join("driver")).unwrap();

        std::fs::write(kernel.join("osrelease"), "6.17.0-14-generic\n").unwrap();
        assert_eq!(scan(&root), ["driver-version:amdxdna:6.17.0-14-generic"]);
        std::fs::write(driver.join("module/version"), "2.21.0\n").unwrap();
        assert_eq!(scan(&root), ["driver-version:amdxdna:2.21.0"]);
    }
}
