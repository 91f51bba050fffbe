//! The results, for people and for CI.

use std::fmt::Write;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wmk_plugin_api::Manifest;

/// The result of every check on one plugin.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Report {
    /// The plugin's name, or its library's if it never gave one.
    pub plugin: String,
    /// The plugin's version.
    pub version: Option<String>,
    /// No check failed.
    pub passed: bool,
    /// Always the same checks, in the same order.
    pub checks: Vec<Outcome>,
}

/// The result of one check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Outcome {
    /// A stable name, such as `ids-resolve`.
    pub id: String,
    /// What must hold.
    pub rule: String,
    /// Whether it does.
    pub status: Status,
    /// The offending value, or why the check didn't run.
    pub detail: Option<String>,
}

/// How a check ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// It ran, and the rule holds.
    Passed,
    /// The rule is broken.
    Failed,
    /// It could not run.
    Skipped,
}

impl Report {
    pub(crate) fn new(library: &Path, manifest: Option<&Manifest>, checks: Vec<Outcome>) -> Self {
        let file = || library.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Self {
            plugin: manifest.map_or_else(file, |manifest| manifest.name.clone()),
            version: manifest.map(|manifest| manifest.version.to_string()),
            passed: checks.iter().all(|check| check.status != Status::Failed),
            checks,
        }
    }

    /// How many checks ended this way.
    pub fn count(&self, status: Status) -> usize {
        self.checks.iter().filter(|check| check.status == status).count()
    }

    /// The report as JUnit XML, with a test case for each check.
    pub fn to_junit(&self) -> String {
        let suite = escape(&format!("wmk.conformance.{}", self.plugin));
        let (tests, failures, skipped) = (self.checks.len(), self.count(Status::Failed), self.count(Status::Skipped));
        let counts = format!(r#"tests="{tests}" failures="{failures}" errors="0" skipped="{skipped}""#);
        let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
        let _ = writeln!(xml, "<testsuites {counts}>\n  <testsuite name=\"{suite}\" {counts}>");
        for check in &self.checks {
            let (rule, detail) = (escape(&check.rule), escape(check.detail.as_deref().unwrap_or_default()));
            let body = match check.status {
                Status::Passed => String::new(),
                Status::Failed => format!(r#"<failure message="{rule}">{detail}</failure>"#),
                Status::Skipped => format!(r#"<skipped message="{detail}"/>"#),
            };
            let _ = writeln!(xml, r#"    <testcase classname="{suite}" name="{}">{body}</testcase>"#, check.id);
        }
        xml + "  </testsuite>\n</testsuites>\n"
    }
}

fn escape(text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;");
    // XML can't hold these at all, and a plugin's message may have any.
    text.replace(|c: char| c.is_control() && c != '\n' || matches!(c, '\u{fffe}' | '\u{ffff}'), "\u{fffd}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn junit_tells_the_three_results_apart_and_escapes_a_plugins_words() {
        let outcome = |id: &str, status, detail: Option<&str>| Outcome {
            id: id.to_owned(),
            rule: "a rule".to_owned(),
            status,
            detail: detail.map(str::to_owned),
        };
        let checks = vec![
            outcome("a", Status::Passed, None),
            outcome("b", Status::Failed, Some("<&\0")),
            outcome("c", Status::Skipped, Some("\"no\"")),
        ];
        let expected = r#"<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="3" failures="1" errors="0" skipped="1">
  <testsuite name="wmk.conformance.x" tests="3" failures="1" errors="0" skipped="1">
    <testcase classname="wmk.conformance.x" name="a"></testcase>
    <testcase classname="wmk.conformance.x" name="b"><failure message="a rule">&lt;&amp;�</failure></testcase>
    <testcase classname="wmk.conformance.x" name="c"><skipped message="&quot;no&quot;"/></testcase>
  </testsuite>
</testsuites>
"#;
        assert_eq!(Report::new(Path::new("x"), None, checks).to_junit(), expected);
    }
}
