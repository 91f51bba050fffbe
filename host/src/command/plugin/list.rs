//! `wmk plugin list`.

use std::io::{self, Write};

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use crate::command::Context;
use crate::console::{self, harmless};
use crate::error::Result;
use crate::plugins::Place;
use crate::plugins::survey::{Entry, RuntimeState, Survey};
use crate::report::write_json;
use crate::{hardware, units};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// What goes to standard output
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

pub fn run(arguments: &Arguments, context: &Context) -> Result<()> {
    let survey = Survey::take(&context.plugins, &context.home, &hardware::scan());
    match arguments.format {
        Format::Text => console::print(|out| write_text(&survey, out)),
        Format::Json => console::print_plain(|out| write_json(&survey, out)),
    }
}

pub fn origin(place: Option<Place>) -> &'static str {
    match place {
        Some(Place::PluginPath) => "plugin path",
        Some(Place::BesideExecutable) => "beside wmk",
        Some(Place::Installed) => "installed",
        None => "not installed",
    }
}

fn write_text(survey: &Survey, out: &mut dyn Write) -> io::Result<()> {
    let heading = ["Plugin", "Version", "Origin", "--ep", "Hardware", "Runtime"].map(str::to_owned);
    let rows: Vec<_> = [heading].into_iter().chain(survey.plugins.iter().map(row)).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
    for (index, row) in rows.iter().enumerate() {
        let cells = row.iter().enumerate().map(|(at, cell)| format!("{cell}{:1$}", "", width(at) + 2 - cell.width()));
        let style = if index == 0 { Style::new().bold() } else { Style::new() };
        writeln!(out, "{style}{}{style:#}", cells.collect::<String>().trim_end())?;
    }
    for broken in &survey.broken {
        writeln!(out, "\nUnusable: {}", harmless(broken.reason.lines().next().unwrap_or_default()))?;
    }
    let absent = || survey.plugins.iter().filter(|entry| !entry.installed);
    let wanted: Vec<_> = absent().filter(|entry| entry.recommended).map(|entry| &*entry.name).collect();
    if !wanted.is_empty() {
        writeln!(out, "\n`wmk plugin install --detected` gets what suits this machine: {}.", wanted.join(", "))?;
    } else if absent().next().is_some() {
        writeln!(out, "\n`wmk plugin install NAME` gets a plugin; reading its captures needs no hardware.")?;
    }
    Ok(())
}

fn row(entry: &Entry) -> [String; 6] {
    let hardware = match entry.present_hardware().join(", ") {
        found if !found.is_empty() => found,
        _ if entry.recommended => "any CPU".to_owned(),
        _ if entry.hardware.is_empty() => "-".to_owned(),
        _ => "not found".to_owned(),
    };
    let provider = entry.provider.as_deref().unwrap_or("-");
    [&*entry.name, &entry.version, origin(entry.origin), provider, &hardware, &runtime(entry)]
        .map(|cell| harmless(cell).into_owned())
}

fn runtime(entry: &Entry) -> String {
    let mut to_fetch = None;
    for runtime in &entry.runtimes {
        match runtime.state {
            RuntimeState::Missing { .. } => return "missing; see `wmk doctor`".to_owned(),
            RuntimeState::Fetchable { size } => *to_fetch.get_or_insert(0.0) += size as f64,
            _ => {}
        }
    }
    match to_fetch {
        Some(size) => format!("{} on first use", units::bytes(size)),
        None if entry.runtimes.is_empty() => "none needed".to_owned(),
        None => "ready".to_owned(),
    }
}
