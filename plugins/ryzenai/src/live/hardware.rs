//! Which NPU this machine has.

/// AMD's PCI vendor id, as the host writes it.
const AMD: &str = "pci:1022:";
/// The Linux driver, which also knows parts that this plugin doesn't.
const DRIVER: &str = "driver:amdxdna";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Npu {
    /// The first generation, which needs its own compiler target and firmware.
    Phoenix,
    Strix,
    Krackan,
    Other,
}

impl Npu {
    /// Looks among the host's ids, of the form `pci:VENDOR:DEVICE:REVISION:CLASS`.
    pub fn find(hardware: &[String]) -> Option<Self> {
        let by_pci = |id: &String| {
            let id = id.to_ascii_lowercase();
            let mut parts = id.strip_prefix(AMD)?.split(':');
            match (parts.next()?, parts.next()) {
                ("1502", _) => Some(Self::Phoenix),
                ("17f0", Some("00" | "10" | "11")) => Some(Self::Strix),
                ("17f0", Some("20")) => Some(Self::Krackan),
                ("17f0" | "17f1" | "17f2" | "17f3" | "1b0a" | "1b0b", _) => Some(Self::Other),
                _ => None,
            }
        };
        hardware.iter().find_map(by_pci).or_else(|| hardware.iter().any(|id| id == DRIVER).then_some(Self::Other))
    }

    /// Whether AMD has a device here of the NPU's PCI class, a signal processing controller.
    pub fn is_likely(hardware: &[String]) -> bool {
        hardware.iter().any(|id| id.starts_with(AMD) && id.ends_with(":118000"))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Phoenix => "AMD Ryzen AI NPU (Phoenix or Hawk Point)",
            Self::Strix => "AMD Ryzen AI NPU (Strix)",
            Self::Krackan => "AMD Ryzen AI NPU (Krackan)",
            Self::Other => "AMD Ryzen AI NPU",
        }
    }
}
