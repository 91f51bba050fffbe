//! The fast path: recognises a line whose texts have been parsed before, and reads only its numbers.
//!
//! Nine tenths of a line are arguments that no report uses. Vectorised search finds the four that matter, and
//! anything that is not spelled exactly as the runtime writes it is left to the full parser.

use memchr::arch::all::packedpair::HeuristicFrequencyRank;
use memchr::memmem::{Finder, FinderBuilder};
use rustc_hash::FxHashMap;

use crate::recording::{Effect, Recording};

/// How the runtime starts every event.
pub(crate) const EVENT_START: &[u8] = br#"{"cat" : ""#;
/// Bounds the memory that ever-changing shapes take.
const MAX_KNOWN: usize = 1 << 16;

/// A line cut into its numbers and its texts.
pub(crate) struct Pieces<'a> {
    /// The category and the ids of the process and the thread.
    lane: &'a [u8],
    start: i64,
    duration: i64,
    name: &'a [u8],
    /// The type, the provider, and the shapes of inputs and outputs.
    arguments: [&'a [u8]; 4],
}

impl Pieces<'_> {
    fn texts(&self) -> [&[u8]; 6] {
        let [op_name, provider, inputs, outputs] = self.arguments;
        [self.lane, self.name, op_name, provider, inputs, outputs]
    }

    fn write_key(&self, key: &mut Vec<u8>) {
        key.clear();
        for text in self.texts() {
            key.extend_from_slice(text);
            key.push(b'\n');
        }
    }

    fn has_key(&self, key: &[u8]) -> bool {
        self.texts().iter().try_fold(key, |key, text| key.strip_prefix(*text)?.strip_prefix(b"\n")).is_some()
    }
}

struct Known {
    key: Box<[u8]>,
    effect: Effect,
    /// What followed it last time. Every run repeats the same nodes, so this saves nearly every look-up.
    next: usize,
}

pub(crate) struct Shortcut {
    name_end: Finder<'static>,
    op_name: Finder<'static>,
    provider: Finder<'static>,
    shape: Finder<'static>,
    second_event: Finder<'static>,
    known: Vec<Known>,
    positions: FxHashMap<Box<[u8]>, usize>,
    previous: usize,
    key: Vec<u8>,
}

impl Shortcut {
    pub fn new() -> Self {
        Self {
            name_end: finder(NAME_END),
            op_name: finder(r#""op_name""#),
            provider: finder(r#""provider""#),
            shape: finder(r#"put_type_shape""#),
            second_event: finder(r#""ph""#),
            known: Vec::new(),
            positions: FxHashMap::default(),
            previous: 0,
            key: Vec::new(),
        }
    }

    /// Cuts up a line that holds exactly one event, in the runtime's own spelling.
    pub fn split<'a>(&self, line: &'a [u8]) -> Option<Pieces<'a>> {
        let rest = line.strip_prefix(EVENT_START)?.strip_suffix(b"},")?;
        // The first `u` is that of `dur`.
        let (lane, rest) = rest.split_at(memchr::memchr(b'u', rest)?);
        let (duration, rest) = microseconds(rest.strip_prefix(br#"ur" :"#)?)?;
        let (start, rest) = microseconds(rest.strip_prefix(br#","ts" :"#)?)?;
        let rest = rest.strip_prefix(br#","ph" : "X","name" :""#)?;
        let (name, args) = rest.split_at(self.name_end.find(rest)?);
        if !args.ends_with(b"}") || self.second_event.find(rest).is_some() {
            return None;
        }
        let (first, rest) = shapes(&self.shape, args)?;
        let (second, _) = shapes(&self.shape, rest)?;
        let [inputs, outputs] = if first.starts_with(b"n") { [first, second] } else { [second, first] };
        let arguments = [text(&self.op_name, args)?, text(&self.provider, args)?, inputs, outputs];
        Some(Pieces { lane, start, duration, name, arguments })
    }

    /// Adds the event to the recording if one with the same texts has been [learnt](Self::learn).
    pub fn repeat(&mut self, pieces: &Pieces, recording: &mut Recording) -> bool {
        let expected = self.known.get(self.previous).map(|previous| previous.next);
        let position = match expected.filter(|&next| pieces.has_key(&self.known[next].key)) {
            Some(position) => position,
            None => {
                pieces.write_key(&mut self.key);
                let Some(&position) = self.positions.get(&*self.key) else { return false };
                self.known[self.previous].next = position;
                position
            }
        };
        self.previous = position;
        recording.records += 1;
        if let Effect::Span(subject, track) = self.known[position].effect {
            recording.push(subject, track, pieces.start, pieces.duration);
        }
        true
    }

    /// Remembers what the full parser made of a line.
    pub fn learn(&mut self, pieces: &Pieces, effect: Effect) {
        if self.known.len() == MAX_KNOWN {
            self.known.clear();
            self.positions.clear();
        }
        pieces.write_key(&mut self.key);
        self.previous = self.known.len();
        self.positions.insert(self.key[..].into(), self.previous);
        self.known.push(Known { key: self.key[..].into(), effect, next: 0 });
    }
}

/// A search stops wherever two chosen letters of its text match. These pairs never do elsewhere in the arguments.
struct RareInArguments;

impl HeuristicFrequencyRank for RareInArguments {
    fn rank(&self, byte: u8) -> u8 {
        b"yvg{hmp".iter().position(|&rare| rare == byte).map_or(u8::MAX, |position| position as u8)
    }
}

fn finder(text: &'static str) -> Finder<'static> {
    FinderBuilder::new().build_forward_with_ranker(RareInArguments, text)
}

/// What follows an event's name.
pub(crate) const NAME_END: &str = r#"","args" : {"#;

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

/// The text of the argument that `key` finds; empty if there is none.
#[inline]
fn text<'a>(key: &Finder, args: &'a [u8]) -> Option<&'a [u8]> {
    let Some(at) = key.find(args) else { return Some(&[]) };
    let value = args[at + key.needle().len()..].strip_prefix(br#" : ""#)?;
    let end = memchr::memchr2(b'"', b'\\', value)?;
    (value[end] == b'"').then(|| &value[..end])
}

/// The next list of shapes, from the `n` of `input` or the `t` of `output`, and what follows it.
#[inline]
fn shapes<'a>(key: &Finder, args: &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let Some(at) = key.find(args) else { return Some((&[], &[])) };
    let value = at + key.needle().len() + " : [".len();
    if !args.get(..value)?.ends_with(b" : [") {
        return None;
    }
    let mut end = value;
    while *args.get(end)? != b']' {
        end += memchr::memchr(b'}', &args[end..])? + 1;
    }
    Some((&args[at.checked_sub(1)?..end], &args[end..]))
}
