//! The operating system: files that appear whole, clean-up, the console and the log. It uses no other folder.

pub mod cleanup;
pub mod console;
#[cfg(any(windows, test))]
pub mod counters;
pub mod load;
pub mod logging;
pub mod os;
pub mod resources;
pub mod shell;
pub mod staged;
pub mod text;
pub mod threads;
pub mod unpack;
#[cfg(windows)]
mod windows;
