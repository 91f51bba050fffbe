//! Fills in the `$include`s of a first-party `plugin.json`, so that what several plugins share is written once.

use std::path::Path;
use std::{env, fs, io};

/// Each mark, and the array or object whose contents take its place. Splicing text spares the build a JSON library.
const PARTS: [(&str, &str); 2] = [
    (r#"{ "$include": "ort-findings" }"#, include_str!("../ort-findings.json")),
    (r#""$include": "ort-pin""#, include_str!("../ort-pin.json")),
];

/// The whole manifest of the `plugin.json` at `path`.
pub fn read(path: &Path) -> io::Result<String> {
    let mut manifest = fs::read_to_string(path)?;
    for (mark, part) in PARTS {
        manifest = manifest.replace(mark, &part[1..part.trim_end().len() - 1]);
    }
    if manifest.contains("$include") {
        return Err(io::Error::other(format!("{} has an unknown `$include`", path.display())));
    }
    Ok(manifest)
}

/// A plugin's build script: writes its whole `plugin.json` into `OUT_DIR`.
pub fn build() -> io::Result<()> {
    println!("cargo::rerun-if-changed=plugin.json");
    let out_dir = env::var_os("OUT_DIR").ok_or_else(|| io::Error::other("cargo did not set OUT_DIR"))?;
    fs::write(Path::new(&out_dir).join("plugin.json"), read(Path::new("plugin.json"))?)
}
