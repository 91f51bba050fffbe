//! Limits on input, each far above what real captures hold. Past one, reading stops with `Error::limit`.

/// The largest file, and the most that a gzip file may unpack to.
pub const MAX_FILE_BYTES: u64 = 64 << 30;

/// How many times its own size a gzip file may unpack to, once past [`GZIP_RATIO_FROM_BYTES`].
/// Traces pack 10 to 60 times; deflate's ceiling, which only filler reaches, is about 1,030.
pub const MAX_GZIP_RATIO: u64 = 500;

/// The unpacked size from which [`MAX_GZIP_RATIO`] applies.
pub const GZIP_RATIO_FROM_BYTES: u64 = 64 << 20;

/// The longest line of text, or row of a table.
pub const MAX_LINE_BYTES: usize = 16 << 20;

/// The most columns in a table.
pub const MAX_COLUMNS: usize = 16_384;

/// The deepest nesting of JSON arrays and objects.
pub const MAX_NESTING: usize = 128;

/// The largest JSON value that is held in memory whole. Streamed arrays have no limit but the file's.
pub const MAX_JSON_VALUE_BYTES: usize = 128 << 20;

/// How much of a file's start is searched for its format, and for a table's header.
pub const HEAD_BYTES: usize = 32 << 10;

/// How much of a gzipped or UTF-16 log is searched for console output, since its end is out of reach.
pub const LOG_BYTES: usize = 4 << 20;

/// How far into a file a header that starts within [`HEAD_BYTES`] may run. rocprof-compute's are about 38 KB.
pub const MAX_HEADER_BYTES: usize = 512 << 10;

/// How much of a gzipped database is unpacked to tell its format. Profilers create their tables before they fill them,
/// so the list of tables is nearly always in the first few pages.
pub const DATABASE_HEAD_BYTES: u64 = 4 << 20;
