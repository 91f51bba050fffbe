//! The output of `wmk doctor --self-test`: its checks, and one archive for a bug report.

use std::io::{self, Cursor, Write};
use std::path::Path;

use serde_json::{Value, json};
use wmk_analysis::error::{Error, Result};
use wmk_analysis::privacy::HomeFolder;
use wmk_analysis::render::document::{Column, Table};
use wmk_analysis::render::text;
use wmk_analysis::report::write_json;

use super::plugin::Format;
use crate::run::survey::Survey;
use crate::run::{Environment, self_test};
use crate::system::cleanup::Scratch;
use crate::system::{console, staged};

const SUMMARY: &str = "self-test.json";

pub fn run(environment: &Environment, survey: &Survey, archive: &Path, format: Format) -> Result<()> {
    super::destinations::check_archive(archive, SUMMARY)?;
    let scratch = Scratch::new()?;
    let (checks, report) = self_test::run(environment, survey, scratch.path())?;
    let summary = json!({"checks": checks, "hardware": &environment.machine.facts().hardware, "survey": survey});
    let zip = pack(environment, [(SUMMARY, summary), ("report.json", json!(report))], scratch.path());
    staged::write(archive, |out| out.write_all(&zip?))?;

    let mut table = Table::new([Column::text("Provider"), Column::text("Check"), Column::text(""), Column::name("")]);
    for it in &checks {
        table.row([
            it.provider.clone(),
            it.name.to_owned(),
            if it.passed { "pass" } else { "FAIL" }.to_owned(),
            it.detail.replace('\n', " "),
        ]);
    }
    match format {
        Format::Text => console::print(|out| text::write_table(&table, out)),
        Format::Json => console::print_plain(|out| write_json(&json!({"checks": checks, "archive": archive}), out)),
    }?;
    console::note(&format!(
        "\n{} holds the results and the vendors' files, with no path or name of yours. Nothing was sent.",
        archive.display()
    ));
    let failed: Vec<_> =
        checks.iter().filter(|it| !it.passed).map(|it| format!("{} {}: {}", it.provider, it.name, it.detail)).collect();
    let error =
        failed.iter().fold(Error::gate("the self-test failed; attach that archive to a bug report"), Error::advise);
    if failed.is_empty() { Ok(()) } else { Err(error) }
}

/// Only text goes in, since nothing else can be scrubbed. Every folder that wmk used becomes `~`.
fn pack(environment: &Environment, documents: [(&str, Value); 2], scratch: &Path) -> io::Result<Vec<u8>> {
    let of_plugins = environment.plugins.usable.iter().filter_map(|plugin| Some(plugin.library.parent()?.to_owned()));
    let variables = environment.plugins.known_manifests().flat_map(|it| &it.runtimes).flat_map(|it| &it.env);
    let folders =
        [scratch.to_owned(), environment.home.root().to_owned(), std::env::temp_dir()].into_iter().chain(of_plugins);
    let folders: Vec<_> =
        folders.chain(variables.filter_map(std::env::var_os).map(Into::into)).chain(std::env::home_dir()).collect();
    let resolved = folders.iter().flat_map(dunce::canonicalize);
    // Vendors' JSON files double a backslash, and some write Windows paths with slashes.
    let spellings = folders.iter().cloned().chain(resolved).map(|it| it.display().to_string());
    let private =
        HomeFolder::new(spellings.flat_map(|it| [it.replace('\\', "\\\\"), it.replace('\\', "/"), it]).map(Into::into));

    let mut files: Vec<(String, String)> =
        documents.into_iter().map(|(name, json)| (name.to_owned(), format!("{json:#}"))).collect();
    for entry in walkdir::WalkDir::new(scratch.join("raw")).sort_by_file_name().into_iter().flatten() {
        if let (Ok(name), Ok(content)) = (entry.path().strip_prefix(scratch), std::fs::read_to_string(entry.path())) {
            files.push((name.to_string_lossy().replace('\\', "/"), content));
        }
    }
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, mut content) in files {
        private.scrub(&mut content);
        zip.start_file(name, zip::write::SimpleFileOptions::default())?;
        zip.write_all(content.as_bytes())?;
    }
    Ok(zip.finish()?.into_inner())
}
