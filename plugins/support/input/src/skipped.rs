//! One bad file must not lose the others of its capture.

use wmk_plugin_api::{Error, ErrorKind, Finding, Imported, Result, Severity};

use crate::codes;

/// The files of one import that gave nothing, each with its error.
///
/// ```
/// use wmk_input::SkippedFiles;
/// use wmk_plugin_api::Error;
///
/// let mut skipped = SkippedFiles::default();
/// let outcomes = [Ok("a profile"), Err(Error::broken("b.csv: the file is empty"))];
/// let profiles: Vec<_> = outcomes.into_iter().filter_map(|outcome| skipped.ok_or_skip(outcome)).collect();
/// assert_eq!(skipped.finish(profiles.len())?.findings[0].code, "skipped_file");
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug, Default)]
#[must_use = "finish it, so that no file is dropped without a word"]
pub struct SkippedFiles {
    errors: Vec<Error>,
}

impl SkippedFiles {
    /// Skips a file. The error's message should name it.
    pub fn add(&mut self, error: Error) {
        self.errors.push(error);
    }

    /// What a file gave, or `None` after skipping it.
    pub fn ok_or_skip<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.add(error)).ok()
    }

    /// Whether no file was skipped.
    pub fn is_empty(&self) -> bool {
        self.errors.is_empty()
    }

    /// Ends an import that sent this many profiles. With some, each skipped file is a `skipped_file` finding. With
    /// none, the import fails with the error that is most likely the cause.
    pub fn finish(self, profiles: usize) -> Result<Imported> {
        if profiles == 0 {
            return Err(self.into_error().unwrap_or_else(|| Error::not_mine("no files were given")));
        }
        let mut imported = Imported::default();
        imported.findings = self.into_findings();
        Ok(imported)
    }

    /// The error of an import that gave no profile, or `None` if no file was skipped.
    pub fn into_error(self) -> Option<Error> {
        let count = self.errors.len();
        // A damaged file explains the failure best, and a stray file of another format worst.
        let mut error = self.errors.into_iter().min_by_key(|error| match error.kind {
            ErrorKind::NeedsConversion => 1,
            ErrorKind::Empty => 2,
            ErrorKind::NotMine => 3,
            _ => 0,
        })?;
        if count > 1 {
            error.message = format!("none of {count} files is usable; {}", error.message);
        }
        Some(error)
    }

    /// A `skipped_file` finding for each file. One that only needs converting is no fault, so it is no warning.
    pub fn into_findings(self) -> Vec<Finding> {
        let finding = |error: Error| {
            let severity = if error.kind == ErrorKind::NeedsConversion { Severity::Info } else { Severity::Warning };
            // An error's second line is the step to take.
            let (cause, step) = error.message.split_once('\n').unwrap_or((&error.message, ""));
            let advice = format!("The other files were read without it. {step}");
            Finding::new(severity, codes::SKIPPED_FILE, cause, advice.trim_end())
        };
        self.errors.into_iter().map(finding).collect()
    }
}

impl Extend<Error> for SkippedFiles {
    fn extend<I: IntoIterator<Item = Error>>(&mut self, errors: I) {
        self.errors.extend(errors);
    }
}
