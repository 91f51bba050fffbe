use std::path::Path;

use rusqlite::Connection;

use super::gzip;
use crate::limits::DATABASE_HEAD_BYTES;
use crate::sqlite::Database;

const ROWS: usize = 5_000;

fn create(path: &Path, journal: &str) -> Connection {
    let connection = Connection::open(path).unwrap();
    let script = format!(
        "PRAGMA journal_mode = {journal}; CREATE TABLE calls (id); CREATE VIEW all_calls AS SELECT * FROM calls;
         WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {ROWS}) INSERT INTO calls SELECT i FROM n"
    );
    connection.execute_batch(&script).unwrap();
    connection
}

/// How many rows there are, and whether the file is cut off. Nothing may be left in the folder.
fn read(path: &Path) -> (usize, bool) {
    let folder = path.parent().unwrap();
    let files = folder.read_dir().unwrap().count();
    let (database, mut rows) = (Database::open(path, folder).unwrap(), Vec::new());
    database.scan("calls", &["absent", "ID"], |row| rows.push((row.integer(0), row.integer(1)))).unwrap();
    assert_eq!((database.tables(), rows[0]), (["calls".to_owned()].as_slice(), (None, Some(1))));
    let cut = database.losses().is_cut();
    drop(database);
    assert_eq!(folder.read_dir().unwrap().count(), files);
    (rows.len(), cut)
}

#[test]
fn a_database_reads_the_same_plain_or_gzipped_and_is_left_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("50% of #1 é.db");
    drop(create(&path, "WAL"));
    let bytes = std::fs::read(&path).unwrap();
    assert_eq!(read(&path), (ROWS, false));
    assert_eq!(std::fs::read(&path).unwrap(), bytes);
    std::fs::write(&path, gzip(&bytes)).unwrap();
    assert_eq!(read(&path), (ROWS, false));
}

#[test]
fn rows_that_wait_in_the_write_ahead_log_are_read() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace.db");
    let _writer = create(&path, "WAL");
    assert_eq!(read(&path), (ROWS, false));
}

#[test]
fn a_cut_off_database_gives_what_it_holds() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace.db");
    drop(create(&path, "OFF"));
    let bytes = std::fs::read(&path).unwrap();
    std::fs::write(&path, &bytes[..bytes.len() / 2 + 100]).unwrap();
    let (rows, cut) = read(&path);
    assert!(cut && (ROWS / 4..ROWS * 3 / 4).contains(&rows), "{rows}");
}

#[test]
fn a_column_name_that_is_not_utf8_is_harmless() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace.db");
    create(&path, "OFF").execute_batch("ALTER TABLE calls ADD damaged").unwrap();
    let mut bytes = std::fs::read(&path).unwrap();
    for at in memchr::memmem::find_iter(&bytes.clone(), "damaged") {
        bytes[at] = 0xFF;
    }
    std::fs::write(&path, bytes).unwrap();
    assert_eq!(read(&path), (ROWS, false));
}

#[test]
fn a_probe_unpacks_only_the_start_of_a_gzipped_database() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("large.db");
    create(&path, "OFF").execute("INSERT INTO calls VALUES (zeroblob(?))", [DATABASE_HEAD_BYTES as i64 * 2]).unwrap();
    // A wrong checksum at the very end stops only a reader that gets there.
    let mut packed = gzip(&std::fs::read(&path).unwrap());
    let checksum = packed.len() - 8;
    packed[checksum] ^= 1;
    std::fs::write(&path, packed).unwrap();
    assert_eq!(Database::probe(&path).unwrap().columns("calls"), ["id"]);
    assert!(Database::open(&path, folder.path()).is_err());
}
