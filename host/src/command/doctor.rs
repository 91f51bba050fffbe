//! `wmk doctor`: which plugins, runtimes and devices are here, and what gets those that aren't.

use std::io::{self, Write};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use wmk_analysis::error::{Error, Result};
use wmk_analysis::prose::harmless;
use wmk_analysis::render::text;
use wmk_analysis::report::write_json;
use wmk_analysis::units;

use super::arguments::HostArguments;
use super::parse_seconds;
use super::plugin::{Format, origin};
use crate::run::Environment;
use crate::run::survey::{Entry, RuntimeEntry, RuntimeState, Survey};
use crate::store::fetch::Limits;
use crate::system::console;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// First fetch the pinned runtimes of the installed plugins
    #[arg(long)]
    fetch: bool,
    /// Run a small model on each device found, and write an archive for a bug report. It sends nothing
    #[arg(long)]
    self_test: bool,
    /// Where --self-test writes its archive
    #[arg(short, long, value_name = "FILE.zip", default_value = "wmk-self-test.zip")]
    output: std::path::PathBuf,
    /// What goes to standard output
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    on: HostArguments,
    /// How long a plugin may look for its devices
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = parse_seconds)]
    timeout: Duration,
}

/// Succeeds whatever is missing, unless a fetch fails or a host can't be reached.
pub fn run(arguments: &Arguments, environment: impl Fn() -> Result<Environment>) -> Result<()> {
    if arguments.self_test && arguments.on.hosts.len() > 1 {
        return Err(Error::usage("--self-test writes one machine's archive; give --on once"));
    }
    super::each(&arguments.on.each(), |host| {
        let mut environment = environment()?;
        if let Some(host) = host {
            environment.machine = Box::new(environment.connect(host)?);
        }
        examine(arguments, environment)
    })
}

fn examine(arguments: &Arguments, mut environment: Environment) -> Result<()> {
    environment.limits = Limits { offline: !arguments.fetch, ..Limits::default() }.with_timeout(arguments.timeout);
    let mut failures = if arguments.fetch { fetch_runtimes(&environment) } else { Vec::new() };
    let mut survey = Survey::take(&environment);
    survey.ask(&environment);
    if arguments.self_test {
        failures.iter().for_each(|failure| console::warn(failure));
        // A first compile for an NPU takes far longer than looking for it.
        environment.limits.timeout = arguments.timeout.max(Limits::default().timeout);
        return super::self_test::run(&environment, &survey, &arguments.output, arguments.format);
    }
    match arguments.format {
        Format::Text => console::print(|out| write_text(&survey, out)),
        Format::Json => console::print_plain(|out| write_json(&survey, out)),
    }?;
    failures.dedup();
    if failures.is_empty() { Ok(()) } else { Err(Error::unavailable(failures.join("\n"))) }
}

/// Fetches each runtime that is missing or damaged, and returns what failed.
fn fetch_runtimes(Environment { machine, plugins, .. }: &Environment) -> Vec<String> {
    let can_be_had = plugins
        .usable
        .iter()
        .filter(|plugin| !plugin.manifest.runtimes.is_empty())
        .filter(|plugin| machine.missing_runtimes(&plugin.manifest).is_empty());
    let fetch = |plugin| {
        machine.discard_damaged(plugin);
        machine.fingerprint(plugin, Limits::default()).err().map(|error| error.to_string())
    };
    can_be_had.filter_map(fetch).collect()
}

#[derive(Clone, Copy)]
enum Mark {
    Here,
    Absent,
    Faulty,
}

fn write_text(survey: &Survey, out: &mut dyn Write) -> io::Result<()> {
    let bold = Style::new().bold();
    let host = survey.host.as_ref().map(|host| format!("{}: ", harmless(host))).unwrap_or_default();
    writeln!(out, "{host}wmk {} on {}, with its data in {}", survey.version, survey.platform, harmless(&survey.home))?;
    for entry in &survey.plugins {
        writeln!(out, "\n{bold}{}{bold:#} {} ({})", entry.name, entry.version, origin(entry.origin))?;
        lines(entry).iter().try_for_each(|(mark, text)| write_line(*mark, text, out))?;
    }
    for broken in &survey.broken {
        writeln!(out, "\n{bold}{}{bold:#} (unusable)", harmless(&broken.name))?;
        write_line(Mark::Faulty, &broken.reason, out)?;
        write_line(Mark::Absent, &format!("install it again, or delete {}", broken.path), out)?;
    }
    Ok(())
}

fn lines(entry: &Entry) -> Vec<(Mark, String)> {
    let mut lines: Vec<_> = entry.present_hardware().iter().map(|name| (Mark::Here, format!("found {name}"))).collect();
    if !entry.installed {
        lines.push((
            Mark::Absent,
            format!("{}: `{}`", entry.description, crate::store::plugins::install_command(&entry.name)),
        ));
        return lines;
    }
    match &entry.error {
        Some(error) => lines.push((Mark::Faulty, error.clone())),
        None => lines.push((Mark::Here, "reads captures: `wmk analyze PATH`".to_owned())),
    }
    lines.extend(entry.runtimes.iter().map(runtime_line));
    let provider = entry.provider.as_deref().unwrap_or(&entry.name);
    for device in entry.devices.iter().flatten() {
        let kind = device.kind.map(|kind| kind.to_string()).unwrap_or_default();
        let flag = if kind.is_empty() || kind == provider { provider.to_owned() } else { format!("{provider}:{kind}") };
        let name = device.name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
        lines.push((Mark::Here, format!("{kind}{name}: `--ep {flag}`")));
    }
    lines.extend(entry.missing_devices.iter().map(|(kind, reason)| (Mark::Absent, format!("{kind}: {reason}"))));
    for alike in entry.targets.chunk_by(|a, b| a.missing == b.missing) {
        let names = alike.iter().map(|target| &*target.name).collect::<Vec<_>>().join(", ");
        lines.push(match &alike[0].missing {
            None => (Mark::Here, format!("`wmk check --target NAME` compiles for {names}")),
            Some(why) => (Mark::Absent, format!("the compiler for {names}: {why}")),
        });
    }
    if entry.provider.is_some() && entry.devices.is_none() && entry.present_hardware().is_empty() {
        lines.extend(entry.hardware.iter().map(|family| (Mark::Absent, format!("found no {}", family.name))));
    }
    lines
}

fn runtime_line(runtime: &RuntimeEntry) -> (Mark, String) {
    let RuntimeEntry { name, version, license, state } = runtime;
    match state {
        RuntimeState::Given { variable, path } => (Mark::Here, format!("runtime {name}: {path}, from {variable}")),
        RuntimeState::Fetched { .. } => (Mark::Here, format!("runtime {name} {version}")),
        RuntimeState::Fetchable { size } => {
            let size = units::bytes(*size as f64);
            let how = "pip fetches it on first use, or now with `wmk doctor --fetch`";
            (Mark::Absent, format!("runtime {name} {version} ({size}; {license}): {how}"))
        }
        RuntimeState::Missing { reason } => (Mark::Absent, format!("runtime: {reason}")),
    }
}

fn write_line(mark: Mark, line: &str, out: &mut dyn Write) -> io::Result<()> {
    let (word, color) = match mark {
        Mark::Here => ("ok", AnsiColor::Green),
        Mark::Absent => ("missing", AnsiColor::Yellow),
        Mark::Faulty => ("error", AnsiColor::Red),
    };
    text::paragraph(out, (&format!("  {word}"), color.on_default()), 10, &line.replace('\n', " "), Style::new())
}
