//! `wmk plugin new`.

use std::path::PathBuf;

use wmk_analysis::error::{Error, Result};

use crate::store::plugins::scaffold;
use crate::system::{console, staged};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// Lower-case letters, digits, `-` and `_`
    name: String,
    /// The language to write it in
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    lang: Language,
    /// The project's folder, which must be new or empty [default: NAME]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum Language {
    #[default]
    Rust,
    C,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let (language, build) = match arguments.lang {
        Language::Rust => (scaffold::Language::Rust, "cargo build --release"),
        Language::C => (scaffold::Language::C, "make"),
    };
    let files = scaffold::files(&arguments.name, language)?;
    let folder = arguments.dir.clone().unwrap_or_else(|| PathBuf::from(&arguments.name));
    if folder.exists() && !folder.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(Error::usage(format!("{} already exists; choose another folder with --dir", folder.display())));
    }
    for (path, text) in files {
        staged::write(&folder.join(path), |out| out.write_all(text.as_bytes()))?;
    }
    console::print(|out| {
        writeln!(out, "Made a plugin that reads its own sample. In {}, run:\n", folder.display())?;
        writeln!(out, "  {build}\n  wmk conformance .\n  wmk plugin install .\n  wmk analyze samples/sample.log")
    })
}
