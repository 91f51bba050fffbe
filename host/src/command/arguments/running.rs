//! Where and how often a model runs, the limits on that, and how the run is marked.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use wmk_analysis::report::Report;
use wmk_plugin_api::DeviceKind;

use crate::command::parse_seconds;
use crate::run::Environment;
use crate::run::place::PlaceOptions;
use crate::run::providers::parse_device;
use crate::run::rounds::Counts;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Running")]
pub struct RunArguments {
    /// A provider to run on, such as cpu, qnn:npu or webgpu; may be repeated [default: the best one found]
    #[arg(long = "ep", value_name = "NAME[:DEVICE]")]
    providers: Vec<String>,
    /// The device for providers that name none: npu, gpu, cpu or emulator
    #[arg(long, value_parser = parse_device)]
    device: Option<DeviceKind>,
    /// The wheel or library of a plugin provider of ONNX Runtime, to run on
    #[arg(long = "ep-library", value_name = "PATH")]
    library: Option<PathBuf>,
    /// An option for the runtime of every provider, or of one; may be repeated
    #[arg(long = "ep-options", value_name = "[EP:]KEY=VALUE")]
    options: Vec<String>,
    #[command(flatten)]
    pub on: HostArguments,
    /// How many runs to measure [default: as many as fit in a few seconds]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    pub iterations: Option<u32>,
    /// How many runs to make first and leave out [default: 1 to 10]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(0..=10_000_000))]
    pub warmup: Option<u32>,
    /// Then run for this long, and report sustained speed, energy and the accelerator's use
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    pub duration: Option<Duration>,
}

impl RunArguments {
    pub fn places(&self) -> PlaceOptions {
        PlaceOptions {
            providers: self.providers.clone(),
            device: self.device,
            library: self.library.clone(),
            chips: None,
            hosts: self.on.hosts.clone(),
            options: self.options.clone(),
        }
    }

    pub fn counts(&self, rounds: Option<u32>) -> Counts {
        Counts { warmup: self.warmup, iterations: self.iterations, rounds }
    }
}

#[derive(Debug, clap::Args)]
pub struct HostArguments {
    /// Do it on this machine, through your ssh (or WMK_SSH); wmk copies itself there. May be repeated
    #[arg(long = "on", value_name = "[USER@]HOST")]
    pub hosts: Vec<String>,
}

impl HostArguments {
    /// Each host, or none for this machine.
    pub fn each(&self) -> Vec<Option<&str>> {
        if self.hosts.is_empty() { vec![None] } else { self.hosts.iter().map(|host| Some(&**host)).collect() }
    }
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Limits")]
pub struct LimitArguments {
    /// Stop a step that takes longer than this, such as a download, a compile or one run [default: 900]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    timeout: Option<Duration>,
    /// Download nothing: fail, and say what is missing
    #[arg(long)]
    offline: bool,
    /// Compile afresh and read every file again, and keep no answer in wmk's cache
    #[arg(long)]
    no_cache: bool,
}

impl LimitArguments {
    pub fn apply(&self, mut environment: Environment) -> Environment {
        environment.limits.timeout = self.timeout.unwrap_or(environment.limits.timeout);
        environment.limits.is_default_timeout = self.timeout.is_none();
        environment.limits.offline = self.offline;
        environment.cache.keeps_answers = !self.no_cache;
        environment
    }
}

#[derive(Debug, clap::Args)]
pub struct TagArguments {
    /// Keep this in the report and in each JSON Lines row, such as commit=1a2b3c; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_tag, help_heading = "Output")]
    tag: Vec<(String, String)>,
}

impl TagArguments {
    pub fn tags(&self) -> BTreeMap<String, String> {
        self.tag.iter().cloned().collect()
    }

    /// The report of a run that begins now.
    pub fn new_report(&self) -> Report {
        let created = SystemTime::UNIX_EPOCH.elapsed().ok().map(|since| since.as_secs());
        Report { created, run_id: Some(format!("{:032x}", fastrand::u128(..))), tags: self.tags(), ..Report::new() }
    }
}

fn parse_tag(text: &str) -> Result<(String, String), String> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.to_owned(), value.to_owned()))
        .ok_or_else(|| "give a key and a value, such as commit=1a2b3c".to_owned())
}
