//! Sends a profile's runs while the rest is still being read, so that its spans are never all in memory.
//!
//! That is a guess: that nothing later in the file belongs among those runs, or changes what their spans are calls of.
//! Where it turns out wrong, the host is told to forget them, and the file is read again and
//! [assembled](crate::assembly) as one stretch.

use std::path::Path;

use wmk_plugin_api::{Result, Sink, Span, TrackId};

use crate::Trace;
use crate::assembly::Assembly;
use crate::event::{Category, Lane};
use crate::recording::Recording;
use crate::sessions::Session;
use crate::variants::Variants;
use crate::{placement, read};

#[derive(Default)]
struct EarlyRuns {
    assembly: Assembly,
    state: State,
    has_sent: bool,
    /// Where the latest of the sent spans ends.
    sent_until: i64,
    /// How many of the recording's spans have been searched for runs.
    searched: usize,
    known_variants: usize,
    /// The runs that have ended since the last new variant.
    settled_ends: usize,
    /// The thread that starts the runs.
    thread: Option<TrackId>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Sending,
    /// The rest of the file will be one stretch.
    Holding,
    /// What has been sent is wrong.
    Refuted,
}

/// Reads a profile, of which the trace holds only the spans that haven't gone to `sink`.
pub(crate) fn read(path: &Path, chunk_bytes: u64, sink: &mut Sink) -> Result<Trace> {
    let mut early = EarlyRuns::default();
    let read = read::in_chunks(path, chunk_bytes, |recording| early.send_some(recording, sink));
    let session = read.map(|(recording, losses)| Session::of(path, recording, losses));
    match session {
        Ok(mut session) if session.recording.earlier_spans > 0 => {
            let is_cut = session.is_cut();
            let Recording { spans, variants, lanes, .. } = &mut session.recording;
            early.assemble(spans, variants, &lanes.values, is_cut);
            if early.state != State::Refuted
                && !needs_whole_file(variants)
                && early.assembly.subjects.are_still_right(variants)
            {
                return Trace::describe(session, early.assembly);
            }
            drop(session);
            sink.discard();
            Trace::read(path)
        }
        // Nothing was sent, or the general reader has taken the place of the one that sent it.
        whole => {
            if early.has_sent {
                sink.discard();
            }
            Trace::assemble(whole?)
        }
    }
}

/// A GPU's kernels can be written long after their nodes, and change what every call of those nodes means.
fn needs_whole_file(variants: &Variants) -> bool {
    variants.has(Category::Kernel) || placement::has_gpu(variants)
}

impl EarlyRuns {
    fn send_some(&mut self, recording: &mut Recording, sink: &mut Sink) {
        if self.state == State::Refuted {
            recording.spans.clear();
        }
        let Some(length) = self.next_stretch(recording) else { return };
        let rest = recording.spans.split_off(length);
        let mut stretch = std::mem::replace(&mut recording.spans, rest);
        recording.earlier_spans += length;
        self.assemble(&mut stretch, &mut recording.variants, &recording.lanes.values, false);
        stretch.into_iter().for_each(|span| _ = sink.span(span));
        self.has_sent = true;
        self.searched = recording.spans.len();
        self.known_variants = recording.variants.len();
    }

    /// How many spans can go. It waits for a run that brings no new shapes, since all the operators of a node
    /// merge into one if it goes on to have too many.
    fn next_stretch(&mut self, Recording { spans, variants, .. }: &Recording) -> Option<usize> {
        if self.state != State::Sending {
            return None;
        }
        let mut length = None;
        let unsearched = spans.iter().enumerate().skip(std::mem::replace(&mut self.searched, spans.len()));
        for (position, run) in unsearched.filter(|(_, span)| variants.category(span) == Category::Run) {
            // Runs on several threads overlap.
            if *self.thread.get_or_insert(run.track) != run.track {
                self.state = State::Holding;
                return None;
            }
            self.settled_ends += 1;
            length = Some(position + 1);
        }
        if std::mem::replace(&mut self.known_variants, variants.len()) != variants.len() {
            self.settled_ends = 0;
        }
        // A whole run lies between two ends.
        let length = length.filter(|_| self.settled_ends >= 2)?;
        if needs_whole_file(variants) {
            self.state = State::Holding;
            return None;
        }
        Some(length)
    }

    fn assemble(&mut self, stretch: &mut Vec<Span>, variants: &mut Variants, lanes: &[Lane], is_cut: bool) {
        let reaches_back = stretch.iter().any(|span| span.start < self.sent_until);
        self.sent_until = stretch.iter().map(Span::end).fold(self.sent_until, i64::max);
        self.assembly.add(stretch, variants, lanes, is_cut);
        if reaches_back || self.assembly.is_reordered || self.assembly.runs.is_empty() {
            self.state = State::Refuted;
        }
    }
}
