//! The bottleneck of each profile, and of all together.

use wmk_plugin_api::{Class, Finding};

use crate::codes;
use crate::prose::{clipped, list};
use crate::report::{Highest, Overall, Profile, Shares, Thresholds, Verdict};
use crate::units::{percent, time};

/// A later rule's share is far the larger at this many times the deciding one.
const FAR_LARGER: f64 = 2.0;

#[derive(Default)]
pub struct Judgement {
    pub verdict: Option<Verdict>,
    pub note: Option<String>,
    pub findings: Vec<Finding>,
}

pub fn of_profile(profile: &Profile, thresholds: &Thresholds) -> Judgement {
    // Other programs leave gaps that would pass for the host's own.
    let shares = profile.shares.filter(|_| !profile.is_disturbed());
    judge(shares, profile.copying_share, thresholds, |it| evidence(profile, it))
}

/// Sets the shares and the verdict, and returns the verdict's findings.
pub fn judge_overall(overall: &mut Overall, profiles: &[Profile], thresholds: &Thresholds) -> Vec<Finding> {
    let judged: Vec<_> = profiles
        .iter()
        .filter(|it| !it.is_disturbed())
        .filter_map(|profile| Some((profile, parts(profile.shares?))))
        .collect();
    let mean = |part: usize| judged.iter().map(|(_, parts)| parts[part]).sum::<f64>() / judged.len() as f64;
    overall.shares = (!judged.is_empty()).then(|| Shares::rounded([0, 1, 2].map(mean)));

    // Reversed, so that the first of equals wins.
    let highest = [0, 1, 2].map(|part| {
        let (profile, parts) = judged.iter().rev().max_by(|a, b| a.1[part].total_cmp(&b.1[part]))?;
        Some((profile.label.clone(), parts[part]))
    });
    overall.highest = (judged.len() > 1).then(|| {
        let [computing, communication, free] = highest.clone().map(|highest| highest.unwrap_or_default().0);
        Highest { computing, communication, free }
    });

    let copying = judged.iter().map(|(profile, parts)| profile.copying_share.unwrap_or(0.0) * parts[0]).sum();
    let copying = crate::stats::ratio(copying, judged.iter().map(|(_, parts)| parts[0]).sum());
    let Judgement { verdict, note, findings } =
        judge(overall.shares, copying, thresholds, |verdict| match (&judged[..], verdict) {
            ([(only, _)], _) => evidence(only, verdict),
            (_, Verdict::ComputeBound | Verdict::TransferBound) => describe_highest(&highest[0], judged.len()),
            (_, Verdict::CommunicationBound) => describe_highest(&highest[1], judged.len()),
            _ => describe_highest(&highest[2], judged.len()),
        });
    overall.verdict = verdict;
    overall.verdict_note = note;
    findings
}

fn parts(shares: Shares) -> [f64; 3] {
    [shares.computing, shares.communication, shares.free]
}

fn describe_highest(highest: &Option<(String, f64)>, profiles: usize) -> Option<String> {
    let (label, share) = highest.as_ref()?;
    Some(format!("That is the mean of {profiles} profiles; the highest is {label}, at {share:.2}%."))
}

/// The first rule that fires, and a finding for each one that does.
fn judge(
    shares: Option<Shares>,
    copying_share: Option<f64>,
    limits: &Thresholds,
    evidence: impl Fn(Verdict) -> Option<String>,
) -> Judgement {
    let Some(shares) = shares else { return Judgement::default() };
    let copying = copying_share.unwrap_or(0.0);
    let when_busy = if copying > 0.5 { Verdict::TransferBound } else { Verdict::ComputeBound };
    let rules = [
        (Verdict::HostBound, shares.free, limits.free),
        (when_busy, shares.computing, limits.computing),
        (Verdict::CommunicationBound, shares.communication, limits.communication),
    ];
    let fired = || rules.iter().filter(|(_, share, limit)| share > limit);
    let findings = fired().map(|&(verdict, share, limit)| {
        let state = |subject: &str| {
            let message = format!("{subject} {share:.2}% of the time (the threshold is {limit}%).");
            evidence(verdict).map_or(message.clone(), |evidence| format!("{message} {evidence}"))
        };
        match verdict {
            Verdict::HostBound => codes::HOST_BOUND.raise(
                state("The device is idle for"),
                "Give it more work for each launch (larger batches, fused operators, captured graphs), and move \
                 loading and synchronising off the path that feeds it.",
            ),
            Verdict::ComputeBound => codes::COMPUTE_BOUND.raise(
                state("The device computes for"),
                "It is kept busy, so any gain has to come from the slowest operators.",
            ),
            Verdict::TransferBound => codes::TRANSFER_BOUND.raise(
                format!("{} In {} of that, it only copies data.", state("The device is busy for"), percent(copying)),
                "Keep data on the device between steps, copy from pinned memory, and overlap copies with compute.",
            ),
            _ => codes::COMMUNICATION_BOUND.raise(
                state("Communication that no compute hides takes"),
                "If ranks mostly wait, even out their work. If data is mostly in transit, send less, send it in \
                 larger pieces, or overlap it with compute.",
            ),
        }
    });
    let note = fired().next().and_then(|(_, deciding, _)| {
        let (later, share, _) = fired().skip(1).find(|(_, share, _)| *share >= FAR_LARGER * deciding)?;
        let what = if *later == Verdict::CommunicationBound { "communication" } else { "computing" };
        Some(format!("but {what} is far the larger share, at {share:.2}%: start there"))
    });
    Judgement { verdict: Some(fired().next().map_or(Verdict::None, |rule| rule.0)), note, findings: findings.collect() }
}

fn evidence(profile: &Profile, verdict: Verdict) -> Option<String> {
    match verdict {
        Verdict::HostBound => {
            let gap = profile.host.as_ref()?.gaps.first()?;
            Some(format!("The longest gap is {}, before {}.", time(gap.duration_ns as f64), clipped(&gap.after)))
        }
        Verdict::ComputeBound => {
            let types = profile.op_types.iter().filter(|group| group.class == Class::Compute);
            let types = types.filter(|group| !group.op_type.is_empty() && group.share > 0.0).take(3);
            let types: Vec<_> = types.map(|group| format!("{} ({})", group.name, percent(group.share))).collect();
            (!types.is_empty()).then(|| format!("The costliest compute types are {}.", list(&types)))
        }
        Verdict::TransferBound => None,
        _ => {
            let traffic = profile.communication.as_ref()?;
            let (transit, wait) = (traffic.transit_ns? as f64, traffic.wait_ns? as f64);
            let [all, transit, wait] = [traffic.elapsed_ns as f64, transit, wait].map(time);
            Some(format!("Of {all} in all, the vendor counts {transit} as transit and {wait} as waiting."))
        }
    }
}
