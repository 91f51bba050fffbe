//! The options that `perf`, `check` and `analyze` share: what to show, and in which form.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use wmk_analysis::error::{Error, Result};
use wmk_analysis::rank;
use wmk_analysis::render::{self, Format};
use wmk_analysis::report::{Failure, GateResult, GateStatus, Grouping, Report, Settings};
use wmk_plugin_api::Severity;

use super::destinations;
use crate::run::import::{self, Importer};
use crate::run::place::Chosen;
use crate::run::{Variant, runner};
use crate::store::artifacts::Artifacts;
use crate::store::reports;
use crate::system::{console, staged};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// How many rows to show [default: 10]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    top: Option<u32>,
    /// What a row is
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    by: By,
    /// Show only the rows whose name or type matches, such as '*attention*'
    #[arg(long, value_name = "GLOB")]
    filter: Option<String>,
    /// Rank by time_ns, cycles, memory_bytes, allocated_bytes or one of the vendor's metrics
    #[arg(long, value_name = "MEASURE", value_parser = parse_column)]
    rank_by: Option<String>,
    /// Add a column for memory_bytes, allocated_bytes or one of the vendor's metrics; may be repeated
    #[arg(long, value_name = "METRIC", value_parser = parse_column)]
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
    format: FormatName,
    /// Write the report here [default: in artifacts/, profiling_report.json, check_report.json or fix_report.json]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Write the report as one web page here [default for check, fix and perf --profile: beside the report]
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Write every event here, for Perfetto or chrome://tracing
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum By {
    /// Operators of one type
    Type,
    /// Operators in one part of the model's hierarchy
    Module,
    /// Calls of one type with the same input shapes
    Shape,
    /// A thread, queue, stream or other lane
    Track,
    /// The tree of runs, calls and operators
    Scope,
    /// One operator
    #[default]
    Operator,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum FormatName {
    #[default]
    Text,
    /// The report
    Json,
    /// One typed row a line
    Jsonl,
    /// The main table
    Csv,
    #[value(alias = "md")]
    Markdown,
}

impl From<FormatName> for Format {
    fn from(name: FormatName) -> Self {
        match name {
            FormatName::Text => Self::Text,
            FormatName::Json => Self::Json,
            FormatName::Jsonl => Self::Jsonl,
            FormatName::Csv => Self::Csv,
            FormatName::Markdown => Self::Markdown,
        }
    }
}

fn parse_column(name: &str) -> Result<String, std::convert::Infallible> {
    Ok(if name == "memory" { wmk_analysis::report::MEMORY_BYTES } else { name }.to_owned())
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
    pub fn format(&self) -> Format {
        self.format.into()
    }

    /// Whether the user asked for a format or a file that holds the timeline.
    pub fn has_timeline(&self) -> bool {
        matches!(self.format(), Format::Json | Format::Jsonl) || self.output.is_some() || self.html.is_some()
    }

    /// The same, for the tree of scopes.
    pub fn has_scopes(&self) -> bool {
        self.has_timeline() || matches!(self.by, By::Scope)
    }

    pub fn import_options(&self) -> import::Options {
        import::Options { event: self.event, wants_trace: self.trace.is_some(), ..import::Options::default() }
    }

    /// Derives everything, applies the view, and scrubs the home folder: the last steps before anything is written.
    pub fn finish(&self, report: &mut Report) -> Result<()> {
        let _span = tracing::info_span!("analyse").entered();
        report.settings = self.settings(&report.settings);
        wmk_analysis::rebuild(report);
        let viewed = rank::apply_view(report);
        if viewed.is_err() {
            report.settings.rank_by = None;
            rank::apply_view(report)?;
        }
        reports::home_folder().scrub_report(report);
        viewed
    }

    /// Saves and prints the report of a run. If it has raw files, a page goes beside it unless --html says otherwise.
    pub fn publish(&self, report: &mut Report, artifacts: Artifacts, importer: &Importer) -> Result<()> {
        let has_page = artifacts.run_folder().is_some();
        if let (Some(error), []) = (failure_of(&report.failures), &report.profiles[..]) {
            return Err(error);
        }
        // A metric to rank by can be checked only after the run, which a mistyped one must not cost.
        let finished = self
            .finish(report)
            .map_err(|it| it.advise("the report was saved: `wmk analyze` shows it with other options"));
        let report_path = artifacts.report().to_owned();
        artifacts.publish(report)?;
        let beside = Some(report_path.with_extension("html"))
            .filter(|page| *page != report_path && !staged::is_special(&report_path));
        // An earlier run's page would pass for this one's.
        let _ = beside.as_ref().filter(|page| destinations::is_own_page(page)).map(std::fs::remove_file);
        let mut beside = beside.filter(|_| has_page && self.html.is_none());
        if let Some(other) = beside.take_if(|page| destinations::has_content(page)) {
            console::warn(&format!("{} is not wmk's, so no page was written; name one with --html", other.display()));
        }
        let page = self.html.clone().or(beside);
        let mut written = vec![("Report", report_path.as_path())];
        written.extend(self.write_extras(page.as_deref(), report, importer)?);
        finished?;
        self.print(report, importer)?;
        self.announce(&written)
    }

    /// A saved report keeps its thresholds, which are part of its verdicts; the view is always the one asked for.
    fn settings(&self, saved: &Settings) -> Settings {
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
            by: match self.by {
                By::Type => Grouping::Type,
                By::Module => Grouping::Module,
                By::Shape => Grouping::Shape,
                By::Track => Grouping::Track,
                By::Scope => Grouping::Scope,
                By::Operator => Grouping::Operator,
            },
            filter: self.filter.clone(),
            rank_by: self.rank_by.clone(),
            fold: self.fold,
            depth: self.depth.map(|depth| depth as usize),
            thresholds,
        }
    }

    /// As [`destinations::check`], for the report, the page and the trace.
    pub fn check_paths(&self, inputs: impl IntoIterator<Item = PathBuf>) -> Result<()> {
        destinations::check(self.output.as_deref(), [&self.html, &self.trace], inputs)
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
            return print_as(self.format(), |out| render::write_events(&events, self.format(), out));
        }
        let columns: Vec<_> = report.profiles.iter().flat_map(|profile| profile.columns()).collect();
        let declared = || columns.iter().map(|metric| &*metric.name);
        if let Some(unknown) = self.show.iter().find(|name| !declared().any(|known| known.eq_ignore_ascii_case(name))) {
            let known =
                declared().collect::<std::collections::BTreeSet<_>>().into_iter().collect::<Vec<_>>().join(", ");
            let known =
                if known.is_empty() { "this capture has none".to_owned() } else { format!("there are: {known}") };
            return Err(Error::usage(format!("--show {unknown} names no metric; {known}")));
        }
        if self.format() == Format::Csv {
            warn_of_findings(report);
        }
        let metrics = self.show.iter().filter_map(|name| declared().find(|known| known.eq_ignore_ascii_case(name)));
        let metrics: Vec<String> = metrics.map(str::to_owned).collect();
        let view = render::View { explain: self.explain, metrics: &metrics, all_rows: self.top.is_none() };
        print_as(self.format(), |out| render::write(report, self.format(), &view, out))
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
        announce(written, self.format() == Format::Text)
    }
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
        if (finding.severity != Severity::Info || wmk_analysis::codes::SIMULATED.is(finding))
            && said.insert(&finding.code)
        {
            console::warn(&format!("{}: {}", finding.code, finding.message));
        }
    }
}

/// Only text has colours.
pub fn print_as(format: Format, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    if format == Format::Text { console::print(content) } else { console::print_plain(content) }
}

/// The error to end with when part of the work failed. The gravest failure gives the status.
pub fn failure_of(failures: &[Failure]) -> Option<Error> {
    let status = failures.iter().map(|failure| failure.status).max()?;
    let lines: Vec<_> = failures
        .iter()
        .map(|failure| match failure.message.contains(&failure.subject) {
            true => failure.message.clone(),
            false => format!("{}: {}", failure.subject, failure.message),
        })
        .collect();
    Some(Error::new(status, lines.join("\n")))
}

/// Records the places that can't be used. The command goes on if any variant is left.
pub fn note_failures(chosen: Chosen, variants: &[Variant], report: &mut Report) -> Result<()> {
    report.overall.findings.extend(chosen.left_out);
    chosen.failures.into_iter().for_each(|(asked, error)| runner::fail(report, asked, error));
    match failure_of(&report.failures) {
        Some(error) if variants.is_empty() => return Err(error),
        Some(error) => console::warn(&error.advise("going on with the other providers").to_string()),
        None => {}
    }
    Ok(())
}

/// How a command ends once it has printed its result: a failure comes before a gate.
pub fn exit_by(failures: &[Failure], gates: &[GateResult]) -> Result<()> {
    let failed = gates
        .iter()
        .filter(|gate| gate.status == GateStatus::Failed)
        .map(|gate| format!("{}: {}", gate.name, gate.message));
    let failed = Some(failed.collect::<Vec<_>>()).filter(|lines| !lines.is_empty());
    failure_of(failures).or(failed.map(|lines| Error::gate(lines.join("\n")))).map_or(Ok(()), Err)
}
