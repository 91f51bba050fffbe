//! SQLite databases, opened read-only. Needs the feature `sqlite`.

use std::borrow::Cow;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use tempfile::TempDir;
use wmk_plugin_api::{Error, Result};

use crate::limits::DATABASE_HEAD_BYTES;
use crate::{Losses, Number, Source};

/// A database that is never written to, and beside which nothing is created.
///
/// Only its tables are read. A view is a program from the file, and could run for ever.
pub struct Database {
    path: PathBuf,
    connection: Connection,
    tables: Vec<String>,
    cut: bool,
    /// Declared after the connection, which must be closed first.
    _copy: Option<TempDir>,
}

/// One row of a query. SQLite lets any cell hold any type, so one that doesn't fit is `None`.
pub struct Record<'a>(&'a rusqlite::Row<'a>);

impl Database {
    /// Opens a database. One that is gzipped, or has changes waiting in a `-wal` file, is first copied into
    /// `work_folder`.
    pub fn open(path: &Path, work_folder: &Path) -> Result<Self> {
        Self::open_up_to(path, work_folder, u64::MAX)
    }

    /// Opens a database just to see its tables and columns, cheaply enough for a probe. Where it has to be copied,
    /// only its first [`DATABASE_HEAD_BYTES`] are, and tables that are declared after those are missing.
    pub fn probe(path: &Path) -> Result<Self> {
        Self::open_up_to(path, &std::env::temp_dir(), DATABASE_HEAD_BYTES)
    }

    fn open_up_to(path: &Path, work_folder: &Path, limit: u64) -> Result<Self> {
        let mut source = Source::open(path)?;
        let mut header = Vec::new();
        source.append_to(&mut header, 100)?;
        let mut log = path.as_os_str().to_owned();
        log.push("-wal");
        let log = Some(Path::new(&log)).filter(|log| log.metadata().is_ok_and(|file| file.is_file() && file.len() > 0));
        let needs_copy = source.plain_from().is_none() || log.is_some();
        let copy = needs_copy.then(|| copy_into(work_folder, &header, &mut source, log, limit)).transpose()?;

        let file = copy.as_ref().map_or_else(|| path.to_owned(), |folder| folder.path().join("copy"));
        let size = file.metadata().map_err(|error| Error::io(path, &error))?.len();
        let uri = format!("file:{}?immutable={}", uri_path(&file), u8::from(log.is_none()));
        // A connection is never shared between threads, and SQLite's own lock would be taken for every cell.
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(uri, flags).map_err(|error| unreadable(path, &error))?;
        let cut = source.is_cut() || (needs_copy && size >= limit) || (log.is_none() && size < stated_size(&header));
        if cut {
            // SQLite refuses a file that is shorter than its header says, except in this mode.
            connection.pragma_update(None, "writable_schema", true).map_err(|error| unreadable(path, &error))?;
        }
        let mut database = Self { path: path.to_owned(), connection, tables: Vec::new(), cut, _copy: copy };
        let mut tables = Vec::new();
        let query = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0";
        database.query(query, |row| tables.push(row.text(0).into_owned()))?;
        if tables.is_empty() && cut {
            let message = format!("{}: the database is cut off at byte {size}\nCopy it again.", path.display());
            return Err(Error::broken(message));
        }
        tables.sort();
        database.tables = tables;
        Ok(database)
    }

    /// The names of its tables, sorted.
    pub fn tables(&self) -> &[String] {
        &self.tables
    }

    /// Whether it has this table.
    pub fn has_table(&self, name: &str) -> bool {
        self.tables.iter().any(|table| table.eq_ignore_ascii_case(name))
    }

    /// The names of a table's columns; none if there is no such table.
    pub fn columns(&self, table: &str) -> Vec<String> {
        // `Statement::column_names` would panic on a name that isn't UTF-8.
        let mut names = Vec::new();
        let query = format!("PRAGMA table_info({})", quote(table));
        let is_read = self.has_table(table) && self.query(&query, |row| names.push(row.text(1).into_owned())).is_ok();
        if is_read { names } else { Vec::new() }
    }

    /// Calls `visit` on each row of a table, with `columns` in this order.
    ///
    /// Schemas differ between a tool's versions, so a missing column is null and a missing table has no rows.
    /// A cut-off file gives the rows that it holds.
    pub fn scan(&self, table: &str, columns: &[&str], visit: impl FnMut(&Record<'_>)) -> Result<()> {
        if !self.has_table(table) {
            return Ok(());
        }
        let present = self.columns(table);
        let select = |column: &&str| {
            let exists = present.iter().any(|name| name.eq_ignore_ascii_case(column));
            if exists { quote(column) } else { "NULL".to_owned() }
        };
        let list: Vec<String> = columns.iter().map(select).collect();
        self.query(&format!("SELECT {} FROM {} NOT INDEXED", list.join(", "), quote(table)), visit)
    }

    /// An empty tally for this file, which already says whether it is cut off.
    pub fn losses(&self) -> Losses {
        let mut losses = Losses::new(&self.path);
        if self.cut {
            losses.cut_at(0);
        }
        losses
    }

    fn query(&self, query: &str, mut visit: impl FnMut(&Record<'_>)) -> Result<()> {
        tracing::debug!("{}: {query}", self.path.display());
        let outcome = self.connection.prepare(query).and_then(|mut statement| {
            let mut rows = statement.raw_query();
            while let Some(row) = rows.next()? {
                visit(&Record(row));
            }
            Ok(())
        });
        match outcome {
            Err(error) if self.cut && error.sqlite_error_code() == Some(ErrorCode::DatabaseCorrupt) => Ok(()),
            outcome => outcome.map_err(|error| unreadable(&self.path, &error)),
        }
    }
}

impl Record<'_> {
    /// A cell as text; empty for null.
    pub fn text(&self, column: usize) -> Cow<'_, str> {
        match self.0.get_ref(column) {
            Ok(ValueRef::Text(bytes) | ValueRef::Blob(bytes)) => String::from_utf8_lossy(bytes),
            Ok(ValueRef::Integer(number)) => number.to_string().into(),
            Ok(ValueRef::Real(number)) => number.to_string().into(),
            _ => "".into(),
        }
    }

    /// A cell as a whole number.
    pub fn integer(&self, column: usize) -> Option<i64> {
        match self.0.get_ref(column).ok()? {
            ValueRef::Integer(number) => Some(number),
            ValueRef::Null => None,
            _ => self.number(column)?.to_i64(),
        }
    }

    /// A cell as a whole number that is not negative.
    pub fn count(&self, column: usize) -> Option<u64> {
        self.integer(column)?.try_into().ok()
    }

    /// A cell as a number.
    pub fn number(&self, column: usize) -> Option<Number> {
        Number::parse(&self.text(column))
    }
}

fn copy_into(work_folder: &Path, header: &[u8], rest: &mut Source, log: Option<&Path>, limit: u64) -> Result<TempDir> {
    let path = rest.path().to_owned();
    let failed = |error: std::io::Error| {
        Error::broken(format!("{}: cannot be copied into {}: {error}", path.display(), work_folder.display()))
    };
    let folder = tempfile::tempdir_in(work_folder).map_err(failed)?;
    let mut file = File::create(folder.path().join("copy")).map_err(failed)?;
    let (mut buffer, mut copied) = (header.to_vec(), 0);
    while copied < limit && rest.append_to(&mut buffer, 1 << 20)? > 0 {
        file.write_all(&buffer).map_err(failed)?;
        copied += buffer.len() as u64;
        buffer.clear();
    }
    if let Some(log) = log {
        std::fs::copy(log, folder.path().join("copy-wal")).map_err(failed)?;
    }
    Ok(folder)
}

/// The page size times the page count, from the file's header.
fn stated_size(header: &[u8]) -> u64 {
    let field = |at: usize, length: usize| {
        header.iter().skip(at).take(length).fold(0, |value, &byte| value << 8 | u64::from(byte))
    };
    field(28, 4) * if field(16, 2) == 1 { 65_536 } else { field(16, 2) }
}

/// Escapes every byte, which also keeps a Windows drive or share from being taken for part of the URI.
fn uri_path(path: &Path) -> String {
    path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02X}")).collect()
}

fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn unreadable(path: &Path, error: &rusqlite::Error) -> Error {
    Error::broken(format!("{}: the database cannot be read: {error}\nCopy or export it again.", path.display()))
}
