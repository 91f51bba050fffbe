//! `wmk conformance`: checks that a plugin keeps the contract.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use wmk_analysis::error::{Error, Result};
use wmk_analysis::prose::harmless;
use wmk_analysis::report::write_json;
use wmk_conformance::{Report, Status};
use wmk_plugin_api::MANIFEST_FILE;

use super::parse_seconds;
use crate::machine::{Examination, Local, Machine, Remote};
use crate::run::Environment;
use crate::store::cache::Cache;
use crate::store::fetch::Limits;
use crate::store::home::Home;
use crate::store::plugins::{Plugin, project};
use crate::system::{console, staged};

const EXAMPLES: &str = "\
Examples:
  wmk conformance qnn --live
  wmk conformance . --capture captures/run1 --junit conformance.xml";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// An installed plugin's name, a library file, or a folder with a plugin.json
    plugin: PathBuf,
    /// Also check the plugin on this file or folder; may be repeated
    #[arg(long, value_name = "PATH")]
    capture: Vec<PathBuf>,
    /// Also load the vendor's runtime: compile a small model, and run it on each device that the plugin finds
    #[arg(long)]
    live: bool,
    /// With --live, also inspect this model in the vendor's own format; may be repeated
    #[arg(long, value_name = "FILE", requires = "live")]
    model: Vec<PathBuf>,
    /// What goes to standard output
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Also write JUnit XML to this file
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// How long one call may take; a live run gets five times as long
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = parse_seconds)]
    timeout: Duration,
    /// Check it on this machine, through your ssh. A library that you name must be built for that machine
    #[arg(long, value_name = "[USER@]HOST")]
    on: Option<String>,
    /// Fetch no runtime; live checks that lack one are skipped
    #[arg(long)]
    offline: bool,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Junit,
}

/// `environment` is only made for a name, so that checking one library never runs another.
pub fn run(arguments: &Arguments, environment: impl FnOnce() -> Result<Environment>) -> Result<()> {
    for path in arguments.capture.iter().chain(&arguments.model) {
        path.metadata().map_err(|error| Error::unreadable(path, error))?;
    }
    arguments.junit.as_deref().map(staged::check_writable).transpose()?;
    let Subject { library, manifest, plugin } = locate(&arguments.plugin, environment)?;
    let limits = Limits { offline: arguments.offline, ..Limits::default() };
    let examination = Examination {
        library,
        manifest: Some(manifest).filter(|manifest| manifest.is_file()),
        captures: arguments.capture.clone(),
        models: arguments.model.clone(),
        live: arguments.live,
        timeout: arguments.timeout,
        limits,
    };
    let home = Home::locate()?;
    let machine: Box<dyn Machine> = match &arguments.on {
        Some(host) => Box::new(Remote::over_ssh(host, &home, &Cache::new(&home), limits)?),
        None => Box::new(Local::new(&home)),
    };
    let report = machine.examine(plugin.as_ref(), examination)?;
    if let Some(path) = &arguments.junit {
        staged::write(path, |out| out.write_all(report.to_junit().as_bytes()))?;
    }
    match arguments.format {
        Format::Text => console::print(|out| write_text(&report, out)),
        Format::Json => console::print_plain(|out| write_json(&report, out)),
        Format::Junit => console::print_plain(|out| out.write_all(report.to_junit().as_bytes())),
    }?;
    let failed = report.checks.iter().filter(|check| check.status == Status::Failed).map(|check| &*check.id);
    match report.passed {
        true => Ok(()),
        false => Err(Error::gate(format!("{} fails {}", report.plugin, failed.collect::<Vec<_>>().join(", ")))),
    }
}

struct Subject {
    library: PathBuf,
    manifest: PathBuf,
    /// Set if the user gave its name, which also finds its build for another machine.
    plugin: Option<Plugin>,
}

fn locate(plugin: &Path, environment: impl FnOnce() -> Result<Environment>) -> Result<Subject> {
    let Some(name) = project::as_name(plugin) else { return at(plugin) };
    let plugins = environment()?.plugins;
    // What keeps a plugin from loading is for the checks to say.
    let broken = plugins.broken.iter().find(|broken| broken.name == name);
    match (plugins.require(name), broken) {
        (Ok(plugin), _) => Ok(Subject { plugin: Some(plugin.clone()), ..at(&plugin.library)? }),
        (_, Some(broken)) => at(&broken.path),
        (_, None) if plugin.join(MANIFEST_FILE).is_file() => at(plugin),
        (Err(error), None) => Err(error),
    }
}

fn at(path: &Path) -> Result<Subject> {
    let path = dunce::canonicalize(path).map_err(|error| Error::unreadable(path, error))?;
    let (library, manifest) = match path.is_dir() {
        true => (project::library(&path)?, path.join(MANIFEST_FILE)),
        false => (path.clone(), path.with_file_name(MANIFEST_FILE)),
    };
    Ok(Subject { library, manifest, plugin: None })
}

fn write_text(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let bold = Style::new().bold();
    let title = format!("{} {}", report.plugin, report.version.as_deref().unwrap_or_default());
    writeln!(out, "{bold}Conformance of {}{bold:#}", harmless(title.trim_end()))?;
    let width = report.checks.iter().map(|check| check.id.len()).max().unwrap_or(0);
    for check in &report.checks {
        let detail: Vec<_> = check.detail.iter().flat_map(|detail| detail.lines()).map(harmless).collect();
        let (word, color, lines) = match check.status {
            Status::Passed => ("pass", AnsiColor::Green, vec![check.rule.as_str().into()]),
            Status::Failed => ("FAIL", AnsiColor::Red, [vec![check.rule.as_str().into()], detail].concat()),
            Status::Skipped => ("skip", AnsiColor::Yellow, detail),
        };
        let (style, text) = (color.on_default(), lines.join(&format!("\n{:1$}", "", width + 8)));
        writeln!(out, "{style}{word}{style:#}  {:width$}  {text}", check.id)?;
    }
    let [passed, failed, skipped] = [Status::Passed, Status::Failed, Status::Skipped].map(|end| report.count(end));
    writeln!(out, "\n{bold}{passed} passed, {failed} failed, {skipped} skipped{bold:#}")
}
