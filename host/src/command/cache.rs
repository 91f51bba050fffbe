//! `wmk cache`: what wmk has made, and keeps.

use wmk_analysis::error::Result;
use wmk_analysis::prose::word;
use wmk_analysis::render::document::{Column, Document, Table};
use wmk_analysis::render::text;
use wmk_analysis::report::write_json;
use wmk_analysis::units::{bytes, plural};

use super::plugin::Format;
use crate::machine::Remote;
use crate::store::cache::{self, Cache, Kind, Listed};
use crate::store::fetch::Limits;
use crate::store::home::Home;
use crate::system::console;

/// The kinds that get a row for each entry, and what one is called.
const LARGE_KINDS: [(Kind, &str); 6] = [
    (Kind::Compiled, "compiled model"),
    (Kind::Variant, "variant"),
    (Kind::Export, "export"),
    (Kind::Build, "build"),
    (Kind::Copy, "copied item"),
    (Kind::Release, "unpacked release"),
];

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Show what is kept, the most recently used first
    List {
        /// What goes to standard output
        #[arg(long, value_enum, default_value_t)]
        format: Format,
        /// That of this machine, through your ssh
        #[arg(long, value_name = "[USER@]HOST")]
        on: Option<String>,
    },
    /// Delete everything that no other wmk is using
    Clear {
        /// That of this machine, through your ssh
        #[arg(long, value_name = "[USER@]HOST")]
        on: Option<String>,
    },
}

pub fn run(command: &Command) -> Result<()> {
    let home = Home::locate()?;
    let caches = [Cache::new(&home), Cache::new(&home.under_wine())];
    let far = |host: &String| Remote::over_ssh(host, &home, &caches[0], Limits::default());
    let entries = match command {
        Command::List { on: Some(host), .. } => far(host)?.list_cache()?,
        Command::Clear { on: Some(host) } => far(host)?.clear_cache()?,
        Command::List { on: None, .. } => caches.iter().flat_map(Cache::list).collect(),
        Command::Clear { on: None } => caches.iter().flat_map(Cache::clear).collect(),
    };
    match command {
        Command::Clear { .. } => console::print(|out| writeln!(out, "Deleted {}.", summary(&entries))),
        Command::List { format: Format::Text, .. } => console::print(|out| text::write(&document(&entries), out)),
        Command::List { format: Format::Json, .. } => {
            let (entries, answers): (Vec<_>, Vec<_>) = entries.into_iter().partition(is_large);
            console::print_plain(|out| write_json(&serde_json::json!({ "entries": entries, "answers": answers }), out))
        }
    }
}

fn is_large(entry: &Listed) -> bool {
    LARGE_KINDS.iter().any(|(kind, _)| *kind == entry.description.kind)
}

fn document(entries: &[Listed]) -> Document {
    let mut table =
        Table::new([Column::name("Model"), Column::text("Kind"), Column::text("Made for"), Column::number("Size")]);
    for Listed { description: it, bytes: size, .. } in entries.iter().filter(|entry| is_large(entry)) {
        table.row([it.model.clone(), word(&it.kind), it.compiled_for.clone(), bytes(*size as f64)]);
    }
    let limit = bytes(cache::limit_bytes() as f64);
    let mut document = Document::default();
    document.table(table);
    document.note(format!("{}, of at most {limit} (WMK_CACHE_LIMIT_MB).", summary(entries)));
    document
}

/// Such as `2 compiled models, 1 variant, 5 small answers: 80 MB`.
fn summary(entries: &[Listed]) -> String {
    let count = |kind| entries.iter().filter(|entry| entry.description.kind == kind).count() as u64;
    let shown = LARGE_KINDS.into_iter().filter(|&(kind, _)| kind == Kind::Compiled || count(kind) > 0);
    let mut counts: Vec<_> = shown.map(|(kind, name)| plural(count(kind), name)).collect();
    counts.push(plural(entries.iter().filter(|entry| !is_large(entry)).count() as u64, "small answer"));
    format!("{}: {}", counts.join(", "), bytes(entries.iter().map(|entry| entry.bytes).sum::<u64>() as f64))
}
