//! The verdict, and the detail that each of its rules leads into.

use wmk_plugin_api::{Class, MetricRole};

use super::cell;
use crate::prose::word;
use crate::render::View;
use crate::render::document::{Column, Document, Table};
use crate::report::{Group, Grouping, HostDetail, Nanos, Profile, Settings, Shares, Verdict};
use crate::units;

const MOST_ROWS: usize = 5;

pub fn verdict(document: &mut Document, profile: &Profile, settings: &Settings, view: &View) {
    match profile.verdict.zip(profile.shares) {
        Some((verdict, shares)) => document
            .fact("Verdict", verdict_phrases(verdict, shares, profile.copying_share, profile.verdict_note.as_ref())),
        None if view.explain => document.fact(
            "Verdict",
            ["not given: there are no step totals, and no true device timestamps for most of the cost".to_owned()],
        ),
        None => {}
    }
    let (shares, limits) = (profile.shares.unwrap_or_default(), settings.thresholds);
    let most = if view.explain { settings.top } else { MOST_ROWS };
    if let Some(host) = profile.host.as_ref().filter(|_| view.explain || shares.free > limits.free) {
        idle(document, host, most);
    }
    // Collectives are left out of the main table, so they are always listed here.
    communication(document, profile, most);
    let says_more = |group: &Group| group.matmul.is_some() || group.busiest_pipe.is_some();
    if settings.by == Grouping::Shape && profile.groups.iter().any(says_more) {
        compute(document, profile, &profile.groups, settings.top);
    } else if settings.by != Grouping::Shape
        && profile.verdict != Some(Verdict::TransferBound)
        && (view.explain || shares.computing > limits.computing)
    {
        compute(document, profile, &profile.shapes, most);
    }
}

pub fn verdict_phrases(
    verdict: Verdict,
    shares: Shares,
    copying_share: Option<f64>,
    note: Option<&String>,
) -> Vec<String> {
    let name = if verdict == Verdict::None && note.is_some() { "unknown".to_owned() } else { word(&verdict) };
    let busy = match shares.split_copies(copying_share) {
        Some((computing, copying)) => vec![("computing", computing), ("copying", copying)],
        None => vec![("computing", shares.computing)],
    };
    let shares = busy.into_iter().chain([("communication", shares.communication), ("free", shares.free)]);
    [name].into_iter().chain(shares.map(|(name, share)| format!("{name} {share:.2}%"))).chain(note.cloned()).collect()
}

fn idle(document: &mut Document, host: &HostDetail, most: usize) {
    let names = ["After", "Before", "Host call under way"].map(Column::name);
    let mut table = Table::new(["Idle", "At"].map(Column::number).into_iter().chain(names));
    table.has_equal_names = true;
    for gap in host.gaps.iter().take(most) {
        let call = cell(gap.host_calls.first(), |call| format!("{} {}", call.name, call.overlap_ns));
        table.row([gap.duration_ns.to_string(), gap.start_ns.to_string(), gap.before.clone(), gap.after.clone(), call]);
    }
    if !table.rows.is_empty() {
        document.heading("Longest idle gaps");
    }
    document.table(table);
    if let Some(it) = &host.launches {
        document.fact(
            "Launches",
            [
                format!("{} linked", units::exact(it.count)),
                format!("start {} later (median)", units::time(it.delay_p50_ns)),
                format!("p90 {}", units::time(it.delay_p90_ns)),
            ]
            .into_iter()
            .chain(it.short_share.map(|share| format!("{} too short to cover their launch", units::percent(share)))),
        );
    }
}

fn communication(document: &mut Document, profile: &Profile, most: usize) {
    let numbers = ["Calls", "Elapsed", "In transit", "Waiting", "Other"].map(Column::number);
    let mut table = Table::new([Column::name("Collective")].into_iter().chain(numbers));
    for it in profile.communication.iter().flat_map(|communication| &communication.types) {
        let explained = Nanos::sum_known([it.transit_ns, it.wait_ns]);
        table.row([
            it.op_type.clone(),
            units::exact(it.calls),
            it.elapsed_ns.to_string(),
            cell(it.transit_ns, |time| time.to_string()),
            cell(it.wait_ns, |time| time.to_string()),
            cell(explained, |explained| (it.elapsed_ns - explained).to_string()),
        ]);
    }
    if table.rows.is_empty() {
        for it in profile.op_types.iter().filter(|group| group.class == Class::Communication) {
            let elapsed = cell(it.time_ns.as_ref(), |cost| Nanos(cost.total).to_string());
            table.row([it.name.clone(), units::exact(it.calls), elapsed]);
        }
    }
    if table.rows.len() > most {
        let more = table.rows.split_off(most).len();
        table.row([format!("{more} more")]).is_minor = true;
    }
    if !table.rows.is_empty() {
        document.heading("Communication");
    }
    document.table(table);
    let links = profile.communication.iter().flat_map(|communication| &communication.links).map(|link| {
        let rate = cell(link.gb_per_s, |rate| format!(" at {} GB/s", units::significant(rate)));
        format!("{} {}{rate}", link.name, units::bytes(link.bytes as f64))
    });
    document.fact("Links", links);
}

/// The costliest shapes, with their matrix dimensions and pipe ratios where there are any.
fn compute(document: &mut Document, profile: &Profile, shapes: &[Group], most: usize) {
    let is_compute = |group: &&Group| group.class == Class::Compute;
    let shapes: Vec<&Group> = shapes.iter().filter(is_compute).take(most).collect();
    let numbers = ["Calls", "Mean", "M x N x K", "GFLOP/s"].map(Column::number);
    let mut table = Table::new([Column::number("#"), Column::name("Type and input shapes")].into_iter().chain(numbers));
    let pipes: Vec<&String> =
        profile.metrics.iter().filter(|it| it.role == MetricRole::Pipe).map(|it| &it.name).collect();
    let mut ratios = Table::new([Column::number("#"), Column::name("Pipe ratios, the busiest marked *")]);
    for (index, group) in shapes.iter().enumerate() {
        let matmul = cell(group.matmul.as_ref(), |it| {
            format!(
                "{}{}x{}x{}",
                cell((it.batch > 1).then_some(it.batch), |batch| format!("{batch} of ")),
                it.m,
                it.n,
                it.k
            )
        });
        let mean = cell(group.time_ns.as_ref(), |cost| units::time(cost.mean));
        let rank = (index + 1).to_string();
        table.row([
            rank.clone(),
            group.name.clone(),
            units::exact(group.calls),
            mean,
            matmul,
            cell(group.gflops, units::significant),
        ]);

        let mut busy: Vec<_> =
            pipes.iter().filter_map(|&name| Some((name, *group.metrics.get(name)?))).filter(|it| it.1 > 0.0).collect();
        busy.sort_by(|a, b| b.1.total_cmp(&a.1));
        let phrase = |(name, ratio): &(&String, f64)| {
            let mark = if group.busiest_pipe.as_ref() == Some(name) { "*" } else { "" };
            format!("{mark}{} {ratio:.2}", name.trim_end_matches("_ratio"))
        };
        if !busy.is_empty() {
            ratios.row([rank, busy.iter().take(MOST_ROWS).map(phrase).collect::<Vec<_>>().join("  ")]);
        }
    }
    if !shapes.is_empty() {
        document.heading("Costliest shapes");
    }
    document.table(table);
    document.table(ratios);
}
