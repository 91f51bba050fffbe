//! `wmk plugin install` and `wmk plugin remove`.

use std::path::{Path, PathBuf};

use wmk_analysis::error::{Error, Result};
use wmk_analysis::prose::harmless;
use wmk_plugin_api::Manifest;

use crate::command::each;
use crate::run::Environment;
use crate::run::survey::is_recommended;
use crate::store::hardware;
use crate::store::plugins::install::{self, Source};
use crate::store::plugins::{Place, catalogue, list_or_none, project};
use crate::system::console;
use crate::worker;

const EXAMPLES: &str = "\
Examples:
  wmk plugin install --detected
  wmk plugin install qnn rocm
  wmk plugin install wmk-plugin-qnn-1.2.0-linux-x86_64.tar.gz
  wmk plugin install ./my-plugin";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// A first-party plugin's name, a plugin's folder or library, or a .zip or .tar.gz archive
    #[arg(value_name = "NAME|PATH|ARCHIVE", required_unless_present = "detected")]
    plugins: Vec<PathBuf>,
    /// Install the CPU baseline, and each plugin whose hardware is here
    #[arg(long)]
    detected: bool,
    /// Look for names in this folder of archives, or checkout of wmk
    #[arg(long, value_name = "DIR")]
    from: Option<PathBuf>,
    /// Say what would be installed, and from where
    #[arg(long)]
    dry_run: bool,
}

pub fn run(arguments: &Arguments, environment: &Environment) -> Result<()> {
    let mut wanted = arguments.plugins.clone();
    if arguments.detected {
        if catalogue::all().is_empty() {
            return Err(Error::unavailable("this wmk was built without its list of plugins; install their archives"));
        }
        let ids = hardware::scan();
        for manifest in catalogue::all().iter().filter(|manifest| is_recommended(manifest, &ids)) {
            let there = environment.plugins.get(&manifest.name).filter(|plugin| plugin.place == Place::Installed);
            match there.map(|plugin| &plugin.manifest.version).filter(|version| **version >= manifest.version) {
                Some(version) => say(&format!("{} {version} is already installed", manifest.name))?,
                None => wanted.push(PathBuf::from(&manifest.name)),
            }
        }
    }
    each(&wanted, |plugin| install_one(&source(plugin, arguments, environment)?, arguments.dry_run, environment))
}

pub fn remove(names: &[String], environment: &Environment) -> Result<()> {
    each(names, |given| {
        let name = project::as_name(Path::new(given)).map(str::to_ascii_lowercase);
        let name =
            name.ok_or_else(|| Error::usage(format!("`{given}` is not a name; `wmk plugin list` shows them")))?;
        let elsewhere = environment.plugins.get(&name).filter(|plugin| plugin.place != Place::Installed);
        match (install::remove(&name, &environment.home)?, elsewhere.map(|plugin| plugin.library.display())) {
            (Some(path), None) => say(&format!("Removed {name} from {}", path.display())),
            (Some(path), Some(other)) => say(&format!("Removed {name} from {}; {other} remains", path.display())),
            (None, Some(_)) if elsewhere.is_some_and(|plugin| plugin.place == Place::Pip) => Err(Error::usage(
                format!("pip installed `{name}`"),
            )
            .advise(format!("run `pip uninstall wmk-plugin-{name}`; the CPU plugin is part of wmk-profiler itself"))),
            (None, Some(other)) => {
                Err(Error::usage(format!("`{name}` was not installed by wmk; to remove it, delete {other}")))
            }
            (None, None) => Err(Error::usage(format!("`{name}` is not installed; `wmk plugin list` shows what is"))),
        }
    })
}

fn say(line: &str) -> Result<()> {
    console::print(|out| writeln!(out, "{}", harmless(line)))
}

/// A known name wins over a folder of that name in the current directory, which `./` reaches.
fn source(plugin: &Path, arguments: &Arguments, environment: &Environment) -> Result<Source> {
    let Some(name) = project::as_name(plugin) else { return Ok(Source::Path(plugin.to_owned())) };
    let outside = environment.plugins.usable.iter().filter(|plugin| plugin.place != Place::Installed);
    let mut known = catalogue::all().iter().chain(outside.map(|plugin| &plugin.manifest));
    match known.find(|manifest| crate::store::plugins::answers_to(manifest, name)) {
        Some(manifest) => install::find(&manifest.name, arguments.from.as_deref(), &environment.plugins),
        None if arguments.from.is_some() => install::find(name, arguments.from.as_deref(), &environment.plugins),
        None if plugin.exists() => Ok(Source::Path(plugin.to_owned())),
        None => {
            let names: Vec<_> = catalogue::all().iter().map(|manifest| &manifest.name).collect();
            Err(Error::usage(format!("`{name}` is not a file or a known plugin"))
                .advise(format!("known: {}", list_or_none(&names))))
        }
    }
}

fn install_one(source: &Source, dry_run: bool, environment: &Environment) -> Result<()> {
    let (Source::Path(path) | Source::Crate(path)) = source;
    match (source.needs_building(), dry_run) {
        (false, true) => {
            return install::rehearse(path, worker::describe)
                .and_then(|_| say(&format!("Would install {}", path.display())));
        }
        (true, true) => return say(&format!("Would build and install {}", path.display())),
        (true, false) => console::note(&format!("Building {} with cargo", path.display())),
        (false, false) => {}
    }
    let install::Installed { manifest, folder, replaced } =
        install::install(source, &environment.home, worker::describe)?;
    let Manifest { name, version, .. } = &manifest;
    let replaced = replaced.map(|old| format!(", in place of {}", old.version)).unwrap_or_default();
    say(&format!("Installed {name} {version} in {}{replaced}", folder.display()))?;
    if let Some(first) = environment.plugins.get(name).filter(|plugin| plugin.place != Place::Installed) {
        console::note(&format!("This wmk finds {} first, and goes on using that.", first.library.display()));
    }
    Ok(())
}
