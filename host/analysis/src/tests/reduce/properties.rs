use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use wmk_plugin_api::{Class, NONE};

use super::*;

const TRACKS: usize = 3;
const SUBJECTS: usize = 9;

/// A span as a file might hold it. Times are coarse, so that ties are common.
#[derive(Clone, Debug)]
struct WrittenSpan {
    subject: usize,
    track: usize,
    start: i64,
    duration: i64,
    /// An earlier row, which need not contain it.
    parent: Option<Index>,
    run: Option<u32>,
    is_echo: bool,
}

fn rows() -> impl Strategy<Value = Vec<WrittenSpan>> {
    let fields =
        (0..SUBJECTS, 0..TRACKS, 0..60_i64, 0..20_i64, any::<Option<Index>>(), prop::option::of(0..4_u32), 0..10);
    let row = fields.prop_map(|(subject, track, start, duration, parent, run, echo)| WrittenSpan {
        subject,
        track,
        start: start * 10,
        duration: duration * 10,
        parent,
        run,
        is_echo: echo == 0,
    });
    prop::collection::vec(row, 1..60)
}

/// The capture of a file with `rows` in the order that `seed` gives, whose names and tracks were met in any order too.
fn sketch(rows: &[WrittenSpan], seed: u64) -> Sketch {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut shuffled = |count: usize| {
        let mut order: Vec<_> = (0..count).collect();
        random.shuffle(&mut order);
        order
    };
    let mut sketch = Sketch::with_runs(4);
    let mut tracks = [TrackId(0); TRACKS];
    for index in shuffled(TRACKS) {
        tracks[index] = if index == 0 { sketch.thread() } else { sketch.queue(&format!("queue {index}")) };
    }
    let mut subjects = [Subject::operator(0); SUBJECTS];
    for index in shuffled(SUBJECTS) {
        let scopes = [ScopeKind::Run, ScopeKind::Execute, ScopeKind::Dispatch, ScopeKind::Task];
        let class = if index == SUBJECTS - 1 { Class::Communication } else { Class::Compute };
        subjects[index] = match scopes.get(index) {
            Some(&kind) => sketch.scope(&format!("scope{index}"), kind),
            None => sketch.operator_with(&format!("kernel{index}"), |operator| operator.class = class),
        };
    }
    let ids: Vec<_> = shuffled(rows.len()).into_iter().map(|id| SpanId(id as u32)).collect();
    for (index, row) in rows.iter().enumerate() {
        let mut span = Span::new(subjects[row.subject], tracks[row.track], row.start, row.duration);
        span.parent = row.parent.filter(|_| index > 0).map_or(SpanId::NONE, |parent| ids[parent.index(index)]);
        span.id = ids[index];
        span.run = row.run.unwrap_or(NONE);
        span.flags = u32::from(row.is_echo);
        sketch.events.spans.push(span);
    }
    sketch
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn busy_time_and_gaps_are_the_span(rows in rows()) {
        for queue in sketch(&rows, 0).analysed_with(&Options { warmup: Some(1), ..Options::default() }).queues {
            let is_counted = |row: &&WrittenSpan| row.subject >= 4 && !row.is_echo && row.run != Some(0);
            let own: Vec<_> = rows.iter().filter(is_counted).filter(|row| queue.name == format!("queue {}", row.track)).collect();
            let first = own.iter().map(|row| row.start).min().unwrap();
            let last = own.iter().map(|row| row.start + row.duration).max().unwrap();
            let busy = (first..last).filter(|at| own.iter().any(|row| (row.start..row.start + row.duration).contains(at)));
            prop_assert_eq!(queue.busy_ns.0, busy.count() as u64);
            prop_assert_eq!([queue.busy_ns.0 + queue.gap_ns.0, queue.span_ns.0], [last.abs_diff(first); 2]);
        }
    }

    #[test]
    fn the_top_and_the_remainder_are_the_whole(rows in rows(), top in 0..7_usize) {
        let mut report = completed(vec![sketch(&rows, 0).analysed()]);
        report.settings.top = top;
        complete(&mut report).unwrap();
        let report::Profile { operators, top, .. } = &report.profiles[0];
        let rest = &operators[top.names.len()..];
        prop_assert_eq!(rest.len() as u64, top.remainder.count);
        prop_assert!((rest.iter().map(|row| row.share).sum::<f64>() - top.remainder.share).abs() < 1e-9);
    }

    #[test]
    fn children_and_unaccounted_less_overlap_are_the_parent(rows in rows()) {
        let lines = sketch(&rows, 0).analysed().scopes;
        for (index, line) in lines.iter().enumerate() {
            let below = lines[index + 1..].iter().take_while(|other| other.depth > line.depth);
            let children = below.filter(|other| other.depth == line.depth + 1).map(|child| child.total).reduce(|a, b| a + b);
            let sum = children.zip(line.unaccounted).map(|(children, left)| children + left - line.overlap);
            prop_assert_eq!(sum, children.map(|_| line.total));
        }
    }

    #[test]
    fn the_budget_and_the_shares_add_up(rows in rows()) {
        let profile = sketch(&rows, 0).analysed();
        if let Some(budget) = profile.budget {
            prop_assert_eq!(budget.parts.iter().map(|part| part.time_ns.0).sum::<u64>(), budget.total_ns.0);
        }
        if let Some(shares) = profile.shares {
            prop_assert!((shares.computing + shares.communication + shares.free - 100.0).abs() < 0.016);
        }
    }

    #[test]
    fn the_order_of_rows_changes_nothing(rows in rows(), seed: u64, window in 1..70_usize) {
        let options = Options { window, ..Options::default() };
        prop_assert_eq!(sketch(&rows, 0).analysed_with(&options), sketch(&rows, seed).analysed_with(&options));
    }

    #[test]
    fn completing_twice_changes_nothing(rows in rows()) {
        let once = completed(vec![sketch(&rows, 0).reduced(&Options::default()).profile]);
        let mut twice = once.clone();
        complete(&mut twice).unwrap();
        prop_assert_eq!(once, twice);
    }
}
