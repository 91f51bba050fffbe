//! The operators, scopes and tracks that spans refer to, each added at its first use.

use rustc_hash::FxHashMap;
use wmk_plugin_api::{
    Finding, Metric, MetricRole, Profile, Scope, ScopeKind, Subject, Timebase, Track, TrackId, TrackKind, Unit,
};

use crate::function;
use crate::record::{Clock, FunctionId, Operation, Queue, Timed, device_name};

const UNNAMED_FUNCTIONS: &str = "unnamed_functions";

/// How far a span converted from ticks may stick out of its parent: each start and duration is rounded by itself.
pub const ROUNDING_NS: i64 = 2;

#[derive(Default)]
pub struct Catalogue {
    pub profile: Profile,
    /// One for each operator. Names may come later in the file than spans do.
    functions: Vec<Function>,
    operators: FxHashMap<(u32, FunctionId), u32>,
    /// The function of the last dispatch.
    latest: u32,
    scopes: FxHashMap<Operation, Subject>,
    tracks: FxHashMap<Queue, TrackId>,
    submitting: Option<(Subject, TrackId)>,
}

#[derive(Default)]
struct Function {
    /// The device that it ran on, and its id.
    key: (u32, FunctionId),
    /// The one that last followed it. Programs repeat themselves, so this spares most look-ups.
    next: u32,
    calls: u64,
    tiles: u64,
    tile_time_ns: u64,
}

impl Catalogue {
    /// Also adds a dispatch's tiles to those of its function.
    #[inline(always)]
    pub fn subject(&mut self, timed: &Timed) -> Subject {
        if timed.operation != Operation::DISPATCH {
            return self.scope(timed.operation);
        }
        let key = (timed.queue.device, timed.function);
        let index = match self.functions.get(self.latest as usize) {
            Some(latest) if self.functions[latest.next as usize].key == key => latest.next,
            _ => self.find(key),
        };
        self.latest = index;
        let function = &mut self.functions[index as usize];
        function.calls += 1;
        function.tiles = function.tiles.saturating_add(timed.details.tiles);
        function.tile_time_ns = function.tile_time_ns.saturating_add(timed.details.tile_time_ns);
        Subject::operator(index)
    }

    #[inline(never)]
    fn find(&mut self, key: (u32, FunctionId)) -> u32 {
        let index = *self.operators.entry(key).or_insert_with(|| {
            self.functions.push(Function { key, ..Function::default() });
            self.functions.len() as u32 - 1
        });
        self.functions[self.latest as usize].next = index;
        index
    }

    fn scope(&mut self, operation: Operation) -> Subject {
        let kind = || match operation.name() {
            "execute" => ScopeKind::Execute,
            "barrier" => ScopeKind::Wait,
            "alloca" | "dealloca" => ScopeKind::Memory,
            "host_call" => ScopeKind::HostCall,
            _ => ScopeKind::Other,
        };
        *self.scopes.entry(operation).or_insert_with(|| {
            let mut scope = Scope::new(operation.name(), kind());
            // Dispatches with no barrier between them run side by side.
            scope.overlapping = operation == Operation::EXECUTE;
            self.profile.add_scope(scope)
        })
    }

    /// A CPU is its own device, so its host spans are the times at which the work really ran.
    pub fn track(&mut self, queue: Queue, clock: Clock, has_fit: bool) -> TrackId {
        *self.tracks.entry(queue).or_insert_with(|| {
            let mut name = format!("{} queue {}", device_name(queue.device), queue.ordinal);
            if queue.stream != u64::from(queue.ordinal) {
                name += &format!(" stream {}", queue.stream);
            }
            let timebase = if clock == Clock::Host || has_fit { Timebase::Device } else { Timebase::Cycles };
            let mut track = Track::new(name, TrackKind::Queue, timebase);
            track.resolution = if has_fit { ROUNDING_NS.cast_unsigned() } else { 0 };
            track.device = Some(device_name(queue.device));
            track.submissions = Some(0);
            self.profile.add_track(track)
        })
    }

    pub fn count_submission(&mut self, track: TrackId) {
        *self.profile.tracks[track.0 as usize].submissions.get_or_insert(0) += 1;
    }

    /// The scope and track of the moment at which work is handed to a queue.
    pub fn submitting(&mut self) -> (Subject, TrackId) {
        *self.submitting.get_or_insert_with(|| {
            let track = self.profile.add_track(Track::new("host", TrackKind::Thread, Timebase::Host));
            (self.profile.add_scope(Scope::new("submit", ScopeKind::HostCall)), track)
        })
    }

    pub fn finish(self, names: &FxHashMap<FunctionId, String>) -> Profile {
        let Self { mut profile, functions, .. } = self;
        let mut unnamed = 0;
        for Function { key: (_, id), calls, tiles, tile_time_ns, .. } in &functions {
            let name = names.get(id).filter(|name| !name.is_empty()).cloned().unwrap_or_else(|| {
                unnamed += 1;
                format!("executable {} function {}", id.executable, id.ordinal)
            });
            let mut operator = function::operator(&name);
            if *tiles > 0 {
                let means = [("tiles", tiles), ("tile_time_ns", tile_time_ns)];
                operator.metrics = means.map(|(name, &sum)| (name.to_owned(), sum as f64 / *calls as f64)).into();
            }
            profile.add_operator(operator);
        }
        if functions.iter().any(|function| function.tiles > 0) {
            profile.metrics = vec![
                Metric::new("tiles", Unit::Count, MetricRole::Other, "Workgroups that the CPU's workers ran"),
                Metric::new("tile_time_ns", Unit::Ns, MetricRole::Engine, "Time in tiles, summed over the workers"),
            ];
        }
        if unnamed > 0 {
            let message = format!("{unnamed} functions have no name in the capture, and are shown by number");
            let advice = "Add `executable-metadata` to --device_profiling_mode.";
            profile.findings.push(Finding::info(UNNAMED_FUNCTIONS, message, advice));
        }
        profile
    }
}
