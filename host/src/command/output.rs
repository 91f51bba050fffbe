//! The options that `perf` and `analyze` share: what to show, and in which form.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use wmk_plugin_api::Severity;

use crate::error::{Error, Result};
use crate::import::Importer;
use crate::render::{self, Format};
use crate::report::{Grouping, Report, Settings};
use crate::{console, staged};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// How many rows to show [default: 10]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    top: Option<u32>,
    /// What a row is
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    by: Grouping,
    /// Show only the rows whose name or type matches, such as '*attention*'
    #[arg(long, value_name = "GLOB")]
    filter: Option<String>,
    /// Rank by time_ns, cycles or one of the vendor's metrics
    #[arg(long, value_name = "MEASURE")]
    rank_by: Option<String>,
    /// Add a column for one of the vendor's metrics; may be repeated
    #[arg(long, value_name = "METRIC")]
    show: Vec<String>,
    /// With --by module, make one row of repeated layers
    #[arg(long)]
    fold: bool,
    /// With --by module, how many levels of the hierarchy make a row
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    depth: Option<u32>,
    /// Print the whole picture: health, devices, queues, dispatches, memory and every finding
    #[arg(long)]
    explain: bool,
    /// Print one event whole, in place of the report; --explain and the page show ids
    #[arg(long, value_name = "ID")]
    pub event: Option<u64>,
    /// Change a verdict's threshold: free (20), computing (85) or communication (10); may be repeated
    #[arg(long, value_name = "SHARE=PERCENT", value_parser = parse_threshold)]
    threshold: Vec<(String, f64)>,
    /// What goes to standard output
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub format: Format,
    /// Write the report here [default for perf: artifacts/profiling_report.json]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Write the report as one web page here [default for perf --profile: beside the report]
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Write every event here, for Perfetto or chrome://tracing
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
}

fn parse_threshold(text: &str) -> Result<(String, f64), String> {
    let (share, percent) = text.split_once('=').unwrap_or((text, ""));
    let percent = percent.trim_end_matches('%').parse().ok().filter(|percent| (0.0..=100.0).contains(percent));
    match (share, percent) {
        ("free" | "computing" | "communication", Some(percent)) => Ok((share.to_owned(), percent)),
        _ => Err("give free, computing or communication and a percentage from 0 to 100, such as free=30".to_owned()),
    }
}

impl Output {
    /// A saved report keeps its thresholds, which are part of its verdicts; the view is always the one asked for.
    pub fn settings(&self, saved: &Settings) -> Settings {
        let mut thresholds = saved.thresholds;
        for (share, percent) in &self.threshold {
            *match &**share {
                "free" => &mut thresholds.free,
                "computing" => &mut thresholds.computing,
                _ => &mut thresholds.communication,
            } = *percent;
        }
        Settings {
            top: self.top.map_or(Settings::default().top, |top| top as usize),
            by: self.by,
            filter: self.filter.clone(),
            rank_by: self.rank_by.clone(),
            fold: self.fold,
            depth: self.depth.map(|depth| depth as usize),
            thresholds,
        }
    }

    /// As [`check_outputs`], for the report, the page and the trace.
    pub fn check_paths(&self, inputs: impl IntoIterator<Item = PathBuf>) -> Result<()> {
        check_outputs(self.output.as_deref(), [&self.html, &self.trace], inputs)
    }

    /// Prints the report, or the event asked for.
    pub fn print(&self, report: &Report, importer: &Importer) -> Result<()> {
        let _span = tracing::info_span!("print").entered();
        if let Some(id) = self.event {
            if importer.events.is_empty() {
                return Err(Error::usage(format!(
                    "there is no event {id}; `--by track` shows how many there are, and `--explain` names some"
                )));
            }
            let is_emulated =
                |label: &String| report.profiles.iter().any(|it| it.label == *label && it.device.emulated);
            let events = importer.events.iter().map(|(profile, detail)| render::Event {
                profile,
                emulated: is_emulated(profile),
                detail,
            });
            let events: Vec<_> = events.collect();
            return print_as(self.format, |out| render::write_events(&events, self.format, out));
        }
        let declared = || report.profiles.iter().flat_map(|profile| &profile.metrics).map(|metric| &*metric.name);
        if let Some(unknown) = self.show.iter().find(|name| !declared().any(|known| known == *name)) {
            let known =
                declared().collect::<std::collections::BTreeSet<_>>().into_iter().collect::<Vec<_>>().join(", ");
            let known =
                if known.is_empty() { "this capture has none".to_owned() } else { format!("there are: {known}") };
            return Err(Error::usage(format!("--show {unknown} names no metric; {known}")));
        }
        if self.format == Format::Csv {
            warn_of_findings(report);
        }
        let view = render::View { explain: self.explain, metrics: &self.show, all_rows: self.top.is_none() };
        print_as(self.format, |out| render::write(report, self.format, &view, out))
    }

    /// Writes the page and the trace, and returns their paths.
    pub fn write_extras<'a>(
        &'a self,
        html: Option<&'a Path>,
        report: &Report,
        importer: &Importer,
    ) -> Result<Vec<(&'static str, &'a Path)>> {
        let _span = tracing::info_span!("write page and trace").entered();
        let mut written = Vec::new();
        if let Some(path) = html {
            staged::write(path, |out| render::html::write_report(report, out))?;
            written.push(("Page", path));
        }
        if let Some(path) = &self.trace {
            importer.write_trace(path)?;
            written.push(("Trace", path));
        }
        Ok(written)
    }

    pub fn announce(&self, written: &[(&str, &Path)]) -> Result<()> {
        announce(written, self.format == Format::Text)
    }
}

/// Finds out early that each file can be written, and would replace no input and no other output. Only `report` may
/// replace a report. Ask again once the files behind a folder or a model are known.
pub fn check_outputs(
    report: Option<&Path>,
    others: [&Option<PathBuf>; 2],
    inputs: impl IntoIterator<Item = PathBuf>,
) -> Result<()> {
    let resolved = |path: &Path| dunce::canonicalize(path).or_else(|_| std::path::absolute(path)).ok();
    let others = others.into_iter().flatten().map(|path| (path.as_path(), false));
    let outputs = report.map(|path| (path, true)).into_iter().chain(others).filter(|it| !staged::is_special(it.0));
    let outputs: Vec<_> = outputs.collect();
    let mut taken: Vec<_> = inputs.into_iter().take_while(|_| !outputs.is_empty()).map(|it| resolved(&it)).collect();
    for (path, is_report) in outputs {
        let is_taken = if Report::is_at(path) { !is_report } else { taken.contains(&resolved(path)) };
        if is_taken {
            let cause = "that would replace an input, a report or another output; choose another name";
            return Err(Error::unwritable(path, cause));
        }
        staged::check_writable(path)?;
        taken.push(resolved(path));
    }
    Ok(())
}

/// Says where files went: with the text, or on standard error where standard output is for a program.
pub fn announce(written: &[(&str, &Path)], is_text: bool) -> Result<()> {
    let lines: Vec<_> = written.iter().map(|(what, path)| format!("{what:<7} {}", path.display())).collect();
    match is_text {
        _ if lines.is_empty() => {}
        true => console::print(|out| writeln!(out, "\n{}", lines.join("\n")))?,
        false => console::note(&lines.join("\n")),
    }
    Ok(())
}

/// A table has no place for findings, and some say that its figures are incomplete.
fn warn_of_findings(report: &Report) {
    let mut said = std::collections::BTreeSet::new();
    for finding in report.profiles.iter().flat_map(|profile| &profile.findings).chain(&report.overall.findings) {
        if finding.severity != Severity::Info && said.insert(&finding.code) {
            console::warn(&format!("{}: {}", finding.code, finding.message));
        }
    }
}

/// Only text has colours.
pub fn print_as(format: Format, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    if format == Format::Text { console::print(content) } else { console::print_plain(content) }
}

/// The error to end with when part of the work failed. The gravest failure gives the status.
pub fn failure_of(failures: &[crate::report::Failure]) -> Option<Error> {
    let status = failures.iter().map(|failure| failure.status).max()?;
    let lines: Vec<_> = failures
        .iter()
        .map(|failure| match failure.message.contains(&failure.subject) {
            true => failure.message.clone(),
            false => format!("{}: {}", failure.subject, failure.message),
        })
        .collect();
    Some(Error { status, message: lines.join("\n") })
}
