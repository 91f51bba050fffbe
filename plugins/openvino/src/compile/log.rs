//! What the NPU compiler prints, which is often the only place where it gives a cause.
//!
//! ```text
//! [WARNING] 10:00:00.100 [options-parser] Compilation option 'x=1' is not valid and will be ignored
//! [ERROR] 10:00:00.200 [vpux-compiler] ConvertPrecisionToFP Pass failed : Invalid type of parent operation
//! [ERROR] 10:00:00.300 [vpux-compiler] Failed Pass ConvertPrecisionToFP on Operation loc(..)      says nothing new
//! ```

use std::path::Path;

use wmk_input::Lines;
use wmk_plugin_api::Finding;

use crate::codes;

#[derive(Default)]
pub struct Log {
    pub errors: Vec<String>,
    /// What the parser of `NPU_COMPILATION_MODE_PARAMS` warns of.
    pub option_warnings: Vec<String>,
}

impl Log {
    /// Empty if there is no such file, as the compile's result stands without it.
    pub fn read(path: Option<&Path>) -> Self {
        let mut log = Self::default();
        let Some(mut lines) = path.and_then(|path| Lines::open(path).ok()).map(Lines::lossy) else { return log };
        while let Ok(Some(line)) = lines.next_line() {
            log.add(&line.plain());
        }
        log
    }

    pub fn add(&mut self, line: &str) {
        let Some((level, rest)) = line.trim().split_once("] ") else { return };
        let Some((source, text)) = rest.split_once("] ") else { return };
        let list = match level {
            "[ERROR" if !text.starts_with("Failed Pass ") => &mut self.errors,
            "[WARNING" if source.ends_with("[options-parser") => &mut self.option_warnings,
            _ => return,
        };
        // Options are parsed more than once.
        if list.last().is_none_or(|last| last != text.trim()) {
            list.push(text.trim().to_owned());
        }
    }

    pub fn ignored_options(&self) -> impl Iterator<Item = Finding> {
        self.option_warnings.iter().map(|warning| {
            let advice = "Take it out of NPU_COMPILATION_MODE_PARAMS.";
            Finding::warning(codes::UNKNOWN_OPTION, format!("the NPU compiler says: {warning}"), advice)
        })
    }
}
