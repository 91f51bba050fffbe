//! Reduces spans as they are read. Most are calls of operators that follow one another on one track: a *train*.
//!
//! Only a train's first span, its leader, stays in the capture. The *cars* behind it are summed at once, so that the
//! passes over the capture take them in one step. Each keeps 12 bytes, for percentiles and the timeline.
//!
//! That holds only if the rest of the capture leaves the train alone, which shows once all of it has come. A train that
//! something else refers to, or that another span starts in, is unfolded into ordinary spans.

use std::ops::Range;

use wmk_plugin_api::{Capture, Events, Span, SpanId, Subject, Violation, validate};

/// A shorter train would take more memory than its spans.
const FEWEST_CARS: usize = 3;
/// With trains, a span's id is no longer its position, and takes a search to find. That pays if there are this many cars
/// for each span.
const CARS_TO_A_SPAN: usize = 2;

#[derive(Clone, Copy)]
pub struct Car {
    /// From its leader's start.
    pub offset: u32,
    pub duration: u32,
    pub operator: u32,
}

/// The cars behind one leader. They share its track, run and parent, and their ids follow its own.
pub struct Train {
    leader: SpanId,
    /// Its place among the cars of all trains.
    cars: Range<usize>,
    pub last_start: i64,
    pub end: i64,
    pub busy: u64,
    /// The gaps before the cars.
    pub gaps: u64,
    pub idle: u64,
    pub longest_gap: u64,
    highest_operator: u32,
}

/// Those of one profile.
#[derive(Default)]
pub struct Trains {
    trains: Vec<Train>,
    cars: Vec<Car>,
}

impl Car {
    /// None unless `span` goes on from `previous`, in the train of `leader`.
    #[inline(always)]
    fn new(span: &Span, previous: &Span, leader: &Span) -> Option<Self> {
        let kind = |span: &Span| (span.track, span.run, span.parent, span.flags);
        let is_next = previous.id.0.checked_add(1) == Some(span.id.0) && span.id != SpanId::NONE;
        let follows = span.start >= previous.end() && span.duration > 0 && span.end() < i64::MAX;
        if !is_next || !follows || kind(span) != kind(leader) {
            return None;
        }
        Some(Self {
            offset: span.start.abs_diff(leader.start).try_into().ok()?,
            duration: span.duration.try_into().ok()?,
            operator: span.subject.as_operator()? as u32,
        })
    }

    /// The span that it was, as the car at `place` behind `leader`.
    #[inline(always)]
    pub fn span(self, leader: &Span, place: usize) -> Span {
        let mut span = *leader;
        span.id = SpanId(leader.id.0 + 1 + place as u32);
        span.start = leader.start.wrapping_add(self.offset.into());
        span.duration = self.duration.into();
        span.subject = Subject::operator(self.operator);
        span
    }
}

impl Train {
    pub fn len(&self) -> usize {
        self.cars.len()
    }

    fn last_id(&self) -> SpanId {
        SpanId(self.leader.0 + self.len() as u32)
    }
}

impl Trains {
    /// Takes the cars out of a batch, and appends its other spans to `kept`.
    pub fn fold(&mut self, mut batch: &[Span], kept: &mut Vec<Span>) {
        while let [leader, rest @ ..] = batch {
            kept.push(*leader);
            let can_lead = leader.subject.as_operator().is_some() && leader.duration > 0 && !leader.is_echo();
            let taken = if can_lead { self.add_train(leader, rest) } else { 0 };
            batch = &rest[taken..];
        }
    }

    /// Returns how many of the `following` spans it took as cars.
    #[inline(always)]
    fn add_train(&mut self, leader: &Span, following: &[Span]) -> usize {
        let first = self.cars.len();
        let mut previous = leader;
        let [mut busy, mut gaps, mut longest_gap] = [0; 3];
        let mut highest_operator = 0;
        for span in following {
            let Some(car) = Car::new(span, previous, leader) else { break };
            let gap = span.start.abs_diff(previous.end());
            busy += u64::from(car.duration);
            gaps += u64::from(gap > 0);
            longest_gap = gap.max(longest_gap);
            highest_operator = car.operator.max(highest_operator);
            self.cars.push(car);
            previous = span;
        }
        let cars = first..self.cars.len();
        if cars.len() < FEWEST_CARS {
            self.cars.truncate(first);
            return 0;
        }
        self.trains.push(Train {
            leader: leader.id,
            cars,
            last_start: previous.start,
            end: previous.end(),
            busy,
            gaps,
            idle: previous.end().abs_diff(leader.end()) - busy,
            longest_gap,
            highest_operator,
        });
        self.cars.len() - first
    }

    /// How many spans they hold.
    pub fn spans(&self) -> usize {
        self.trains.iter().map(Train::len).sum()
    }

    pub(super) fn cars(&self, train: &Train) -> &[Car] {
        &self.cars[train.cars.clone()]
    }

    /// By the position of each span, the train that it leads. Empty if there are no trains.
    pub(super) fn by_position(&self, events: &Events) -> Vec<Option<&Train>> {
        let mut trains = self.trains.iter().peekable();
        let spans = events.spans.iter().take_while(|_| !self.trains.is_empty());
        spans.map(|span| trains.next_if(|train| train.leader == span.id)).collect()
    }

    /// Unfolds the trains that `capture` doesn't leave alone, and returns what [`validate`] would say of all its spans.
    pub fn settle(&mut self, capture: &mut Capture) -> Vec<Violation> {
        self.trains.sort_by_key(|train| train.leader);
        let has_unique_ids = || capture.events.spans.is_sorted_by(|a, b| a.id < b.id);
        if self.pays(capture) && has_unique_ids() {
            let disturbed = self.disturbed(capture);
            self.unfold_those(capture, &disturbed);
        } else {
            self.unfold(capture);
        }
        if !self.pays(capture) {
            self.unfold(capture);
        }
        let violations = validate(capture);
        if violations.is_empty() || self.trains.is_empty() {
            return violations;
        }
        // A leader's fault is its cars' too, and each of them counts.
        self.unfold(capture);
        validate(capture)
    }

    /// Gives `capture` all its spans.
    pub fn unfold(&mut self, capture: &mut Capture) {
        self.trains.sort_by_key(|train| train.leader);
        self.unfold_those(capture, &vec![true; self.trains.len()]);
    }

    fn pays(&self, capture: &Capture) -> bool {
        self.spans() > CARS_TO_A_SPAN * capture.events.spans.len()
    }

    /// For each train, whether its cars have to be ordinary spans.
    fn disturbed(&self, Capture { profile, events, .. }: &Capture) -> Vec<bool> {
        let led = self.by_position(events);
        let is_alone = starts_alone(&events.spans, &led);
        let mut disturbed = Vec::new();
        for (position, span) in events.spans.iter().enumerate() {
            let Some(train) = led[position] else { continue };
            let is_known = (train.highest_operator as usize) < profile.operators.len();
            let fits_parent = |parent: &Span| parent.start <= span.start && train.end <= parent.end();
            let fits = span.parent == SpanId::NONE || events.span(span.parent).is_some_and(fits_parent);
            disturbed.push(!(is_alone[position] && is_known && fits));
        }
        let of_spans = events.spans.iter().map(|span| span.id).chain(events.spans.iter().map(|span| span.parent));
        let of_flows = events.flows.iter().flat_map(|flow| [flow.from, flow.to]);
        let mut ids = Vec::from_iter(of_spans.chain(of_flows).chain(events.attributes.iter().map(|it| it.span)));
        ids.sort();
        let mut ids = ids.into_iter().peekable();
        for (train, is_disturbed) in self.trains.iter().zip(&mut disturbed) {
            while ids.next_if(|&id| id <= train.leader).is_some() {}
            *is_disturbed |= ids.peek().is_some_and(|&id| id <= train.last_id());
        }
        disturbed
    }

    /// `chosen` has a flag for each train.
    fn unfold_those(&mut self, capture: &mut Capture, chosen: &[bool]) {
        let mut chosen = chosen.iter();
        let unfolded: Vec<Train> = self.trains.extract_if(.., |_| chosen.next() == Some(&true)).collect();
        let spans = &mut capture.events.spans;
        let Some(&filler) = spans.first().filter(|_| !unfolded.is_empty()) else { return };
        // From the last train to the first, so that each span moves once.
        let mut unmoved = spans.len();
        let mut room = unfolded.iter().map(Train::len).sum::<usize>();
        spans.resize(unmoved + room, filler);
        for train in unfolded.iter().rev() {
            let behind = spans[..unmoved].iter().rposition(|span| span.id == train.leader).map_or(1, |at| at + 1);
            let leader = spans[behind - 1];
            spans.copy_within(behind..unmoved, behind + room);
            unmoved = behind;
            room -= train.len();
            for (place, car) in self.cars(train).iter().enumerate() {
                spans[behind + room + place] = car.span(&leader, place);
            }
        }
        if self.trains.is_empty() {
            self.cars = Vec::new();
        }
        // A faulty plugin may have given a car's id to another span too, which is then out of order.
        let Capture { profile, events, .. } = std::mem::take(capture);
        *capture = Capture::new(profile, events);
    }
}

/// By position, whether nothing else starts from a span's start to that of its last car.
fn starts_alone(spans: &[Span], led: &[Option<&Train>]) -> Vec<bool> {
    let mut by_start: Vec<(i64, usize)> = spans.iter().map(|span| span.start).zip(0..).collect();
    by_start.sort();
    let mut is_alone = vec![false; spans.len()];
    let mut latest_start = None;
    for (place, &(start, position)) in by_start.iter().enumerate() {
        let last_start = led[position].map_or(start, |train| train.last_start);
        let is_clear_ahead = by_start.get(place + 1).is_none_or(|&(next, _)| next > last_start);
        is_alone[position] = latest_start < Some(start) && is_clear_ahead;
        latest_start = latest_start.max(Some(last_start));
    }
    is_alone
}
