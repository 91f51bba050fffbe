//! `wmk cache`: the compiled models that wmk keeps.

use wmk_analysis::error::Result;
use wmk_analysis::render::document::{Column, Document, Table};
use wmk_analysis::render::text;
use wmk_analysis::report::write_json;
use wmk_analysis::units::{bytes, plural};

use super::plugin::Format;
use crate::store::compiled::{self, Listed};
use crate::store::home::Home;
use crate::system::console;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Show the compiled models, the most recently used first
    List {
        /// What goes to standard output
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// Delete every compiled model that no other wmk is using
    Clear,
}

pub fn run(command: &Command) -> Result<()> {
    let home = Home::locate()?;
    let mut entries = compiled::list(&home);
    let summary = |entries: &[Listed]| {
        let size = bytes(entries.iter().map(|entry| entry.bytes as f64).sum::<f64>().max(0.0));
        format!("{}, {size}", plural(entries.len() as u64, "compiled model"))
    };
    match command {
        Command::Clear => {
            entries.retain(|entry| compiled::remove(&home, &entry.key));
            console::print(|out| writeln!(out, "Deleted {}.", summary(&entries)))
        }
        Command::List { format } => {
            entries.retain(|entry| entry.last_used > 0);
            let mut table = Table::new([Column::name("Model"), Column::text("Compiled for"), Column::number("Size")]);
            for it in &entries {
                table.row([it.description.model.clone(), it.description.compiled_for.clone(), bytes(it.bytes as f64)]);
            }
            let mut document = Document::default();
            document.table(table);
            document.note(format!(
                "{}, of at most {} (WMK_CACHE_LIMIT_MB).",
                summary(&entries),
                bytes(compiled::limit_bytes() as f64)
            ));
            match format {
                Format::Text => console::print(|out| text::write(&document, out)),
                Format::Json => console::print_plain(|out| write_json(&serde_json::json!({ "entries": entries }), out)),
            }
        }
    }
}
