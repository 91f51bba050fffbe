//! Spans: each submission's `execute` as a scope, with its dispatches as operators under it.
//!
//! A file has the dispatches first. They are held until their `execute` arrives, so that spans leave in the order of
//! their ids, which spares the host a sort, and no span names a parent that the recorder dropped.

mod catalogue;
mod sender;

use rustc_hash::FxHashMap;
use wmk_plugin_api::{Flow, MAX_DURATION, Profile, Sink, Span, SpanId, TrackId};

use self::catalogue::{Catalogue, ROUNDING_NS};
use self::sender::{Entry, Sender};
use crate::clock::Fit;
use crate::record::{Clock, Operation, Queue, Record, Timed};
use crate::survey::Survey;

pub struct Timeline {
    clock: Clock,
    fits: FxHashMap<u32, Fit>,
    /// Whether dispatches can expect an `execute`.
    has_envelopes: bool,
    catalogue: Catalogue,
    sender: Sender,
    submissions: Vec<Submission>,
    places: FxHashMap<(Queue, u64), usize>,
    /// The place of the last record's submission, which is nearly always the next one's too.
    latest: usize,
    invalid: u64,
}

struct Submission {
    key: (Queue, u64),
    track: TrackId,
    fit: Option<Fit>,
    submitted_ns: Option<i64>,
    /// The `execute` span's id, start and end.
    envelope: Option<(SpanId, i64, i64)>,
    held: Vec<Entry>,
    /// Its start and id.
    first_dispatch: Option<(i64, SpanId)>,
}

impl Timeline {
    pub fn on_host(attributes: bool) -> Self {
        let mut catalogue = Catalogue::default();
        let sender = Sender::new(attributes, &mut catalogue.profile);
        let (fits, submissions, places) = Default::default();
        Self {
            clock: Clock::Host,
            fits,
            has_envelopes: true,
            catalogue,
            sender,
            submissions,
            places,
            latest: 0,
            invalid: 0,
        }
    }

    pub fn on_device(survey: &Survey, attributes: bool) -> Self {
        let fits = survey.clocks.iter().filter_map(|(&device, samples)| Some((device, samples.fit().ok()?))).collect();
        Self { clock: Clock::Device, fits, has_envelopes: survey.has_device_envelopes, ..Self::on_host(attributes) }
    }

    #[inline]
    pub fn add(&mut self, record: &Record, sink: &mut Sink) {
        match record {
            Record::Span(timed) if timed.clock == self.clock => self.add_span(timed, sink),
            Record::Submit(submit) if submit.operation.as_envelope() == Operation::EXECUTE => {
                let place = self.place(submit.queue, submit.submission);
                self.submissions[place].submitted_ns = Some(submit.host_ns).filter(|&nanos| nanos > 0);
            }
            _ => {}
        }
    }

    #[inline]
    fn add_span(&mut self, timed: &Timed, sink: &mut Sink) {
        let is_envelope = timed.operation == Operation::EXECUTE;
        let is_part = !is_envelope && (timed.operation == Operation::DISPATCH || timed.command_buffer != 0);
        if !is_envelope && !is_part {
            return self.add_lone_operation(timed, sink);
        }
        let place = self.place(timed.queue, timed.submission);
        let (track, fit) = (self.submissions[place].track, self.submissions[place].fit);
        let Some(entry) = self.entry(timed, track, fit.as_ref()) else { return };
        let submission = &mut self.submissions[place];
        // On the host, a dispatch outside a command buffer has no `execute` to wait for.
        let may_get_envelope = self.has_envelopes && (timed.command_buffer != 0 || self.clock == Clock::Device);
        if is_envelope {
            let (start, end) = (entry.span.start, entry.span.end());
            submission.envelope = Some((self.sender.send(entry, sink), start, end));
            submission.release(&mut self.sender, sink);
        } else if may_get_envelope && submission.envelope.is_none() {
            if submission.held.capacity() == 0 {
                submission.held = std::mem::take(&mut self.sender.spare);
            }
            submission.held.push(entry);
        } else {
            submission.send(entry, &mut self.sender, sink);
        }
    }

    fn add_lone_operation(&mut self, timed: &Timed, sink: &mut Sink) {
        let (track, fit) = self.lane(timed.queue);
        if let Some(entry) = self.entry(timed, track, fit.as_ref()) {
            self.sender.send(entry, sink);
        }
    }

    fn lane(&mut self, queue: Queue) -> (TrackId, Option<Fit>) {
        let fit = self.fits.get(&queue.device).copied();
        (self.catalogue.track(queue, self.clock, fit.is_some()), fit)
    }

    #[inline]
    fn place(&mut self, queue: Queue, submission: u64) -> usize {
        let key = (queue, submission);
        if self.submissions.get(self.latest).is_none_or(|latest| latest.key != key) {
            self.latest = *self.places.entry(key).or_insert(self.submissions.len());
            if self.latest == self.submissions.len() {
                let (track, fit) = self.lane(queue);
                let (submitted_ns, envelope, held, first_dispatch) = Default::default();
                self.submissions.push(Submission { key, track, fit, submitted_ns, envelope, held, first_dispatch });
            }
        }
        self.latest
    }

    /// `None`, and counted, if its times are invalid.
    #[inline]
    fn entry(&mut self, timed: &Timed, track: TrackId, fit: Option<&Fit>) -> Option<Entry> {
        let length = timed.end.wrapping_sub(timed.start);
        let times = match fit {
            Some(fit) => fit.instant(timed.start).zip(fit.duration(length)),
            None => timed.start.try_into().ok().zip(length.try_into().ok()),
        };
        let is_in_range =
            |&(start, duration): &(i64, i64)| duration <= MAX_DURATION && start.checked_add(duration).is_some();
        let Some((start, duration)) = times.filter(|times| timed.is_valid() && is_in_range(times)) else {
            self.invalid += 1;
            return None;
        };
        Some(self.sender.entry(Span::new(self.catalogue.subject(timed), track, start, duration), timed))
    }

    /// Sends what is still held, and returns the profile that the spans refer to.
    pub fn finish(mut self, survey: &Survey, sink: &mut Sink) -> Profile {
        for submission in &mut self.submissions {
            submission.release(&mut self.sender, sink);
        }
        for submission in &self.submissions {
            let Some((start, dispatch)) = submission.first_dispatch else { continue };
            self.catalogue.count_submission(submission.track);
            let is_one_clock = self.clock == Clock::Host || submission.fit.is_some_and(|fit| fit.shares_host_clock());
            if let Some(submitted_ns) = submission.submitted_ns.filter(|&nanos| is_one_clock && nanos <= start) {
                let (scope, track) = self.catalogue.submitting();
                let launch = sink.span(Span::new(scope, track, submitted_ns, 0));
                sink.flow(Flow::new(launch, dispatch));
            }
        }
        survey.queues.iter().for_each(|&queue| _ = self.lane(queue));
        let mut profile = self.catalogue.finish(&survey.names);
        profile.health.invalid = self.invalid;
        profile
    }
}

impl Submission {
    fn release(&mut self, sender: &mut Sender, sink: &mut Sink) {
        let mut held = std::mem::take(&mut self.held);
        held.drain(..).for_each(|entry| self.send(entry, sender, sink));
        if held.capacity() > sender.spare.capacity() {
            sender.spare = held;
        }
    }

    #[inline]
    fn send(&mut self, mut entry: Entry, sender: &mut Sender, sink: &mut Sink) {
        let (start, end, is_dispatch) =
            (entry.span.start, entry.span.end(), entry.span.subject.as_operator().is_some());
        let slack = if self.fit.is_some() { ROUNDING_NS } else { 0 };
        if let Some((id, _, _)) =
            self.envelope.filter(|&(_, from, to)| from <= start && end <= to.saturating_add(slack))
        {
            entry.span.parent = id;
        }
        let id = sender.send(entry, sink);
        if is_dispatch && self.first_dispatch.is_none_or(|(first, _)| start < first) {
            self.first_dispatch = Some((start, id));
        }
    }
}
