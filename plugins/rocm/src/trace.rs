//! What every reader gives: the events of one process, in no order.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use wmk_input::Losses;
use wmk_plugin_api::{Error, MAX_DURATION, Totals};

use crate::files::Format;

/// A name that many events share.
pub type Name = Rc<String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Kernel,
    Copy,
    /// A packet on a queue that only waits for others.
    Barrier,
    Call,
    Marker,
    Memory,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Event {
    pub start: i64,
    pub duration: i64,
    pub kind: Kind,
    pub name: Name,
    pub device: Option<Name>,
    pub queue: Option<Name>,
    pub stream: Option<Name>,
    /// The thread that made the call, or launched the work.
    pub thread: Option<u32>,
    /// Shared by a call and the work that it started; 0 for none.
    pub correlation: u64,
    pub bytes: Option<u64>,
    pub address: Option<Name>,
    /// Arguments for `--event` and `--trace`.
    pub details: Box<[(Name, Name)]>,
}

/// A counter's value for one dispatch, summed over the hardware's instances, or at one moment.
#[derive(Clone, Debug)]
pub struct Reading {
    pub counter: Name,
    pub device: Option<Name>,
    pub kernel: Option<Name>,
    pub time: Option<i64>,
    pub value: f64,
}

#[derive(Clone)]
pub struct Trace {
    pub format: Format,
    pub sources: Vec<PathBuf>,
    /// Tells it from other processes of the same file.
    pub name: Option<String>,
    pub events: Vec<Event>,
    pub readings: Vec<Reading>,
    /// Costs that come with no timestamps.
    pub totals: BTreeMap<(Kind, Name), Totals>,
    /// The product name of each device.
    pub products: FxHashMap<Name, String>,
    /// The unit of each counter.
    pub units: FxHashMap<Name, String>,
    pub versions: BTreeMap<String, String>,
    pub losses: Vec<Losses>,
    /// Records of a kind that isn't read.
    pub unknown: u64,
    pub wants_details: bool,
    names: FxHashSet<Shared>,
    numbered: FxHashMap<(&'static str, i128), Name>,
}

/// Lets a set of names be searched by `&str`.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Shared(Name);

impl std::borrow::Borrow<str> for Shared {
    fn borrow(&self) -> &str {
        &self.0
    }
}

/// Why [`Trace::event`] gave none.
pub const BAD_TIMES: &str = "its times are missing, reversed or out of range";

impl Trace {
    pub fn new(format: Format, path: &Path, wants_details: bool) -> Self {
        Self {
            format,
            sources: vec![path.to_owned()],
            name: None,
            events: Vec::new(),
            readings: Vec::new(),
            totals: BTreeMap::new(),
            products: FxHashMap::default(),
            units: FxHashMap::default(),
            versions: BTreeMap::new(),
            losses: Vec::new(),
            unknown: 0,
            wants_details,
            names: FxHashSet::default(),
            numbered: FxHashMap::default(),
        }
    }

    pub fn intern(&mut self, text: &str) -> Name {
        if let Some(known) = self.names.get(text) {
            return Rc::clone(&known.0);
        }
        let name = Rc::new(text.to_owned());
        self.names.insert(Shared(Rc::clone(&name)));
        name
    }

    /// `queue 2` for the id `2`. An id that already has a word stays as it is, and an empty one gives none.
    pub fn label(&mut self, word: &str, id: &str) -> Option<Name> {
        let id = id.strip_suffix(".0").unwrap_or(id);
        let has_word = id.starts_with(char::is_alphabetic);
        (!id.is_empty()).then(|| if has_word { self.intern(id) } else { self.intern(&format!("{word} {id}")) })
    }

    /// As [`Self::label`] for a number, which is spelled out once and not for every event.
    pub fn numbered(&mut self, word: &'static str, id: i128) -> Name {
        if let Some(known) = self.numbered.get(&(word, id)) {
            return Rc::clone(known);
        }
        let name = self.intern(&format!("{word} {id}"));
        self.numbered.insert((word, id), Rc::clone(&name));
        name
    }

    /// An event to fill in and push, if its times are sound. A start of 0 is a timestamp that was never taken.
    pub fn event(&mut self, kind: Kind, name: &str, start: Option<u64>, end: Option<u64>) -> Option<Event> {
        let (start, end) = (i64::try_from(start?).ok()?, i64::try_from(end?).ok()?);
        let duration = Some(end - start).filter(|duration| (0..=MAX_DURATION).contains(duration))?;
        // Times count from boot, so an event that starts at 0 and lasts over an hour has only its end.
        if start == 0 && (duration == 0 || duration > 3_600_000_000_000) {
            return None;
        }
        Some(Event {
            start,
            duration,
            kind,
            name: self.name_of(kind, name),
            device: None,
            queue: None,
            stream: None,
            thread: None,
            correlation: 0,
            bytes: None,
            address: None,
            details: Box::default(),
        })
    }

    pub fn name_of(&mut self, kind: Kind, name: &str) -> Name {
        let name = if kind == Kind::Kernel { undecorated(name) } else { name };
        self.intern(if name.is_empty() { "[unnamed]" } else { name })
    }

    /// An event's details, if anyone will look at them. Empty values are left out.
    pub fn details<K, V>(&mut self, pairs: impl IntoIterator<Item = (K, V)>) -> Box<[(Name, Name)]>
    where
        K: AsRef<str>,
        V: AsRef<str>,
    {
        if !self.wants_details {
            return Box::default();
        }
        let pairs = pairs.into_iter().filter(|(_, value)| !value.as_ref().is_empty());
        pairs.map(|(key, value)| (self.intern(key.as_ref()), self.intern(value.as_ref()))).collect()
    }

    pub fn add_totals(&mut self, kind: Kind, name: &str, more: Totals) {
        let name = self.name_of(kind, name);
        let Some(sum) = self.totals.get_mut(&(kind, Rc::clone(&name))) else {
            self.totals.insert((kind, name), more);
            return;
        };
        sum.calls = sum.calls.saturating_add(more.calls);
        sum.time_ns = sum.time_ns.zip(more.time_ns).map(|(a, b)| a.saturating_add(b));
        sum.min_ns = sum.min_ns.zip(more.min_ns).map(|(a, b)| a.min(b));
        sum.max_ns = sum.max_ns.zip(more.max_ns).map(|(a, b)| a.max(b));
    }

    pub fn is_empty(&self) -> bool {
        self.events.is_empty() && self.totals.is_empty() && self.readings.iter().all(|reading| reading.kernel.is_none())
    }

    /// Whether it has calls on the host and no work on a device, as a launcher's own process has.
    pub fn is_host_only(&self) -> bool {
        let has = |kinds: [Kind; 2]| self.events.iter().any(|event| kinds.contains(&event.kind));
        let has_totals = self.totals.keys().any(|(kind, _)| matches!(kind, Kind::Kernel | Kind::Copy));
        let has_work =
            has([Kind::Kernel, Kind::Copy]) || has_totals || self.readings.iter().any(|it| it.kernel.is_some());
        has([Kind::Call, Kind::Marker]) && !has_work
    }

    pub fn why_empty(&self) -> Error {
        let path = self.sources.first().map(|path| path.display().to_string()).unwrap_or_default();
        match self.losses.iter().find_map(Losses::cause) {
            Some(cause) => {
                Error::broken(format!("{path}: no record can be used: {cause}\nUse the profiler's own file."))
            }
            None => Error::empty(format!("{path}: there are no kernel records\n{NO_KERNELS_ADVICE}")),
        }
    }
}

pub const NO_KERNELS_ADVICE: &str = "Capture with `--kernel-trace`, let the program exit normally, and where a launcher \
    starts workers, profile the workers and give wmk all their files.";

/// The traces of a file that may hold several processes. The first carries the file's losses.
pub fn of_file(traces: impl IntoIterator<Item = Trace>, blank: &Trace, losses: Losses) -> Vec<Trace> {
    let mut traces: Vec<Trace> = traces.into_iter().filter(|trace| !trace.is_empty()).collect();
    if traces.is_empty() {
        traces.push(blank.clone());
    }
    if traces.len() > 1 {
        for (index, trace) in traces.iter_mut().enumerate() {
            let process = trace.name.take().map(|name| format!(", {name}")).unwrap_or_default();
            trace.name = Some(format!("capture {}{process}", index + 1));
        }
    }
    traces[0].losses.push(losses);
    traces
}

/// Thread ids are 32 bits wide on Linux and Windows.
pub fn thread(id: Option<u64>) -> Option<u32> {
    id?.try_into().ok()
}

/// The API that a function belongs to, as the prefix of its names.
pub fn api(function: &str) -> Option<&'static str> {
    let function = function.strip_prefix("__").unwrap_or(function);
    let follows = |prefix: &&str| {
        function.strip_prefix(prefix).is_some_and(|rest| prefix.ends_with('_') || rest.starts_with(char::is_uppercase))
    };
    ["hip", "hsa_", "roctx", "nccl", "rocDec", "rocJpeg"].into_iter().find(follows)
}

/// A kernel's name without the quotes and the descriptor suffix that the legacy tools leave on it.
fn undecorated(name: &str) -> &str {
    let name = name.trim();
    let name = name.strip_prefix('"').and_then(|name| name.strip_suffix('"')).unwrap_or(name);
    [" [clone .kd]", " (.kd)", ".kd"].into_iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name)
}
