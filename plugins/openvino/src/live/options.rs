//! The properties that a model is compiled with, and those that the report records.

use std::collections::BTreeMap;

use wmk_plugin_api::{Error, Result};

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

pub struct Options {
    /// Tells `GPU.1` from `GPU.0`.
    pub device_id: Option<String>,
    pub properties: BTreeMap<String, String>,
}

impl Options {
    pub fn new(user: &BTreeMap<String, String>, profile: bool) -> Result<Self> {
        let mut properties: BTreeMap<_, _> = [("PERFORMANCE_HINT", "LATENCY"), ("PERF_COUNT", "YES")]
            .into_iter()
            .chain(user.iter().map(|(key, value)| (key.as_str(), value.as_str())))
            .map(|(key, value)| (key.to_ascii_uppercase(), value.to_owned()))
            .collect();
        if !profile {
            properties.insert("PERF_COUNT".to_owned(), "NO".to_owned());
        } else if properties.get("NPU_PROFILING_TYPE").is_some_and(|kind| kind.eq_ignore_ascii_case("INFER")) {
            return Err(Error::invalid("NPU_PROFILING_TYPE=INFER times whole inferences, not layers; leave it out"));
        }
        Ok(Self { device_id: properties.remove("DEVICE_ID"), properties })
    }

    /// What is in effect: the compiled model's own answer where it has one, else the value that was set.
    pub fn effective(&self, ask: impl Fn(&str) -> Option<String>) -> BTreeMap<String, String> {
        let keys = RECORDED.iter().copied().chain(self.properties.keys().map(String::as_str));
        // The report describes two sessions that differ only in this one.
        let values = keys.filter(|&key| key != "PERF_COUNT").filter_map(|key| {
            let value = ask(key).filter(|value| !value.is_empty()).or_else(|| self.properties.get(key).cloned())?;
            let is_path = key.ends_with("_DIR") || key.ends_with("_PATH") || value.contains(['/', '\\']);
            Some((key.to_owned(), if is_path { "(a path)".to_owned() } else { value }))
        });
        values.collect()
    }
}

/// The precision under the name that other providers give it.
pub fn precision(effective: &BTreeMap<String, String>) -> Option<String> {
    match effective.get("INFERENCE_PRECISION_HINT")?.as_str() {
        "dynamic" | "undefined" => None,
        "f32" => Some("fp32".to_owned()),
        "f16" => Some("fp16".to_owned()),
        other => Some(other.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(user: &[(&str, &str)], profile: bool) -> Options {
        Options::new(&user.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect(), profile).unwrap()
    }

    #[test]
    fn the_latency_hint_yields_to_the_user() {
        assert_eq!(options(&[], true).properties["PERFORMANCE_HINT"], "LATENCY");
        assert_eq!(options(&[("performance_hint", "THROUGHPUT")], true).properties["PERFORMANCE_HINT"], "THROUGHPUT");
    }

    #[test]
    fn the_latency_session_never_counts() {
        assert_eq!(options(&[("PERF_COUNT", "YES")], false).properties["PERF_COUNT"], "NO");
    }

    #[test]
    fn recorded_options_are_the_runtimes_and_hold_no_path() {
        let ask = |key: &str| (key == "INFERENCE_PRECISION_HINT").then(|| "f16".to_owned());
        let effective = options(&[("CACHE_DIR", "/cache"), ("INFERENCE_PRECISION_HINT", "f32")], true).effective(ask);
        assert_eq!(effective["CACHE_DIR"], "(a path)");
        assert_eq!(precision(&effective).as_deref(), Some("fp16"));
    }
}
