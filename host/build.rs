//! Gathers the first-party plugins' manifests, so that the host can name a plugin that isn't installed, and
//! gives the Windows executable its own manifest.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use embed_manifest::manifest::ActiveCodePage;

fn main() -> io::Result<()> {
    println!("cargo::rustc-check-cfg=cfg(fuzzing)");
    if env::var_os("CARGO_CFG_WINDOWS").is_some() {
        // Vendors' libraries pass the UTF-8 paths of their options to Windows' narrow functions. In any other code
        // page, QNN 2.7.0 can't load its backend from a folder with a letter beyond ASCII, as a user's name may have.
        let manifest = embed_manifest::new_manifest("wmk").active_code_page(ActiveCodePage::Utf8);
        embed_manifest::embed_manifest(manifest).map_err(io::Error::other)?;
    }
    write_catalogue()
}

fn write_catalogue() -> io::Result<()> {
    let mut manifests: Vec<PathBuf> = fs::read_dir("../plugins")
        .into_iter()
        .flatten()
        .filter_map(|entry| Some(entry.ok()?.path().join("plugin.json")))
        .filter(|path| path.is_file())
        .collect();
    manifests.sort();
    // Watching the folder itself would rebuild the host whenever a plugin's code changes. A new plugin changes the
    // lock file.
    for path in manifests.iter().map(PathBuf::as_path).chain([Path::new("../Cargo.lock"), Path::new("build.rs")]) {
        if path.exists() {
            println!("cargo::rerun-if-changed={}", path.display());
        }
    }
    let texts = manifests.iter().map(|path| wmk_manifest::read(path)).collect::<io::Result<Vec<_>>>()?;
    let out_dir = env::var_os("OUT_DIR").ok_or_else(|| io::Error::other("cargo did not set OUT_DIR"))?;
    fs::write(Path::new(&out_dir).join("catalogue.json"), format!("[{}]", texts.join(",")))
}
