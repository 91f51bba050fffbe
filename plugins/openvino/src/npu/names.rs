//! Mends the trace's JSON. The compiler writes names as they are, so a quote in a node's name breaks the file, and a
//! backslash would be read as an escape.
//!
//! ```text
//! {"name":"a"b\n?t_Relu", "cat":"DPU", ...      one event a line; the name is `a"b\n?t_Relu`
//! ```

use std::path::Path;

use wmk_input::Source;
use wmk_plugin_api::{Error, Result};

/// The trace is held in memory. ResNet-50's has under 1 MB, and they grow with the number of tasks.
const MAX_BYTES: usize = 1 << 30;

/// A JSON library that saves the file again escapes its names, and never spaces its fields in this uneven way.
const BEFORE_NAME: &str = "{\"name\":\"";
const AFTER_NAME: &str = "\", \"cat\":\"";

pub fn open_with_names_escaped(path: &Path) -> Result<Source> {
    let mut bytes = Vec::new();
    let mut source = Source::open(path)?;
    while source.append_to(&mut bytes, 1 << 20)? > 0 {
        if bytes.len() > MAX_BYTES {
            return Err(Error::limit(format!("{}: the trace is larger than {} MiB", path.display(), MAX_BYTES >> 20)));
        }
    }
    let mut mended = String::with_capacity(bytes.len());
    // A long name is cut at a byte, which may be within a character.
    for line in String::from_utf8_lossy(&bytes).split_inclusive(['\n', '\r']) {
        let event = line.strip_prefix(BEFORE_NAME).and_then(|rest| rest.split_once(AFTER_NAME));
        match event {
            Some((name, rest)) => {
                mended.extend(["{\"name\":", &serde_json::Value::from(name).to_string(), ", \"cat\":\"", rest]);
            }
            None => mended.push_str(line),
        }
    }
    Source::from_bytes(path, mended)
}
