//! Windows' list of present devices, from the configuration manager: `pnputil` and WMI take far longer to start.
//!
//! ```text
//! PCI\VEN_1022&DEV_17F0&SUBSYS_17F01022&REV_10\4&2B1&0&0142    a device's instance id
//! PCI\VEN_1022&DEV_17F0&CC_118000                              one of its hardware ids, with the class
//! ACPI\QCOM0D0A\2&DABA3FF&0                                    an instance id
//! {f01a9d53-3ff6-48d2-9f97-c8a7004be10c}\0000                  its driver's key, which starts with the setup class
//! ```

#[cfg(windows)]
pub fn scan() -> Vec<String> {
    let mut ids = Vec::new();
    for instance in ["PCI", "ACPI"].into_iter().flat_map(manager::present) {
        let device = id(&instance, &manager::property(&instance, manager::HARDWARE_IDS));
        ids.extend(device.clone());
        let Some(driver) = manager::property(&instance, manager::SERVICE).pop() else { continue };
        ids.push(format!("driver:{driver}"));
        let Some(driver_key) = manager::property(&instance, manager::DRIVER_KEY).pop() else { continue };
        if may_be_npu(&device.unwrap_or_default(), &driver_key) {
            ids.extend(driver_version(&driver_key).map(|version| format!("driver-version:{driver}:{version}")));
        }
    }
    ids
}

#[cfg(windows)]
fn driver_version(driver_key: &str) -> Option<String> {
    let drivers = windows_registry::LOCAL_MACHINE.open(r"SYSTEM\CurrentControlSet\Control\Class").ok()?;
    drivers.open(driver_key).ok()?.get_string("DriverVersion").ok()
}

/// A driver may file its NPU under another setup class, so the PCI class counts too.
fn may_be_npu(id: &str, driver_key: &str) -> bool {
    const COMPUTE_ACCELERATOR: &str = "{f01a9d53-3ff6-48d2-9f97-c8a7004be10c}";
    const SIGNAL_PROCESSOR: &str = ":118000";
    const PROCESSING_ACCELERATOR: &str = ":120000";
    driver_key.to_ascii_lowercase().starts_with(COMPUTE_ACCELERATOR)
        || id.ends_with(SIGNAL_PROCESSOR)
        || id.ends_with(PROCESSING_ACCELERATOR)
}

fn id(instance: &str, hardware_ids: &[String]) -> Option<String> {
    let mut parts = instance.split('\\');
    let (bus, name) = (parts.next()?, parts.next()?);
    if bus.eq_ignore_ascii_case("ACPI") {
        return Some(format!("acpi:{name}"));
    }
    let class = hardware_ids.iter().filter_map(|id| field(id, "CC_")).max_by_key(|class| class.len()).unwrap_or("");
    let (vendor, device, revision) = (field(name, "VEN_")?, field(name, "DEV_")?, field(name, "REV_").unwrap_or("00"));
    Some(format!("pci:{vendor}:{device}:{revision}:{class:0<6}"))
}

fn field<'a>(id: &'a str, prefix: &str) -> Option<&'a str> {
    id.split(['\\', '&']).find_map(|part| part.strip_prefix(prefix))
}

#[cfg(windows)]
#[allow(unsafe_code)]
mod manager {
    pub use windows_sys::Win32::Devices::DeviceAndDriverInstallation::{
        CM_DRP_DRIVER as DRIVER_KEY, CM_DRP_HARDWAREID as HARDWARE_IDS, CM_DRP_SERVICE as SERVICE,
    };
    use windows_sys::Win32::Devices::DeviceAndDriverInstallation::{
        CM_GETIDLIST_FILTER_ENUMERATOR, CM_GETIDLIST_FILTER_PRESENT, CM_Get_DevNode_Registry_PropertyW,
        CM_Get_Device_ID_List_SizeW, CM_Get_Device_ID_ListW, CM_Locate_DevNodeW, CR_SUCCESS as SUCCESS,
    };

    use crate::system::os::{texts, wide};

    const PRESENT_ON_BUS: u32 = CM_GETIDLIST_FILTER_ENUMERATOR | CM_GETIDLIST_FILTER_PRESENT;

    /// The instance ids of the devices on `bus`.
    pub fn present(bus: &str) -> Vec<String> {
        let (bus, mut length) = (wide(bus), 0);
        // SAFETY: `bus` ends with NUL, and `length` is writable.
        unsafe { CM_Get_Device_ID_List_SizeW(&mut length, bus.as_ptr(), PRESENT_ON_BUS) };
        // Leaves room for devices that arrive between the two calls.
        let mut buffer = vec![0; length as usize + 4096];
        // SAFETY: the buffer has the length stated.
        let status =
            unsafe { CM_Get_Device_ID_ListW(bus.as_ptr(), buffer.as_mut_ptr(), buffer.len() as u32, PRESENT_ON_BUS) };
        if status == SUCCESS { texts(&buffer) } else { Vec::new() }
    }

    pub fn property(instance: &str, property: u32) -> Vec<String> {
        let (instance, mut node, mut kind, mut buffer) = (wide(instance), 0, 0, [0; 2048]);
        let mut bytes = size_of_val(&buffer) as u32;
        // SAFETY: `instance` ends with NUL, the buffer has `bytes` bytes, and the other pointers are to locals.
        let is_read = unsafe {
            CM_Locate_DevNodeW(&mut node, instance.as_ptr(), 0) == SUCCESS
                && CM_Get_DevNode_Registry_PropertyW(
                    node,
                    property,
                    &mut kind,
                    buffer.as_mut_ptr().cast(),
                    &mut bytes,
                    0,
                ) == SUCCESS
        };
        if is_read { texts(&buffer) } else { Vec::new() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_ids_take_the_form_of_linux_ones() {
        let classes = [r"PCI\VEN_1022&DEV_17F0&CC_1180", r"PCI\VEN_1022&DEV_17F0&CC_118001"].map(String::from);
        let npu = r"PCI\VEN_1022&DEV_17F0&SUBSYS_17F01022&REV_10\4&2B1&0&0142";
        assert_eq!(id(npu, &classes).unwrap(), "pci:1022:17F0:10:118001");
        assert_eq!(id(npu, &[]).unwrap(), "pci:1022:17F0:10:000000");
        assert_eq!(id(r"ACPI\QCOM0D0A\2&DABA3FF&0", &[]).unwrap(), "acpi:QCOM0D0A");
        assert_eq!(id(r"PCI\odd", &[]), None);
    }

    #[test]
    fn an_npu_is_known_by_its_setup_class_or_its_pci_class() {
        let system = r"{4d36e97d-e325-11ce-bfc1-08002be10318}\0042";
        assert!(may_be_npu("acpi:QCOM0D0A", r"{F01A9D53-3FF6-48D2-9F97-C8A7004BE10C}\0000"));
        assert!(may_be_npu("pci:1022:1502:00:118000", system));
        assert!(!may_be_npu("pci:1022:14e8:00:060000", system));
    }
}
