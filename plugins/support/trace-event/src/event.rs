//! One event, whose fields are parsed only when asked for.

use std::borrow::Cow;

use wmk_input::json::Item;
use wmk_input::{Number, Unit};
use wmk_plugin_api::MAX_DURATION;

use crate::members::{Member, Members};

/// What kind of event it is: the format's `ph`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Phase {
    /// Has a start and a duration.
    Complete,
    /// A moment.
    Instant,
    /// One end of an arrow that a viewer draws between two events.
    Flow,
    /// A counter's reading.
    Counter,
    /// Names a process or a thread.
    Metadata,
    /// Any other, such as the two halves of a span, which none of the profilers that are read writes.
    Other,
}

/// A field's value. That of a missing field is empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Value<'a>(&'a str);

impl<'a> Value<'a> {
    /// As it stands in the file.
    #[inline]
    pub fn json(self) -> &'a str {
        self.0
    }

    /// A string's content, or any other value as it stands. Empty for `null`.
    #[inline]
    pub fn text(self) -> Cow<'a, str> {
        let bare = self.unquoted();
        if memchr::memchr(b'\\', bare.as_bytes()).is_none() {
            return bare.into();
        }
        // A Windows path may have been written without escaping.
        serde_json::from_str(self.0).map_or(bare.into(), Cow::Owned)
    }

    /// As [`Self::text`], but with any escapes left in: quicker, for comparing and hashing.
    #[inline]
    pub fn unquoted(self) -> &'a str {
        let inside = self.0.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        inside.unwrap_or(if self.0 == "null" { "" } else { self.0 })
    }

    /// A number, in quotes or not.
    #[inline]
    pub fn number(self) -> Option<Number> {
        Some(self.unquoted()).filter(|text| !text.is_empty()).and_then(Number::parse)
    }

    /// A whole number that is not negative, in quotes or not.
    #[inline]
    pub fn count(self) -> Option<u64> {
        self.number()?.to_u64()
    }

    /// Whether the event has this field.
    #[inline]
    pub fn exists(self) -> bool {
        !self.0.is_empty()
    }
}

/// One event.
pub struct Event<'a> {
    /// `ph`
    pub phase: Phase,
    /// `cat`
    pub category: Value<'a>,
    /// `name`
    pub name: Value<'a>,
    /// `pid`, a number or a text.
    pub process: Value<'a>,
    /// `tid`, a number or a text.
    pub thread: Value<'a>,
    start: Value<'a>,
    duration: Value<'a>,
    members: &'a Members,
    item: &'a Item<'a>,
}

impl<'a> Event<'a> {
    /// `members` is only room to work in, which all events share.
    pub(crate) fn parse(item: &'a Item<'a>, members: &'a mut Members) -> Option<Self> {
        members.split(item.text())?;
        let [category, name, process, thread, start, duration] = Default::default();
        let (phase, members) = (Phase::Other, &*members);
        let mut event = Self { phase, category, name, process, thread, start, duration, members, item };
        for member in &members.fields {
            let value = event.value_of(member);
            match &item.text().as_bytes()[member.key.clone()] {
                b"ph" => event.phase = Phase::of(value.unquoted()),
                b"cat" => event.category = value,
                b"name" => event.name = value,
                b"pid" => event.process = value,
                b"tid" => event.thread = value,
                b"ts" => event.start = value,
                b"dur" => event.duration = value,
                _ => {}
            }
        }
        Some(event)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.members.fields.is_empty()
    }

    #[inline]
    fn value_of(&self, member: &Member) -> Value<'a> {
        Value(&self.item.text()[member.value.clone()])
    }

    /// One of its `args`.
    #[inline]
    pub fn arg(&self, key: &str) -> Value<'a> {
        let text = self.item.text().as_bytes();
        let is_it = |member: &&Member| member.key.len() == key.len() && text[member.key.clone()] == *key.as_bytes();
        self.members.args.iter().find(is_it).map(|member| self.value_of(member)).unwrap_or_default()
    }

    /// Its `ts` in nanoseconds, for an event that has no duration.
    pub fn start(&self) -> Option<i64> {
        self.start.number()?.nanos(Unit::Micros).map(u64::cast_signed)
    }

    /// Its start and its duration in nanoseconds. Where they are unusable, the event is counted as skipped.
    #[inline]
    pub fn times_or_skip(&self) -> Option<(i64, i64)> {
        let nanos = |value: Value<'_>| value.number()?.nanos(Unit::Micros).map(u64::cast_signed);
        let times = nanos(self.start).zip(nanos(self.duration));
        let times =
            times.filter(|&(start, duration)| duration <= MAX_DURATION && start.checked_add(duration).is_some());
        if times.is_none() {
            self.skip("its `ts` or `dur` is missing, negative or huge");
        }
        times
    }

    /// Counts the event as skipped.
    pub fn skip(&self, why: &str) {
        self.item.skip(why);
    }
}

impl Phase {
    #[inline]
    fn of(letter: &str) -> Self {
        match letter {
            "X" => Self::Complete,
            "i" | "I" => Self::Instant,
            "s" | "t" | "f" => Self::Flow,
            "C" => Self::Counter,
            "M" => Self::Metadata,
            _ => Self::Other,
        }
    }
}
