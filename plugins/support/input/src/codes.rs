//! The codes of the findings that this crate raises. The host's table of findings explains them, so a plugin's
//! manifest needn't list them.

/// A file is cut off.
pub const TRUNCATED: &str = "truncated";
/// Some records of a file were left out.
pub const SKIPPED_ROWS: &str = "skipped_rows";
/// One file of several gave nothing.
pub const SKIPPED_FILE: &str = "skipped_file";
/// A spreadsheet has dropped digits.
pub const LOST_PRECISION: &str = "lost_precision";
/// Nothing says whether `1,234` is a decimal.
pub const AMBIGUOUS_NUMBER: &str = "ambiguous_number";

/// All of the above.
pub const ALL: [&str; 5] = [TRUNCATED, SKIPPED_ROWS, SKIPPED_FILE, LOST_PRECISION, AMBIGUOUS_NUMBER];
