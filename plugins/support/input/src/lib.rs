//! Reading captures as people really save them, for every plugin.
//!
//! Gzip, a byte-order mark, UTF-16 with one, any line ends, log lines above the data and a CSV saved again by a
//! spreadsheet all give the same result as the clean file. Readers stream, stay within [`limits`], and count
//! what they leave out in [`Losses`].
//!
//! | To | Use |
//! |---|---|
//! | tell a file's format | [`Head`] |
//! | read a CSV file | [`Table`] |
//! | read console output | [`Lines`] |
//! | read JSON | [`json`] |
//! | read a number exactly | [`Number`] |
//! | read bytes | [`Source`] |
//! | read on several threads | [`parallel`] |
//! | read a database | `sqlite::Database`, with the feature `sqlite` |
//! | tell a kernel's function, precision or collective from its name | [`kernel`] |
//! | nest events by their times | [`Ancestors`] |
//! | put a time or a share in a finding | [`words`] |
//! | go on past a bad file | [`SkippedFiles`] |
//! | build sample captures in | [`samples!`] |
//!
//! ```
//! use wmk_input::{Source, Table, Unit};
//!
//! const NAME: &[&str] = &["Name", "Op Name"];
//! const TIME: &[&str] = &["Duration(us)"];
//!
//! // In `probe`: `Head::read(path)?.has_columns(&[NAME, TIME])`. In `import`: `Table::open(path, ..)`.
//! let text = "Exported on Monday\r\nDURATION (us);op name\r\n12,5;conv1\r\nN/A;relu\r\n";
//! let mut table = Table::new(Source::from_bytes("ops.csv", text)?, &[NAME, TIME])?;
//! let (name, time) = (table.column(NAME), table.column(TIME));
//! let mut operators = Vec::new();
//! while let Some(row) = table.next_row()? {
//!     match row.nanos(time, Unit::Micros) {
//!         Some(nanos) => operators.push((row.text(name).into_owned(), nanos)),
//!         None => row.skip_for(time),
//!     }
//! }
//! assert_eq!(operators, [("conv1".to_owned(), 12_500)]);
//!
//! let (mut health, mut findings) = (wmk_plugin_api::Health::default(), Vec::new());
//! table.finish().report(&mut health, &mut findings);
//! assert_eq!((health.records, health.skipped), (2, 1));
//! # Ok::<(), wmk_plugin_api::Error>(())
//! ```

#![warn(missing_docs)]

mod ancestors;
mod blocks;
pub mod codes;
mod digits;
mod head;
pub mod json;
pub mod kernel;
pub mod limits;
mod lines;
mod losses;
mod masks;
mod number;
pub mod parallel;
mod samples;
mod skipped;
mod source;
#[cfg(feature = "sqlite")]
pub mod sqlite;
mod table;
#[cfg(test)]
mod tests;
pub mod words;

pub use ancestors::Ancestors;
pub use head::Head;
pub use lines::{Line, Lines, strip_ansi};
pub use losses::Losses;
pub use number::{Lenient, Millionths, Number, Unit};
pub use skipped::SkippedFiles;
pub use source::{NOT_UTF8, Source};
pub use table::{Column, ColumnGroup, Row, Rows, Table};
