//! A trace as a profile: operators, typed tracks, nested calls and flows.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use wmk_input::{Ancestors, kernel};
use wmk_plugin_api::{
    Attribute, Class, CounterSample, Device, DeviceKind, Finding, Flow, Metric, MetricRole, Operator, Profile,
    QueueOperation, QueueOperations, Role, Scope, ScopeKind, Sink, Span, SpanId, StringId, Subject, Timebase, Totals,
    Track, TrackId, TrackKind, Unit, Value,
};

use crate::memory;
use crate::trace::{Event, Kind, NO_KERNELS_ADVICE, Name, Reading, Trace};

const NO_KERNELS: &str = "no_kernels";
const SERIALIZED_DISPATCHES: &str = "serialized_dispatches";

/// What tells one track from another.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Lane {
    Thread(Option<u32>),
    Queue(Option<Name>, Option<Name>),
    Stream(Name),
    Dma(Option<Name>, Name),
    Memory(Option<Name>),
    Counter(Option<Name>, Name),
}

struct Builder<'a, 'b> {
    sink: &'a mut Sink<'b>,
    profile: Profile,
    subjects: FxHashMap<(Kind, Name), Subject>,
    tracks: FxHashMap<Lane, TrackId>,
    strings: FxHashMap<String, StringId>,
}

pub fn send(mut trace: Trace, sink: &mut Sink) {
    // A total order, so that the order of rows changes nothing; a call comes before those inside it.
    trace
        .events
        .sort_unstable_by(|a, b| a.start.cmp(&b.start).then(b.duration.cmp(&a.duration)).then_with(|| a.cmp(b)));
    let key =
        |reading: &Reading| (reading.time, reading.counter.clone(), reading.device.clone(), reading.kernel.clone());
    trace.readings.iter_mut().for_each(|reading| reading.value = reading.value.clamp(f64::MIN, f64::MAX));
    trace.readings.sort_unstable_by(|a, b| key(a).cmp(&key(b)).then(a.value.total_cmp(&b.value)));

    let (subjects, tracks, strings) = Default::default();
    let mut builder = Builder { sink, profile: describe(&trace), subjects, tracks, strings };
    builder.add_events(&trace.events, trace.wants_details);
    builder.add_readings(&trace);
    for ((kind, name), totals) in trace.totals {
        let subject = builder.subject(kind, &name);
        match builder.profile.operator_mut(subject) {
            Some(operator) => operator.totals = Some(totals),
            None => {
                builder.profile.scope_mut(subject).into_iter().for_each(|scope| scope.totals = Some(totals.clone()))
            }
        }
    }
    if !builder.subjects.keys().any(|(kind, _)| *kind == Kind::Kernel) {
        builder.profile.findings.push(Finding::warning(
            NO_KERNELS,
            "the capture has no kernel records",
            NO_KERNELS_ADVICE,
        ));
    }
    builder.sink.profile(builder.profile);
}

/// All of the profile that no event refers to.
fn describe(trace: &Trace) -> Profile {
    let mut profile = Profile::new(trace.format.id(), trace.sources.clone());
    profile.name = trace.name.clone();
    profile.versions = trace.versions.clone();
    let kernels = trace.events.iter().filter(|event| event.kind == Kind::Kernel);
    let products: BTreeSet<&str> =
        kernels.filter_map(|event| trace.products.get(event.device.as_ref()?).map(String::as_str)).collect();
    let product = products.into_iter().filter(|name| !name.is_empty()).collect::<Vec<_>>().join(", ");
    profile.device = Device::new(DeviceKind::Gpu, Some(product).filter(|name| !name.is_empty()));
    profile.memory = memory::high_water_marks(&trace.events);
    profile.queue_operations = queue_operations(&trace.events);
    profile.health.unknown = trace.unknown;
    if trace.readings.iter().any(|reading| reading.kernel.is_some() && reading.time.is_some()) {
        let message = "collecting counters runs the kernels one at a time, so the idle time is partly the profiler's";
        let advice = "Take gaps and the verdict from a capture without counters.";
        profile.findings.push(Finding::info(SERIALIZED_DISPATCHES, message, advice));
    }
    for losses in &trace.losses {
        losses.report(&mut profile.health, &mut profile.findings);
    }
    profile
}

impl Builder<'_, '_> {
    fn add_events(&mut self, events: &[Event], with_details: bool) {
        let mut open_calls: FxHashMap<Option<u32>, Ancestors<_>> = FxHashMap::default();
        let (mut launches, mut started) = (FxHashMap::default(), Vec::new());
        for event in events {
            let lane = match event.kind {
                Kind::Call | Kind::Marker => Lane::Thread(event.thread),
                Kind::Kernel | Kind::Barrier => Lane::Queue(event.device.clone(), event.queue.clone()),
                Kind::Copy => Lane::Dma(event.device.clone(), event.name.clone()),
                Kind::Memory => Lane::Memory(event.device.clone()),
            };
            let mut span =
                Span::new(self.subject(event.kind, &event.name), self.track(lane), event.start, event.duration);
            span.id = self.sink.reserve_span();
            if matches!(event.kind, Kind::Call | Kind::Marker) {
                let open = open_calls.entry(event.thread).or_default();
                span.parent = open.enter_at(span.id, span.start..span.end(), 0).unwrap_or(SpanId::NONE);
            }
            self.sink.span(span);

            match event.kind {
                _ if event.correlation == 0 => {}
                Kind::Call => _ = launches.entry(event.correlation).or_insert(span.id),
                Kind::Marker => {}
                _ => started.push((event.correlation, span.id)),
            }
            if let (Kind::Kernel | Kind::Copy, Some(stream)) = (event.kind, &event.stream) {
                let mut echo =
                    Span::new(span.subject, self.track(Lane::Stream(stream.clone())), span.start, span.duration);
                echo.flags = Span::ECHO;
                self.sink.span(echo);
            }
            if with_details {
                self.add_details(event, span.id);
            }
        }
        for (correlation, work) in started {
            if let Some(&launch) = launches.get(&correlation) {
                self.sink.flow(Flow::new(launch, work));
            }
        }
    }

    fn add_details(&mut self, event: &Event, span: SpanId) {
        let bytes = event.bytes.map(|bytes| bytes.to_string());
        let own = [("bytes", bytes.as_ref()), ("address", event.address.as_deref())];
        let own = own.into_iter().filter_map(|(key, value)| Some((key, value?)));
        for (key, text) in own.chain(event.details.iter().map(|(key, value)| (key.as_str(), &**value))) {
            let value = text.parse().map_or_else(|_| Value::Text(self.string(text)), Value::Unsigned);
            let key = self.string(key);
            self.sink.attribute(Attribute::new(span, key, value));
        }
    }

    /// Puts each reading on its counter's track, and gives each kernel the mean of its dispatches as a metric.
    fn add_readings(&mut self, trace: &Trace) {
        let mut sums: BTreeMap<(&Name, &Name), (f64, f64)> = BTreeMap::new();
        for reading in &trace.readings {
            if let Some(time) = reading.time {
                let track = self.track(Lane::Counter(reading.device.clone(), reading.counter.clone()));
                let unit = &mut self.profile.tracks[track.0 as usize].unit;
                if unit.is_none() {
                    *unit = trace.units.get(&reading.counter).filter(|unit| !unit.is_empty()).cloned();
                }
                self.sink.counter(CounterSample::new(track, time, reading.value));
            }
            if let Some(kernel) = &reading.kernel {
                let (sum, count) = sums.entry((&reading.counter, kernel)).or_default();
                (*sum, *count) = (*sum + reading.value, *count + 1.0);
            }
        }
        let timed = self.profile.operators.len();
        let mut declared = BTreeSet::new();
        for ((counter, kernel), (sum, count)) in sums {
            let name = counter.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            if declared.insert(name.clone()) {
                let description = format!("The hardware counter {counter}, summed over its instances");
                self.profile.metrics.push(Metric::new(&name, Unit::Other, MetricRole::Other, description));
            }
            let subject = self.subject(Kind::Kernel, kernel);
            if let Some(operator) = self.profile.operator_mut(subject) {
                operator.metrics.insert(name, sum / count);
                // A kernel that no event refers to has no times, but each of its readings is a call.
                if subject.as_operator().is_some_and(|index| index >= timed) {
                    let totals: &mut Totals = operator.totals.get_or_insert_default();
                    totals.calls = totals.calls.max(count as u64);
                }
            }
        }
    }

    fn subject(&mut self, kind: Kind, name: &Name) -> Subject {
        *self.subjects.entry((kind, name.clone())).or_insert_with(|| match kind {
            Kind::Kernel | Kind::Copy => self.profile.add_operator(operator(kind, name)),
            Kind::Barrier => self.profile.add_scope(Scope::new(name.as_str(), ScopeKind::Wait)),
            Kind::Call | Kind::Marker => self.profile.add_scope(Scope::new(name.as_str(), ScopeKind::HostCall)),
            Kind::Memory => self.profile.add_scope(Scope::new(name.as_str(), ScopeKind::Memory)),
        })
    }

    fn track(&mut self, lane: Lane) -> TrackId {
        *self.tracks.entry(lane).or_insert_with_key(|lane| {
            let (kind, device, name) = match lane {
                Lane::Thread(id) => {
                    (TrackKind::Thread, &None, id.map_or("thread".to_owned(), |id| format!("thread {id}")))
                }
                Lane::Queue(device, queue) => {
                    (TrackKind::Queue, device, queue.as_deref().map_or("queue", String::as_str).to_owned())
                }
                Lane::Stream(stream) => (TrackKind::Stream, &None, stream.to_string()),
                Lane::Dma(device, direction) => (TrackKind::Dma, device, direction.to_string()),
                Lane::Memory(device) => (TrackKind::Memory, device, "memory".to_owned()),
                Lane::Counter(device, counter) => (TrackKind::Counter, device, counter.to_string()),
            };
            let timebase =
                if matches!(kind, TrackKind::Thread | TrackKind::Memory) { Timebase::Host } else { Timebase::Device };
            let name = device.as_ref().map_or_else(|| name.clone(), |device| format!("{device} {name}"));
            let mut track = Track::new(name, kind, timebase);
            track.device = device.as_deref().cloned();
            self.profile.add_track(track)
        })
    }

    fn string(&mut self, text: &str) -> StringId {
        if let Some(&id) = self.strings.get(text) {
            return id;
        }
        *self.strings.entry(text.to_owned()).or_insert(self.profile.add_string(text))
    }
}

fn operator(kind: Kind, name: &str) -> Operator {
    let mut operator = Operator::new(name, if kind == Kind::Copy { name.to_owned() } else { kernel::function(name) });
    operator.device = Some(DeviceKind::Gpu);
    operator.precision = kernel::precision_of_kernel(name).map(str::to_owned);
    // The runtime's own copies and fills run as kernels too.
    if kind == Kind::Copy || ["__amd_rocclr_copy", "__amd_rocclr_fill"].iter().any(|start| name.starts_with(start)) {
        operator.class = Class::Transfer;
    } else if kernel::collective(name).is_some() {
        operator.class = Class::Communication;
    }
    if operator.class == Class::Transfer {
        let direction = name.to_lowercase().replace('_', "");
        let roles = [("hosttodevice", Role::Input), ("devicetohost", Role::Output)];
        operator.role =
            Some(roles.into_iter().find(|(word, _)| direction.contains(word)).map_or(Role::Copy, |(_, role)| role));
    }
    operator
}

fn queue_operations(events: &[Event]) -> Option<QueueOperations> {
    let mut all = QueueOperations::default();
    for (kind, name) in [(Kind::Kernel, "dispatch"), (Kind::Copy, "copy"), (Kind::Barrier, "barrier")] {
        let events = events.iter().filter(|event| event.kind == kind);
        let bytes = events.clone().filter_map(|event| event.bytes).reduce(u64::saturating_add);
        let operation = QueueOperation::new(name, events.count() as u64, bytes);
        all.operations.extend(Some(operation).filter(|operation| operation.count > 0));
    }
    Some(all).filter(|all| !all.operations.is_empty())
}
