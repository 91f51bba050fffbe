//! The fast path: recognises a line whose texts have been parsed before, and reads only its numbers.
//!
//! Nine tenths of a line are arguments that no report uses, and their order changes from line to line. One vectorised
//! pass finds the four that matter. Anything that is not spelled exactly as the runtime writes it is left to the full
//! parser.

use fearless_simd::Simd;
use memchr::memmem;
use rustc_hash::FxHashMap;

use crate::arguments::{self, KEYS};
use crate::recording::{Effect, Recording};

/// How the runtime starts every event.
pub(crate) const EVENT_START: &[u8] = br#"{"cat" : ""#;
/// What follows an event's name.
pub(crate) const NAME_END: &str = r#"","args" : {"#;
/// Bounds the memory that ever-changing shapes take.
const MAX_KNOWN: usize = 1 << 16;

/// The lane (category, process and thread), the name, and the value of each of [`KEYS`].
type Texts = [Box<[u8]>; 6];

/// A line's numbers, and where its texts start.
pub(crate) struct Pieces<'a> {
    start: i64,
    duration: i64,
    /// Each of [`Texts`], from its start to the end of the line, since a comparison needn't know where it ends. Empty
    /// for an argument that the line lacks.
    texts: [&'a [u8]; 6],
}

impl<'a> Pieces<'a> {
    /// Cuts up a line that holds exactly one event, in the runtime's own spelling.
    #[inline(always)]
    pub fn of<S: Simd>(simd: S, line: &'a [u8]) -> Option<Self> {
        let lane = line.strip_prefix(EVENT_START).filter(|rest| rest.ends_with(b"}},"))?;
        let (duration, rest) = microseconds(lane[lane_length(lane)?..].strip_prefix(br#"r" :"#)?)?;
        let (start, rest) = microseconds(rest.strip_prefix(br#","ts" :"#)?)?;
        let name = rest.strip_prefix(br#","ph" : "X","name" :""#)?;
        let [op_name, provider, inputs, outputs] = arguments::find(simd, name)?;
        Some(Self { start, duration, texts: [lane, name, op_name, provider, inputs, outputs] })
    }

    #[inline]
    fn has(&self, known: &Texts) -> bool {
        self.texts.iter().zip(known).all(|(rest, text)| rest.starts_with(text) && rest.is_empty() == text.is_empty())
    }

    /// The texts, each with its closing characters so that none is the start of another.
    fn to_texts(&self) -> Option<Texts> {
        let [lane, name, op_name, provider, inputs, outputs] = self.texts;
        let name = &name[..memmem::find(name, NAME_END.as_bytes())? + NAME_END.len()];
        let lane = &lane[..lane_length(lane)?];
        Some([lane, name, value(op_name)?, value(provider)?, value(inputs)?, value(outputs)?].map(Box::from))
    }
}

struct Known {
    texts: Texts,
    effect: Effect,
    /// What followed it last time. Every run repeats the same nodes, so this saves nearly every look-up.
    next: usize,
}

/// The lines that the full parser has read.
#[derive(Default)]
pub(crate) struct Shortcut {
    known: Vec<Known>,
    positions: FxHashMap<Texts, usize>,
    previous: usize,
}

impl Shortcut {
    /// Adds the event to the recording if one with the same texts has been [learnt](Self::learn).
    #[inline]
    pub fn repeat(&mut self, pieces: &Pieces, recording: &mut Recording) -> bool {
        let expected = self.known.get(self.previous).map(|previous| previous.next);
        let position = expected.filter(|&next| pieces.has(&self.known[next].texts));
        let Some(position) = position.or_else(|| self.look_up(pieces)) else { return false };
        self.previous = position;
        recording.tally.records += 1;
        if let Effect::Span(subject, track) = self.known[position].effect {
            recording.push(subject, track, pieces.start, pieces.duration);
        }
        true
    }

    #[cold]
    fn look_up(&mut self, pieces: &Pieces) -> Option<usize> {
        let position = *self.positions.get(&pieces.to_texts()?)?;
        self.known[self.previous].next = position;
        Some(position)
    }

    /// Remembers what the full parser made of a line, unless that saw an argument which the fast path missed.
    pub fn learn(&mut self, pieces: &Pieces, effect: Effect) {
        let is_missed =
            |(key, value): (&&[u8], &&[u8])| value.is_empty() && memmem::find(pieces.texts[1], key).is_some();
        let Some(texts) = pieces.to_texts().filter(|_| !KEYS.iter().zip(&pieces.texts[2..]).any(is_missed)) else {
            return;
        };
        if self.known.len() == MAX_KNOWN {
            *self = Self::default();
        }
        self.previous = self.known.len();
        self.positions.insert(texts.clone(), self.previous);
        self.known.push(Known { texts, effect, next: 0 });
    }
}

/// The lane ends with the first `u`, which is that of `dur`.
#[inline]
fn lane_length(lane: &[u8]) -> Option<usize> {
    Some(memchr::memchr(b'u', lane)? + 1)
}

/// Reads up to twelve digits, as nanoseconds.
#[inline]
fn microseconds(bytes: &[u8]) -> Option<(i64, &[u8])> {
    let (mut value, mut digits) = (0, 0);
    while let Some(digit @ b'0'..=b'9') = bytes.get(digits).filter(|_| digits < 12) {
        value = value * 10 + i64::from(digit - b'0');
        digits += 1;
    }
    (digits > 0).then(|| (value * 1000, &bytes[digits..]))
}

/// The word in quotes, or the list of shapes, that `rest` starts with. `None` for one with an escape.
fn value(rest: &[u8]) -> Option<&[u8]> {
    let length = match rest {
        [] => 0,
        [b'[', b']', ..] => 2,
        [b'[', ..] => memmem::find(rest, b"}]")? + 2,
        [b'"', word @ ..] => memchr::memchr2(b'"', b'\\', word).filter(|&end| word[end] == b'"')? + 2,
        _ => return None,
    };
    Some(&rest[..length])
}
