//! The tasks of a device's engines, where a capture has them. An operator's span also holds the waits between those.

use wmk_plugin_api::ScopeKind;

use super::activity::Activity;
use super::union::Union;
use super::view::View;
use crate::report::Measure;
use crate::stats::ratio;

/// The part of the time under operators in which no task ran.
pub fn stalled_share(view: &View, activity: &Activity) -> Option<f64> {
    view.profile.scopes.iter().find(|scope| scope.kind == ScopeKind::Task)?;
    let mut busy = Union::default();
    for span in view.leaders().map(|placed| placed.span) {
        let is_task = view.scope_kind(span.subject) == Some(ScopeKind::Task);
        if is_task && view.counts(&span) && view.measure(span.track) == Measure::TimeNs {
            busy.add(span.start, span.end());
        }
    }
    let working = ratio(busy.length as f64, activity.computing_ns() as f64).filter(|&share| share > 0.0)?;
    Some((1.0 - working).max(0.0))
}
