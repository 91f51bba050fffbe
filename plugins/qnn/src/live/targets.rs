//! The chips that QNN's compiler can be asked for, and what their NPUs can't take.

use wmk_plugin_api::{DeviceLimits, ElementType};

/// Each target of the manifest, and its `Qnn_SocModel_t`.
const SOC_MODELS: [(&str, u32); 12] = [
    ("snapdragon-x-elite", 60),
    ("snapdragon-x2-elite", 88),
    ("snapdragon-8cx-gen-3", 37),
    ("snapdragon-8-gen-1", 36),
    ("snapdragon-8-gen-2", 43),
    ("snapdragon-8-gen-3", 57),
    ("snapdragon-8-elite", 69),
    ("snapdragon-8-elite-gen-5", 87),
    ("qcs6490", 93),
    ("qcs8300", 82),
    ("qcs8550", 66),
    ("qcs9100", 77),
];

/// The chips for which QNN 2.51 rejects every floating-point node, and takes the same nodes quantised. The version of
/// Hexagon doesn't tell: 30 and 35 are both v68, and only 30 has fp16.
const QUANTIZED_ONLY: [&str; 5] = ["35", "37", "85", "86", "93"];

pub fn soc_model(target: &str) -> Option<u32> {
    SOC_MODELS.iter().find(|(name, _)| *name == target).map(|(_, soc_model)| *soc_model)
}

/// The limits of the HTP backend. `soc_model` is the provider option, which a run on a real NPU leaves unset.
pub fn limits(soc_model: Option<&String>) -> DeviceLimits {
    let mut limits = DeviceLimits::default();
    limits.max_rank = Some(5);
    limits.unsupported_types = vec![ElementType::F64, ElementType::U64];
    // The provider converts int64 to int32 by itself.
    limits.integer_bits = Some(32);
    limits.unsigned_activations = true;
    limits.quantized_only = soc_model.is_some_and(|soc_model| QUANTIZED_ONLY.contains(&&**soc_model));
    limits
}

#[test]
fn each_target_of_the_manifest_has_its_id_as_an_alias() {
    let targets = crate::manifest().targets;
    assert_eq!(targets.len(), SOC_MODELS.len());
    for target in targets {
        let id = soc_model(&target.name).unwrap().to_string();
        assert!(target.aliases.contains(&id), "{}", target.name);
        assert_eq!(target.emulator_options.unwrap()["soc_model"], id);
    }
}
