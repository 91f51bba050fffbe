//! Turns a capture, with all its events, into the bounded profile of a report. It runs in the worker.
//!
//! Most spans are summed as they are read ([`trains`]). What is left is put in one order that doesn't depend on the
//! file's ([`view`]). Three passes then read it, side by side: [`costs`] for operators, [`tree`] for scopes and the
//! budget, and [`activity`] for queues and idle time.

mod activity;
mod budget;
mod communication;
mod costs;
mod counters;
mod encoding;
mod event;
mod explain;
mod exposure;
mod findings;
mod host;
mod nesting;
mod numbering;
mod operators;
mod order;
mod placement;
mod run_edges;
mod runs;
mod scopes;
mod shapes;
mod tasks;
mod timeline;
mod trains;
mod tree;
mod union;
mod view;

use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use wmk_plugin_api::Capture;

use self::activity::Activity;
use self::costs::Costs;
pub use self::encoding::Decoder;
pub use self::placement::{is_accelerator, stated_placement};
pub use self::trains::Trains;
use self::tree::Tree;
use self::view::View;
use crate::rank;
use crate::report::{EventDetail, Profile};

/// With fewer spans, a second thread costs more than it saves.
const PARALLEL_SPANS: usize = 50_000;
/// An operator's row is about as much work as this many spans.
const SPANS_TO_AN_OPERATOR: usize = 50;

/// What to keep of a capture.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    /// How many runs to leave out. Without it, the first of three or more.
    pub warmup: Option<u32>,
    /// wmk ran the model itself, so the time between runs is its own.
    pub live: bool,
    /// The most events in the timeline; 0 for no timeline.
    pub window: usize,
    /// An event to describe in full.
    pub event: Option<u64>,
    pub unwanted: Unwanted,
}

/// The parts of a profile that nothing will show, and that needn't be worked out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Unwanted {
    pub timeline: bool,
    pub scopes: bool,
}

/// What is left of a capture.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reduced {
    pub profile: Profile,
    /// The event asked for, if the capture has it.
    pub event: Option<EventDetail>,
}

/// Reduces a capture in which [`Trains::settle`] has found nothing fatal.
pub fn reduce(capture: &Capture, trains: &Trains, options: &Options) -> Reduced {
    let view = tracing::debug_span!("order events").in_scope(|| View::new(capture, trains, options));
    let activity_and_host = || {
        let activity = Activity::new(&view, options.live);
        (host::detail(&view, &activity), activity)
    };
    let spans = view.span_count;
    let with_tree = || side_by_side(spans, activity_and_host, || Tree::new(&view));
    let (((host, activity), tree), costs) =
        tracing::debug_span!("sum events").in_scope(|| side_by_side(spans, with_tree, || Costs::new(&view)));

    let source = view.profile;
    let (warmup_steps, steps) = view.runs.split_steps(&source.steps);
    let (shares, copying_share) = activity.shares(&view, &costs);
    let views = || {
        let window = if options.unwanted.timeline { 0 } else { options.window };
        let scopes = if options.unwanted.scopes { Vec::new() } else { scopes::lines(&view, &tree) };
        (shapes::pivot(&view, &costs), scopes, timeline::window(&view, &activity, &costs, window))
    };
    let ((shapes, scopes, timeline), operators) =
        side_by_side(source.operators.len() * SPANS_TO_AN_OPERATOR, views, || operators::rows(&view, &costs));
    let mut profile = Profile {
        rank: source.rank,
        device: source.device.clone(),
        versions: source.versions.clone(),
        runs: view.runs.reported(),
        latency_ns: runs::latency(&view, &costs.run_times),
        estimate_basis: source.estimate_basis.clone(),
        shares,
        copying_share,
        copying_ns: activity.copying_ns().filter(|_| copying_share.is_some()),
        stalled_share: shares.and_then(|_| tasks::stalled_share(&view, &activity)),
        explanations: source.explanations.clone(),
        budget: budget::budget(&view, &tree, &activity.hidden),
        operators,
        shapes,
        metrics: source.metrics.clone(),
        figures: source.figures.clone(),
        steps: steps.to_vec(),
        queues: activity.queues(&view),
        tracks: activity.tracks(&view),
        host,
        scopes,
        timeline,
        ..Profile::default()
    };
    profile.unlisted_share = operators::unlisted_share(source, &profile.operators);
    rank::order(&mut profile, None);
    profile.placement = placement::placement(source, &profile.operators);
    profile.communication = communication::traffic(source, warmup_steps, &profile.operators);
    profile.explain = explain::explain(&view, &costs, &activity, &profile.operators);
    profile.findings = findings::findings(&view, &activity, &profile).into();
    Reduced { profile, event: options.event.and_then(|id| event::detail(&view, id)) }
}

/// Runs two passes over this many spans, on two threads if that pays.
fn side_by_side<A: Send, B>(spans: usize, first: impl FnOnce() -> A + Send, second: impl FnOnce() -> B) -> (A, B) {
    // Whichever thread takes it runs it, so it is run even where no thread can be started.
    let waiting = Mutex::new(Some(first));
    let run_first = || waiting.lock().ok().and_then(|mut waiting| waiting.take()).map(|first| first());
    std::thread::scope(|scope| {
        let spawn = || std::thread::Builder::new().spawn_scoped(scope, run_first).ok();
        let thread = (spans >= PARALLEL_SPANS).then(spawn).flatten();
        let second = second();
        let joined = || thread?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        (run_first().or_else(joined).expect("one of the threads has run it"), second)
    })
}
