//! Spans: each submission's `execute` as a scope, with its dispatches as operators under it.
//!
//! A file has the dispatches first. They are held until their `execute` arrives, so that spans leave in the order of
//! their ids, which spares the host a sort, and no span names a parent that the recorder dropped.

mod catalogue;
mod submission;

use rustc_hash::FxHashMap;
use wmk_plugin_api::{Flow, MAX_DURATION, Profile, Sink, Span, TrackId};

use self::catalogue::Catalogue;
use self::submission::{ARGUMENTS, Keys, Submission, arguments, send_arguments};
use crate::clock::Fit;
use crate::record::{Clock, Operation, Queue, Record, Timed};
use crate::survey::Survey;

#[derive(Default)]
pub struct Timeline {
    clock: Clock,
    fits: FxHashMap<u32, Fit>,
    /// Whether dispatches can expect an `execute`.
    has_envelopes: bool,
    catalogue: Catalogue,
    keys: Keys,
    submissions: Vec<Submission>,
    places: FxHashMap<(Queue, u64), usize>,
    /// The place of the last record's submission, which is nearly always the next one's too.
    latest: usize,
    /// An empty list with room, so that each submission needn't grow its own.
    spare: Vec<Span>,
    invalid: u64,
}

impl Timeline {
    pub fn on_host(attributes: bool) -> Self {
        let mut catalogue = Catalogue::default();
        let keys = attributes.then(|| ARGUMENTS.map(|key| catalogue.profile.add_string(key)));
        Self { clock: Clock::Host, has_envelopes: true, catalogue, keys, ..Self::default() }
    }

    pub fn on_device(survey: &Survey, attributes: bool) -> Self {
        let fits = survey.clocks.iter().filter_map(|(&device, samples)| Some((device, samples.fit().ok()?))).collect();
        Self { clock: Clock::Device, fits, has_envelopes: survey.has_device_envelopes, ..Self::on_host(attributes) }
    }

    /// All that a dispatch passes through is inlined into the reader's loop, so that its fields stay in registers.
    #[inline(always)]
    pub fn add(&mut self, record: &Record, sink: &mut Sink) {
        match record {
            Record::Span(timed) if timed.clock != self.clock => {}
            Record::Span(timed) if timed.operation == Operation::DISPATCH => self.add_part(timed, sink),
            Record::Span(timed) => self.add_other(*timed, sink),
            Record::Submit(submit) if submit.operation.as_envelope() == Operation::EXECUTE => {
                let place = self.place(submit.queue, submit.submission);
                self.submissions[place].submitted_ns = Some(submit.host_ns).filter(|&nanos| nanos > 0);
            }
            _ => {}
        }
    }

    /// A dispatch, or another command of a command buffer.
    #[inline(always)]
    fn add_part(&mut self, timed: &Timed, sink: &mut Sink) {
        let place = self.place(timed.queue, timed.submission);
        let submission = &mut self.submissions[place];
        let Some((start, duration)) = times(timed, submission.fit.as_ref()) else {
            self.invalid += 1;
            return;
        };
        if submission.held.capacity() == 0 {
            submission.held = std::mem::take(&mut self.spare);
        }
        submission.held.push(Span::new(self.catalogue.subject(timed), submission.track, start, duration));
        if self.keys.is_some() {
            submission.held_arguments.push(arguments(timed));
        }
        // On the host, a dispatch outside a command buffer has no `execute` to wait for.
        let may_get_envelope = self.has_envelopes && (timed.command_buffer != 0 || self.clock == Clock::Device);
        if !may_get_envelope || submission.envelope.is_some() {
            self.release(place, sink);
        }
    }

    #[inline(never)]
    fn add_other(&mut self, timed: Timed, sink: &mut Sink) {
        if timed.operation != Operation::EXECUTE && timed.command_buffer != 0 {
            return self.add_part(&timed, sink);
        }
        let (track, fit) = self.lane(timed.queue);
        let Some((start, duration)) = times(&timed, fit.as_ref()) else {
            self.invalid += 1;
            return;
        };
        let mut span = Span::new(self.catalogue.subject(&timed), track, start, duration);
        span.id = sink.span(span);
        send_arguments(span.id, &self.keys, &arguments(&timed), sink);
        if timed.operation == Operation::EXECUTE {
            let place = self.place(timed.queue, timed.submission);
            self.submissions[place].envelope = Some(span);
            self.release(place, sink);
        }
    }

    fn release(&mut self, place: usize, sink: &mut Sink) {
        let submission = &mut self.submissions[place];
        submission.release(&self.keys, sink);
        let emptied = std::mem::take(&mut submission.held);
        if emptied.capacity() > self.spare.capacity() {
            self.spare = emptied;
        }
    }

    fn lane(&mut self, queue: Queue) -> (TrackId, Option<Fit>) {
        let fit = self.fits.get(&queue.device).copied();
        (self.catalogue.track(queue, self.clock, fit.is_some()), fit)
    }

    #[inline(always)]
    fn place(&mut self, queue: Queue, submission: u64) -> usize {
        if self.submissions.get(self.latest).is_none_or(|latest| latest.key != (queue, submission)) {
            self.turn_to(queue, submission);
        }
        self.latest
    }

    #[cold]
    fn turn_to(&mut self, queue: Queue, submission: u64) {
        self.latest = *self.places.entry((queue, submission)).or_insert(self.submissions.len());
        if self.latest == self.submissions.len() {
            let (track, fit) = self.lane(queue);
            self.submissions.push(Submission::new((queue, submission), track, fit));
        }
    }

    /// Sends what is still held, and returns the profile that the spans refer to.
    pub fn finish(mut self, survey: &Survey, sink: &mut Sink) -> Profile {
        for submission in &mut self.submissions {
            submission.release(&self.keys, sink);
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

/// The start and the duration, if they are valid.
#[inline(always)]
fn times(timed: &Timed, fit: Option<&Fit>) -> Option<(i64, i64)> {
    let length = timed.is_valid().then(|| timed.end - timed.start)?;
    let (start, duration): (i64, i64) = match fit {
        Some(fit) => (fit.instant(timed.start)?, fit.duration(length)?),
        None => (timed.start.try_into().ok()?, length.try_into().ok()?),
    };
    (duration <= MAX_DURATION && start.checked_add(duration).is_some()).then_some((start, duration))
}
