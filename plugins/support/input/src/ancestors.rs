//! Finding each event's parent where a capture names none.

use std::ops::Range;

/// The events of one thread that may still hold a later one, outermost first. Enter a parent before its children.
#[derive(Clone)]
pub struct Ancestors<T>(Vec<T>);

impl<T> Default for Ancestors<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Copy> Ancestors<T> {
    /// Opens `event`, and returns its parent: the innermost open event that `holds` it. Those inside that one close.
    #[inline]
    pub fn enter(&mut self, event: T, holds: impl Fn(T) -> bool) -> Option<T> {
        while self.0.pop_if(|outer| !holds(*outer)).is_some() {}
        let parent = self.0.last().copied();
        self.0.push(event);
        parent
    }
}

impl<T: Copy> Ancestors<(T, i64)> {
    /// Enters events in order of their starts. Rounding may make one end `slack` later than its parent.
    #[inline]
    pub fn enter_at(&mut self, event: T, time: Range<i64>, slack: i64) -> Option<T> {
        let parent = self.enter((event, time.end), |(_, end)| time.start < end && time.end - slack <= end);
        parent.map(|(parent, _)| parent)
    }
}
