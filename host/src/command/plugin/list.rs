//! `wmk plugin list`.

use std::io::{self, Write};

use wmk_analysis::error::Result;
use wmk_analysis::prose::harmless;
use wmk_analysis::render::document::{Column, Table};
use wmk_analysis::render::text;
use wmk_analysis::report::write_json;
use wmk_analysis::units;

use crate::run::Environment;
use crate::run::survey::{Entry, RuntimeState, Survey};
use crate::store::plugins::{Place, install_command, pip};
use crate::system::console;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// What goes to standard output
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Show the formats of capture that each plugin reads
    #[arg(long, conflicts_with = "format")]
    formats: bool,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

pub fn run(arguments: &Arguments, environment: &Environment) -> Result<()> {
    if arguments.formats {
        let mut table = Table::new([Column::text("Plugin"), Column::name("Format, also gzipped")]);
        let manifests: std::collections::BTreeMap<_, _> =
            environment.plugins.known_manifests().map(|it| (&it.name, it)).collect();
        for (name, manifest) in manifests {
            manifest.formats.iter().for_each(|format| _ = table.row([name.clone(), format.title.clone()]));
        }
        return console::print(|out| text::write_table(&table, out));
    }
    let survey = Survey::take(environment);
    match arguments.format {
        Format::Text => console::print(|out| write_text(&survey, out)),
        Format::Json => console::print_plain(|out| write_json(&survey, out)),
    }
}

pub fn origin(place: Option<Place>) -> &'static str {
    match place {
        Some(Place::PluginPath) => "plugin path",
        Some(Place::BesideExecutable) => "beside wmk",
        Some(Place::Pip) => "pip",
        Some(Place::Installed) => "installed",
        None => "not installed",
    }
}

fn write_text(survey: &Survey, out: &mut dyn Write) -> io::Result<()> {
    let mut table = Table::new(["Plugin", "Version", "Origin", "--ep", "Hardware", "Runtime"].map(Column::text));
    survey.plugins.iter().for_each(|entry| _ = table.row(row(entry)));
    text::write_table(&table, out)?;
    for broken in &survey.broken {
        writeln!(out, "\nUnusable: {}", harmless(broken.reason.lines().next().unwrap_or_default()))?;
    }
    let absent = || survey.plugins.iter().filter(|entry| !entry.installed);
    let wanted: Vec<_> = absent().filter(|entry| entry.recommended).map(|entry| &*entry.name).collect();
    if !wanted.is_empty() {
        let command = pip::install_command(&wanted.join(",")).unwrap_or("wmk plugin install --detected".to_owned());
        writeln!(out, "\n`{command}` gets what suits this machine: {}.", wanted.join(", "))?;
    } else if absent().next().is_some() {
        writeln!(out, "\n`{}` gets a plugin; reading its captures needs no hardware.", install_command("NAME"))?;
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
    [&*entry.name, &entry.version, origin(entry.origin), provider, &hardware, &runtime(entry)].map(str::to_owned)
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
