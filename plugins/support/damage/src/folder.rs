//! Several files in one input, since a capture is often a folder.
//!
//! ```text
//!
//! ==> rank/steps.csv        starts a file, whose bytes follow as they are
//! Step,Computing
//! ==> rank/trace.tables     becomes the SQLite database `rank/trace`
//! #TASK|id|name             a table and its columns
//! 1|MatMul                  a row; an empty cell is NULL
//! ```
//!
//! Damage to a database's own bytes mostly tests SQLite, while damage to its rows reaches our code.

use std::path::{Path, PathBuf};

use rusqlite::types::Value;
use rusqlite::{Connection, params_from_iter};

const MARK: &[u8] = b"\n==> ";
const MAX_FILES: usize = 16;

/// Appends a file.
pub fn pack(packed: &mut Vec<u8>, path: &str, content: &[u8]) {
    packed.extend([MARK, path.as_bytes(), b"\n", content].concat());
}

/// Writes the files under `root`, and returns their sorted paths. Bytes before the first mark are a file too.
pub fn unpack(packed: &[u8], root: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let mut add = |name: &[u8], content: &[u8]| files.extend(write(path_under(root, name), content));
    let (unnamed, mut rest) = split_once(packed, MARK);
    if !unnamed.is_empty() {
        add(b"capture", unnamed);
    }
    for _ in 0..MAX_FILES {
        let (file, after) = split_once(rest, MARK);
        let (name, content) = split_once(file, b"\n");
        add(name, content);
        rest = after;
    }
    files.sort();
    files.dedup();
    files
}

fn split_once<'a>(bytes: &'a [u8], mark: &[u8]) -> (&'a [u8], &'a [u8]) {
    let found = (0..bytes.len()).find(|&at| bytes[at] == mark[0] && bytes[at..].starts_with(mark));
    found.map_or((bytes, &[]), |at| (&bytes[..at], &bytes[at + mark.len()..]))
}

/// Whatever `name` holds, the path stays under `root`.
fn path_under(root: &Path, name: &[u8]) -> PathBuf {
    let is_plain = |byte: &&u8| byte.is_ascii_alphanumeric() || b"/_-.()".contains(byte);
    let name: String = name.iter().filter(is_plain).take(100).copied().map(char::from).collect();
    let parts = name.split('/').map(|part| part.trim_matches('.')).filter(|part| !part.is_empty());
    parts.fold(root.to_owned(), |path, part| path.join(part))
}

/// Gives nothing where names clash, as when a file would be a folder too.
fn write(mut path: PathBuf, content: &[u8]) -> Option<PathBuf> {
    if path.is_dir() {
        return None;
    }
    std::fs::create_dir_all(path.parent()?).ok()?;
    if path.extension().is_some_and(|extension| extension == "tables") {
        path.set_extension("");
        write_database(&path, &String::from_utf8_lossy(content)).ok()?;
    } else {
        std::fs::write(&path, content).ok()?;
    }
    Some(path)
}

/// Names are quoted and cells are bound, so none of `text` runs as SQL.
fn write_database(path: &Path, text: &str) -> rusqlite::Result<()> {
    let connection = Connection::open(path)?;
    connection.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN")?;
    for table in text.trim_start_matches('#').split("\n#") {
        let mut lines = table.lines();
        let header = lines.next().unwrap_or_default().replace(['"', '\0'], "");
        let names: Vec<_> = header.split('|').map(|name| format!("\"{name}\"")).collect();
        let (name, columns) = (&names[0], &names[1..]);
        if connection.execute(&format!("CREATE TABLE {name} ({})", columns.join(",")), []).is_err() {
            continue;
        }
        let mut insert =
            connection.prepare(&format!("INSERT INTO {name} VALUES ({})", vec!["?"; columns.len()].join(",")))?;
        for line in lines {
            insert.execute(params_from_iter(
                line.split('|').chain(std::iter::repeat("")).take(columns.len()).map(cell),
            ))?;
        }
    }
    connection.execute_batch("COMMIT")
}

fn cell(text: &str) -> Value {
    let number = text.parse().map(Value::Integer).or_else(|_| text.parse().map(Value::Real));
    number.unwrap_or_else(|_| if text.is_empty() { Value::Null } else { Value::Text(text.to_owned()) })
}
