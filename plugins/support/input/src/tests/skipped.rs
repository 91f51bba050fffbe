use wmk_plugin_api::{Error, ErrorKind, Severity};

use crate::SkippedFiles;

fn skipped(errors: impl IntoIterator<Item = Error>) -> SkippedFiles {
    let mut skipped = SkippedFiles::default();
    skipped.extend(errors);
    skipped
}

#[test]
fn with_no_profile_the_first_damaged_file_is_the_error() {
    let errors = [Error::not_mine("a"), Error::empty("b"), Error::broken("c: cut off"), Error::broken("d")];
    assert_eq!(skipped(errors).finish(0), Err(Error::broken("none of 4 files is usable; c: cut off")));
    assert_eq!(skipped([Error::empty("b")]).finish(0), Err(Error::empty("b")));
    assert_eq!(skipped([]).finish(0).unwrap_err().kind, ErrorKind::NotMine);
}

#[test]
fn with_a_profile_each_skipped_file_is_a_finding() {
    let findings = skipped([Error::broken("a"), Error::needs_conversion("b")]).finish(1).unwrap().findings;
    let seen: Vec<_> = findings.iter().map(|finding| (&*finding.code, &*finding.message, finding.severity)).collect();
    assert_eq!(seen, [("skipped_file", "a", Severity::Warning), ("skipped_file", "b", Severity::Info)]);
}

#[test]
fn an_errors_next_step_becomes_the_findings_advice() {
    let [finding] = skipped([Error::broken("a: cut off\nCopy it again.")]).into_findings().try_into().unwrap();
    assert_eq!(finding.message, "a: cut off");
    assert_eq!(finding.advice, "The other files were read without it. Copy it again.");
}
