//! The files of a new plugin. The templates are whole plugins named `acme`.

use wmk_analysis::error::{Error, Result};

use crate::store::plugins::catalogue;

#[derive(Clone, Copy, Debug)]
pub enum Language {
    Rust,
    C,
}

const BUILD_WHEEL: (&str, &str) = ("build_wheel.py", include_str!("../../../scaffold/build_wheel.py"));

// A file called Cargo.toml would make `cargo package` leave its folder out.
const RUST: [(&str, &str); 9] = [
    BUILD_WHEEL,
    ("Cargo.toml", include_str!("../../../scaffold/rust/Cargo.toml.in")),
    ("src/lib.rs", include_str!("../../../scaffold/rust/lib.rs")),
    ("plugin.json", include_str!("../../../scaffold/rust/plugin.json")),
    ("samples/sample.log", include_str!("../../../scaffold/rust/sample.log")),
    ("README.md", include_str!("../../../scaffold/rust/README.md")),
    ("vendor/wmk-plugin-api/Cargo.toml", include_str!("../../../scaffold/rust/api.toml.in")),
    ("rustfmt.toml", "max_width = 120\nuse_small_heuristics = \"Max\"\n"),
    (".gitignore", "/dist\n/target\n"),
];

const C: [(&str, &str); 4] = [
    BUILD_WHEEL,
    ("samples/sample.log", include_str!("../../../scaffold/rust/sample.log")),
    ("README.md", include_str!("../../../scaffold/c/README.md")),
    (".gitignore", "/dist\n*.so\n*.dll\n*.dylib\nmanifest.inc\n"),
];

/// Each file's path within the project, and its text.
pub fn files(name: &str, language: Language) -> Result<Vec<(String, String)>> {
    check_name(name)?;
    let rename = |&(path, text): &(&str, &str)| {
        let parts: Vec<_> = text.split("wmk_plugin_acme").map(|part| part.replace("acme", name)).collect();
        (path.to_owned(), parts.join(&format!("wmk_plugin_{}", name.replace('-', "_"))))
    };
    Ok(match language {
        Language::Rust => {
            let vendored = |&(path, text): &(&str, &str)| (format!("vendor/wmk-plugin-api/{path}"), text.to_owned());
            RUST.iter().map(rename).chain(wmk_plugin_api::source::FILES.iter().map(vendored)).collect()
        }
        Language::C => {
            let header = ("wmk_plugin.h".to_owned(), wmk_plugin_api::abi::C_HEADER.to_owned());
            wmk_conformance::C_EXAMPLE.iter().chain(&C).map(rename).chain([header]).collect()
        }
    })
}

fn check_name(name: &str) -> Result<()> {
    let is_plain = |letter: char| matches!(letter, 'a'..='z' | '0'..='9' | '-' | '_');
    if !name.starts_with(|first: char| first.is_ascii_lowercase()) || !name.chars().all(is_plain) || name.len() > 64 {
        return Err(Error::usage(format!(
            "`{name}` can't name a plugin: use up to 64 of a-z, 0-9, `-` and `_`, starting with a letter"
        ))
        .advise("--dir chooses the project's folder"));
    }
    // The crate `wmk-plugin-api` has the name that a plugin called `api` would need.
    if name == "api" || catalogue::all().iter().any(|known| super::answers_to(known, name)) {
        return Err(Error::usage(format!("wmk itself uses the name `{name}`; choose another")));
    }
    Ok(())
}
