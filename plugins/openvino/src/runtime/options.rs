//! The properties that a model is compiled with, and those that the report records.

use std::collections::BTreeMap;

use wmk_plugin_api::{Error, Finding, Result};

use super::ModelFile;
use super::objects::Core;
use crate::{codes, precision};

const PERF_COUNT: &str = "PERF_COUNT";
const QDQ_OPTIMIZATION: &str = "NPU_QDQ_OPTIMIZATION";

/// Recorded whether or not they were set, wherever the device has them.
const RECORDED: &[&str] = &[
    "DYNAMIC_QUANTIZATION_GROUP_SIZE",
    "ENABLE_CPU_PINNING",
    "ENABLE_HYPER_THREADING",
    "EXECUTION_DEVICES",
    "EXECUTION_MODE_HINT",
    "INFERENCE_NUM_THREADS",
    "INFERENCE_PRECISION_HINT",
    "NPU_COMPILER_TYPE",
    "NPU_TILES",
    "NPU_TURBO",
    "NUM_STREAMS",
    "SCHEDULING_CORE_TYPE",
];

/// Recorded in place of a value that could hold a user's name.
const A_PATH: &str = "(a path)";

pub struct Options {
    /// Tells `GPU.1` from `GPU.0`.
    pub device_id: Option<String>,
    pub properties: BTreeMap<String, String>,
    /// The properties that the user set.
    asked: BTreeMap<String, String>,
}

impl Options {
    /// For a session that times no layer.
    pub fn new(user: &BTreeMap<String, String>) -> Self {
        let mut asked: BTreeMap<_, _> =
            user.iter().map(|(key, value)| (key.to_ascii_uppercase(), value.clone())).collect();
        let device_id = asked.remove("DEVICE_ID");
        // The `cpu` provider's name for it, so that one sweep can vary it on both.
        if let Some(threads) = asked.remove("THREADS") {
            asked.entry("INFERENCE_NUM_THREADS".to_owned()).or_insert(threads);
        }
        let mut properties = BTreeMap::from([("PERFORMANCE_HINT".to_owned(), "LATENCY".to_owned())]);
        properties.extend(asked.clone());
        properties.insert(PERF_COUNT.to_owned(), "NO".to_owned());
        Self { device_id, properties, asked }
    }

    pub fn profiled(user: &BTreeMap<String, String>) -> Result<Self> {
        let mut options = Self::new(user);
        if options.asked.get("NPU_PROFILING_TYPE").is_some_and(|kind| kind.eq_ignore_ascii_case("INFER")) {
            return Err(Error::invalid("NPU_PROFILING_TYPE=INFER times whole inferences, not layers\nLeave it out."));
        }
        let counts = options.asked.get(PERF_COUNT).map_or("YES", String::as_str);
        options.properties.insert(PERF_COUNT.to_owned(), counts.to_owned());
        Ok(options)
    }

    /// Sets every property. The device's plugin must be loaded, or it checks none of them until it compiles.
    pub fn apply(&self, core: &Core, device: &str) -> Result<()> {
        self.properties.iter().try_for_each(|(key, value)| set(core, device, key, value))
    }

    /// Whether the user asked for several inferences side by side.
    pub fn wants_throughput(&self) -> bool {
        let hint = self.properties.get("PERFORMANCE_HINT");
        hint.is_some_and(|hint| hint.to_ascii_uppercase().ends_with("THROUGHPUT"))
            || self.asked.contains_key("NUM_STREAMS")
    }

    /// A finding for each of the user's options that OpenVINO accepted, and then replaced with another value.
    pub fn overridden(&self, effective: &BTreeMap<String, String>) -> Vec<Finding> {
        let finding = |(key, asked): (&String, &String)| {
            let used = effective.get(key).filter(|used| *used != A_PATH && !grants(asked, used))?;
            Some(Finding::warning(
                codes::UNKNOWN_OPTION,
                format!("OpenVINO accepted {key}={asked}, and then used {used}"),
                "This device or model doesn't support that value. Leave the option out, or give another.",
            ))
        };
        self.asked.iter().filter_map(finding).collect()
    }

    /// For the NPU: a finding for a QDQ model, unless the user has chosen for or against the passes for that form.
    pub fn unused_qdq_optimization(&self, file: &ModelFile) -> Option<Finding> {
        let is_chosen = self.asked.keys().any(|key| key.starts_with(QDQ_OPTIMIZATION));
        (!is_chosen && file.has_operator(&["QuantizeLinear"])).then(|| {
            Finding::info(
                codes::QDQ_OPTIMIZATION_OFF,
                "the model is in QDQ form, for which Intel's NPU compiler has further passes that are off by default",
                format!("Try `--ep-options openvino:{QDQ_OPTIMIZATION}=YES`. It may do nothing, or cost accuracy."),
            )
        })
    }

    /// What is in effect: the compiled model's own answer where it has one, else the value that was set.
    pub fn effective(&self, ask: impl Fn(&str) -> Option<String>) -> BTreeMap<String, String> {
        let keys = RECORDED.iter().copied().chain(self.properties.keys().map(String::as_str));
        // The report describes two sessions that differ only in this one.
        let values = keys.filter(|&key| key != "PERF_COUNT").filter_map(|key| {
            let value = ask(key).filter(|value| !value.is_empty()).or_else(|| self.properties.get(key).cloned())?;
            let is_path = key.ends_with("_DIR") || key.ends_with("_PATH") || value.contains(['/', '\\']);
            Some((key.to_owned(), if is_path { A_PATH.to_owned() } else { value }))
        });
        values.collect()
    }
}

pub fn set(core: &Core, device: &str, key: &str, value: &str) -> Result<()> {
    core.set_property(device, key, value).map_err(|cause| {
        Error::invalid(format!(
            "OpenVINO's {device} refuses the option {key}={value}: {cause}\nOptions are the device's OpenVINO \
             properties, such as PERFORMANCE_HINT=THROUGHPUT."
        ))
    })
}

/// Whether `used` is the value that was asked for, in any spelling, or the choice was left to OpenVINO.
fn grants(asked: &str, used: &str) -> bool {
    let spelling = |value: &str| match value.trim().to_ascii_lowercase().as_str() {
        "yes" | "true" | "on" => "1".to_owned(),
        "no" | "false" | "off" => "0".to_owned(),
        other => match other.parse::<f32>() {
            Ok(number) => number.to_string(),
            Err(_) => precision::of(other).unwrap_or(other).to_owned(),
        },
    };
    let leaves_choice = ["", "auto", "numa", "default", "dynamic", "undefined", "0", "-1", "-2"];
    leaves_choice.iter().any(|word| asked.eq_ignore_ascii_case(word)) || spelling(asked) == spelling(used)
}

/// The precision that the compiled model runs floating-point layers at, if it has chosen one for all of them.
pub fn precision(effective: &BTreeMap<String, String>) -> Option<String> {
    precision::of(effective.get("INFERENCE_PRECISION_HINT")?).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(user: &[(&str, &str)]) -> Options {
        Options::new(&user.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect())
    }

    #[test]
    fn the_latency_hint_yields_to_the_user() {
        assert_eq!(options(&[]).properties["PERFORMANCE_HINT"], "LATENCY");
        assert_eq!(options(&[("performance_hint", "THROUGHPUT")]).properties["PERFORMANCE_HINT"], "THROUGHPUT");
    }

    #[test]
    fn a_value_that_the_runtime_replaced_is_a_finding_and_another_spelling_is_not() {
        for (asked, used, findings) in [
            ("f16", "bf16", 1),
            ("64", "2", 1),
            ("NO", "YES", 1),
            ("FP32", "f32", 0),
            ("true", "YES", 0),
            ("AUTO", "2", 0),
            ("0.5", "0.500000", 0),
        ] {
            let options = options(&[("KEY", asked)]);
            let effective = options.effective(|key| (key == "KEY").then(|| used.to_owned()));
            assert_eq!(options.overridden(&effective).len(), findings, "{asked} and {used}");
        }
    }

    #[test]
    fn the_qdq_passes_are_mentioned_for_a_qdq_model_until_the_user_chooses() {
        let folder = tempfile::tempdir().unwrap();
        let file = |op_type: &str| {
            let mut net = wmk_onnx::Builder::new("net");
            net.node(op_type, "only", &["x"]);
            let path = folder.path().join(format!("{op_type}.onnx"));
            net.save(&path).unwrap();
            ModelFile::new(&path)
        };
        let finding = options(&[]).unused_qdq_optimization(&file("QuantizeLinear")).unwrap();
        assert!(finding.advice.contains("NPU_QDQ_OPTIMIZATION=YES"), "{finding:?}");
        assert!(options(&[]).unused_qdq_optimization(&file("Relu")).is_none());
        let declined = options(&[("npu_qdq_optimization", "NO")]);
        assert!(declined.unused_qdq_optimization(&file("QuantizeLinear")).is_none());
    }

    #[test]
    fn the_latency_session_never_counts() {
        assert_eq!(options(&[("PERF_COUNT", "YES")]).properties["PERF_COUNT"], "NO");
    }

    #[test]
    fn recorded_options_are_the_runtimes_and_hold_no_path() {
        let ask = |key: &str| (key == "INFERENCE_PRECISION_HINT").then(|| "f16".to_owned());
        let effective = options(&[("CACHE_DIR", "/cache"), ("INFERENCE_PRECISION_HINT", "f32")]).effective(ask);
        assert_eq!(effective["CACHE_DIR"], "(a path)");
        assert_eq!(precision(&effective).as_deref(), Some("fp16"));
    }
}
