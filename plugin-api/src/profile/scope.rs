//! Scopes: everything that takes time and is not an operator.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Subject, Totals};

/// A run, a submission, a compile stage or a host call. Its cost includes its children's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Scope {
    /// The vendor's name.
    pub name: String,
    /// Decides where its self time goes in the budget.
    pub kind: ScopeKind,
    /// The earlier scope that holds its samples and totals. A span names its own parent.
    pub parent: Option<Subject>,
    /// Cost that no event carries.
    pub totals: Option<Totals>,
    /// Its children run side by side, so they may add up to more than it does.
    pub overlapping: bool,
}

impl Scope {
    /// A scope with no parent.
    pub fn new(name: impl Into<String>, kind: ScopeKind) -> Self {
        Self { name: name.into(), kind, ..Self::default() }
    }
}

/// What a scope's own time is spent on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ScopeKind {
    /// One whole inference, outermost. Its events give latency, and the budget divides it.
    Run,
    /// Loading or compiling. It and its children form a tree apart from inference.
    Load,
    /// Getting work to the device and back: dispatch overhead in the budget.
    Dispatch,
    /// Waiting on or in the device: waiting in the budget.
    Wait,
    /// Holds operators, as an executor or a queue submission does: `[unaccounted]` in the budget.
    Execute,
    /// A call of the vendor's API, or a marker in the user's code.
    HostCall,
    /// An allocation or release.
    Memory,
    /// One engine's part of an operator, which is shown but already counted.
    Task,
    /// Anything else: `[unaccounted]` in the budget.
    #[default]
    #[serde(other)]
    Other,
}
