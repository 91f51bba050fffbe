//! Findings, with those that were measured kept apart from those that follow from them.

use std::ops::Deref;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wmk_plugin_api::Finding;

/// Reads as all findings, and is stored as one list. Whatever is added counts as measured.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "Vec<Finding>", into = "Vec<Finding>")]
#[schemars(inline, with = "Vec<Finding>", description = "")]
pub struct Findings {
    measured: Vec<Finding>,
    all: Vec<Finding>,
}

impl Findings {
    pub fn push(&mut self, finding: Finding) {
        self.extend([finding]);
    }

    /// Whether a plugin or the run has raised this code. It then knows more than a rule does.
    pub fn has_measured(&self, code: &str) -> bool {
        self.measured.iter().any(|finding| finding.code == code)
    }

    /// Sets what follows from the measurements, and puts the gravest first.
    pub fn set_derived(&mut self, derived: impl IntoIterator<Item = Finding>) {
        self.all = self.measured.iter().cloned().chain(derived).collect();
        crate::codes::put_gravest_first(&mut self.all);
    }

    /// Changes or drops findings of both kinds.
    pub fn edit(&mut self, edit: impl Fn(&mut Vec<Finding>)) {
        edit(&mut self.measured);
        edit(&mut self.all);
    }
}

impl Extend<Finding> for Findings {
    fn extend<I: IntoIterator<Item = Finding>>(&mut self, findings: I) {
        let known = self.measured.len();
        self.measured.extend(findings);
        self.all.extend_from_slice(&self.measured[known..]);
    }
}

impl Deref for Findings {
    type Target = [Finding];

    fn deref(&self) -> &[Finding] {
        &self.all
    }
}

impl From<Vec<Finding>> for Findings {
    fn from(measured: Vec<Finding>) -> Self {
        Self { all: measured.clone(), measured }
    }
}

impl From<Findings> for Vec<Finding> {
    fn from(findings: Findings) -> Self {
        findings.all
    }
}

impl IntoIterator for Findings {
    type Item = Finding;
    type IntoIter = std::vec::IntoIter<Finding>;

    fn into_iter(self) -> Self::IntoIter {
        self.all.into_iter()
    }
}

impl<'a> IntoIterator for &'a Findings {
    type Item = &'a Finding;
    type IntoIter = std::slice::Iter<'a, Finding>;

    fn into_iter(self) -> Self::IntoIter {
        self.all.iter()
    }
}
