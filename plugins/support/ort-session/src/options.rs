//! Sorts the user's `--ep-options` into session options, configuration entries and the provider's own.

use std::collections::BTreeMap;
use std::path::Path;

use ort::session::builder::{GraphOptimizationLevel, SessionBuilder};
use wmk_plugin_api::{Error, Finding, Result};

use crate::known_options::{self, Ignored, SESSION_CONFIG};
use crate::{Setup, bindings};

const CONFIG_PREFIXES: [&str; 4] = ["session.", "optimization.", "ep.", "mlas."];
const SESSION_KEYS: [&str; 7] =
    ["threads", "inter_threads", "optimization", "execution_mode", "memory_pattern", "memory_arena", "spinning"];
const MAX_THREADS: usize = 1024;

const LEVELS: &[(&str, GraphOptimizationLevel)] = &[
    ("none", GraphOptimizationLevel::Disable),
    ("basic", GraphOptimizationLevel::Level1),
    ("extended", GraphOptimizationLevel::Level2),
    ("all", GraphOptimizationLevel::All),
];
/// The same levels as ONNX Runtime's API and `genai_config.json` spell them.
const API_LEVELS: &[(&str, GraphOptimizationLevel)] = &[
    ("ORT_DISABLE_ALL", GraphOptimizationLevel::Disable),
    ("ORT_ENABLE_BASIC", GraphOptimizationLevel::Level1),
    ("ORT_ENABLE_EXTENDED", GraphOptimizationLevel::Level2),
    ("ORT_ENABLE_ALL", GraphOptimizationLevel::All),
];
const MODES: &[(&str, bool)] = &[("sequential", false), ("parallel", true)];
const SWITCH: &[(&str, bool)] =
    &[("on", true), ("off", false), ("true", true), ("false", false), ("1", true), ("0", false)];
const SPINNING: &str = "session.intra_op.allow_spinning";

/// Everything that a session is built with.
#[derive(Debug)]
pub(crate) struct Options {
    pub setup: Setup,
    /// Zero leaves the choice to the runtime, which takes one thread for each physical core.
    threads: usize,
    inter_threads: usize,
    level: GraphOptimizationLevel,
    parallel: bool,
    memory_pattern: bool,
    memory_arena: bool,
    /// One for each of the user's options that has no effect.
    pub findings: Vec<Finding>,
    unknown_keys: Vec<String>,
}

impl Options {
    /// `is_in_library` says whether the loaded libraries name a key that no list here has.
    pub fn new(
        setup: Setup,
        user: &BTreeMap<String, String>,
        unoptimized: bool,
        is_in_library: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let mut options = Self {
            setup,
            threads: 0,
            inter_threads: 0,
            level: GraphOptimizationLevel::All,
            parallel: false,
            memory_pattern: true,
            memory_arena: true,
            findings: Vec::new(),
            unknown_keys: Vec::new(),
        };
        for (key, value) in user {
            options.set(key, value, &is_in_library)?;
        }
        if unoptimized {
            options.level = GraphOptimizationLevel::Disable;
            // Packed weights are missing from the profile's input shapes.
            options.setup.config.insert("session.disable_prepacking".to_owned(), "1".to_owned());
            // Such a run is never timed, and a compiler may be at work beside it.
            options.setup.config.insert(SPINNING.to_owned(), "0".to_owned());
        }
        Ok(options)
    }

    fn set(&mut self, key: &str, value: &str, is_in_library: impl Fn(&str) -> bool) -> Result<()> {
        match key {
            "threads" | "intra_op_num_threads" => self.threads = thread_count(key, value)?,
            "inter_threads" | "inter_op_num_threads" => self.inter_threads = thread_count(key, value)?,
            "optimization" | "graph_optimization_level" => {
                self.level = choice(key, value, API_LEVELS).or_else(|_| choice(key, value, LEVELS))?
            }
            "execution_mode" => self.parallel = choice(key, value, MODES)?,
            "memory_pattern" | "enable_mem_pattern" => self.memory_pattern = choice(key, value, SWITCH)?,
            "memory_arena" | "enable_cpu_mem_arena" => self.memory_arena = choice(key, value, SWITCH)?,
            "spinning" => {
                self.setup.config.insert(SPINNING.to_owned(), u8::from(choice(key, value, SWITCH)?).to_string());
            }
            _ if self.setup.is_cpu() && !is_config_entry(key) => return Err(no_cpu_option(key, value)),
            _ => self.set_entry(key, value, is_in_library),
        }
        Ok(())
    }

    /// Sets a configuration entry or an option of the provider.
    fn set_entry(&mut self, key: &str, value: &str, is_in_library: impl Fn(&str) -> bool) {
        // `ep.qnnexecutionprovider.KEY` is how the runtime itself spells a provider's option.
        let prefix = format!("ep.{}.", self.setup.provider.to_ascii_lowercase());
        let key = key.strip_prefix(&prefix).unwrap_or(key);
        let (known, entries) = match is_config_entry(key) {
            true => (Some(SESSION_CONFIG), &mut self.setup.config),
            false => (self.setup.known_options, &mut self.setup.provider_options),
        };
        match known.and_then(|known| known.check((key, value), &SESSION_KEYS, is_in_library)) {
            Some(Ignored::Value(finding)) => return self.findings.push(finding),
            Some(Ignored::Key(finding)) => {
                self.findings.push(finding);
                self.unknown_keys.push(key.to_owned());
            }
            None => {}
        }
        entries.insert(key.to_owned(), value.to_owned());
    }

    /// Applies all but the provider and its options.
    pub fn apply(&self, builder: SessionBuilder) -> ort::Result<SessionBuilder> {
        let mut builder = builder
            .with_intra_threads(self.threads)?
            .with_inter_threads(self.inter_threads)?
            .with_optimization_level(self.level)?
            .with_parallel_execution(self.parallel)?
            .with_memory_pattern(self.memory_pattern)?;
        if !self.memory_arena {
            bindings::disable_memory_arena(&mut builder)?;
        }
        for (key, value) in &self.setup.config {
            builder = builder.with_config_entry(key, value)?;
        }
        Ok(builder)
    }

    /// What the report records. A path is cut down to its last part.
    pub fn effective(&self) -> BTreeMap<String, String> {
        let threads = |count: usize| if count == 0 { "auto".to_owned() } else { count.to_string() };
        let spinning = self.setup.config.get(SPINNING).is_none_or(|value| value != "0");
        let mut effective = vec![
            ("threads", threads(self.threads)),
            ("optimization", name_of(self.level, LEVELS)),
            ("execution_mode", name_of(self.parallel, MODES)),
            ("memory_pattern", name_of(self.memory_pattern, SWITCH)),
            ("spinning", name_of(spinning, SWITCH)),
        ];
        effective.extend(self.parallel.then(|| ("inter_threads", threads(self.inter_threads))));
        effective.extend((!self.memory_arena).then(|| ("memory_arena", name_of(false, SWITCH))));
        let entries = self.setup.config.iter().chain(&self.setup.provider_options);
        let entries = entries.filter(|(key, _)| *key != SPINNING && !self.unknown_keys.contains(key));
        effective.extend(entries.map(|(key, value)| {
            let file = Some(Path::new(value)).filter(|path| path.has_root()).and_then(Path::file_name);
            (&**key, file.map_or_else(|| value.clone(), |file| file.to_string_lossy().into_owned()))
        }));
        effective.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
    }
}

fn is_config_entry(key: &str) -> bool {
    CONFIG_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
}

fn no_cpu_option(key: &str, value: &str) -> Error {
    let known = SESSION_KEYS.into_iter().chain(SESSION_CONFIG.keys.iter().map(|(key, _)| *key));
    let guess = known_options::nearest(key, known).map(|key| format!("Did you mean `{key}`? ")).unwrap_or_default();
    Error::invalid(format!(
        "the CPU provider has no option `{key}`\n{guess}It takes {}, and configuration entries such as \
         `session.disable_prepacking`. For another provider's option, write `EP:{key}={value}`.",
        SESSION_KEYS.join(", ")
    ))
}

fn thread_count(key: &str, value: &str) -> Result<usize> {
    let count = if value.eq_ignore_ascii_case("auto") { Some(0) } else { value.parse().ok() };
    count.filter(|&count| count <= MAX_THREADS).ok_or_else(|| {
        Error::invalid(format!("option `{key}` can't be `{value}`\nGive `auto` or a number from 1 to {MAX_THREADS}."))
    })
}

fn choice<T: Copy>(key: &str, value: &str, choices: &[(&str, T)]) -> Result<T> {
    choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(value)).map(|(_, chosen)| *chosen).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        Error::invalid(format!("option `{key}` can't be `{value}`\nGive one of {}.", names.join(", ")))
    })
}

fn name_of<T: PartialEq>(chosen: T, choices: &[(&str, T)]) -> String {
    choices.iter().find(|(_, value)| *value == chosen).map_or("", |(name, _)| name).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(setup: Setup, user: &[(&str, &str)]) -> Result<Options> {
        let user = user.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
        let unoptimized = false;
        Options::new(setup, &user, unoptimized, |key| key == "newer_option")
    }

    #[test]
    fn the_users_options_override_a_plugins_defaults() {
        let setup = Setup::built_in("AcmeExecutionProvider").option("mode", "burst").option("library", "/opt/acme.so");
        let user = [("mode", "saver"), ("threads", "3"), ("Optimization", "x"), ("session.disable_prepacking", "1")];
        let options = options(setup, &user).unwrap();
        assert_eq!(options.setup.provider_options.keys().collect::<Vec<_>>(), ["Optimization", "library", "mode"]);
        assert_eq!(options.setup.config["session.disable_prepacking"], "1");

        let effective = options.effective();
        assert_eq!([&effective["mode"], &effective["threads"], &effective["library"]], ["saver", "3", "acme.so"]);
    }

    #[test]
    fn an_option_that_would_be_ignored_is_reported_and_not_recorded() {
        use crate::{KnownOptions, Values};
        let keys = &[("performance_mode", Values::Any), ("level", Values::Range(0, 3))];
        let known = KnownOptions { owner: "Acme", keys, is_partial: false };
        let setup = || Setup::built_in("AcmeExecutionProvider").knowing(known).option("level", "1");
        for (key, value, advice) in [
            ("performance_mod", "burst", "Did you mean `performance_mode`?"),
            ("thread", "2", "Did you mean `threads`?"),
            ("colour", "red", "its spelling"),
            ("level", "7", "from 0 to 3"),
            ("session.set_denormals_as_zero", "1", "`session.set_denormal_as_zero`"),
            ("session.set_denormal_as_zero", "true", "one of 0, 1"),
        ] {
            let given = options(setup(), &[(key, value)]).unwrap();
            assert!(
                matches!(&given.findings[..], [finding] if finding.advice.contains(advice)),
                "{:?}",
                given.findings
            );
            assert_eq!(given.effective(), options(setup(), &[]).unwrap().effective(), "{key}");
        }
        let newer = options(setup(), &[("newer_option", "1")]).unwrap();
        assert!(newer.findings.is_empty() && newer.effective().contains_key("newer_option"));
    }

    #[test]
    fn a_bad_value_is_refused_with_the_good_ones() {
        for (key, value, hint) in [
            ("threads", "-1", "1 to 1024"),
            ("threads", "100000", "1 to 1024"),
            ("optimization", "max", "none, basic, extended, all"),
            ("spinning", "maybe", "on, off"),
            ("thread", "2", "threads, inter_threads"),
        ] {
            let error = options(Setup::cpu(), &[(key, value)]).unwrap_err();
            assert_eq!(error.kind, wmk_plugin_api::ErrorKind::Invalid);
            assert!(error.message.contains(key) && error.message.contains(hint), "{error}");
        }
    }
}
