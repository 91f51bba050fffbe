//! The bottleneck of each profile, and of all together.

use wmk_plugin_api::{Class, Finding, Severity};

use crate::codes;
use crate::prose::{list, short_name};
use crate::report::{Highest, Overall, Profile, Shares, Thresholds, Verdict};
use crate::stats::ratio;
use crate::units::{percent, time};

/// A later rule's share is far the larger at this many times the deciding one.
const FAR_LARGER: f64 = 2.0;
/// Calls that the profiler lost are taken to be up to this many times as long as the mean of those that it kept.
const LOST_CALL_FACTOR: f64 = 3.0;

#[derive(Default)]
pub struct Judgement {
    pub verdict: Option<Verdict>,
    pub note: Option<String>,
    pub findings: Vec<Finding>,
}

/// What a verdict is drawn from.
#[derive(Clone, Copy)]
struct Evidence {
    shares: Shares,
    copying_share: Option<f64>,
    /// The percentage of the time in which an operator was under way, but none of its tasks.
    stalled: f64,
    /// The records that the profiler lost, for each call that it kept.
    lost: f64,
}

impl Evidence {
    /// Other programs leave gaps that would pass for the host's own, and an emulator's pace is not the device's.
    fn of(profile: &Profile) -> Option<Self> {
        let shares = profile.shares.filter(|_| !profile.is_disturbed() && !profile.device.emulated)?;
        let dropped = if profile.findings.iter().any(leaves_gaps) { profile.explain.health.dropped } else { 0 };
        let lost = ratio(dropped as f64, profile.explain.coverage.valid as f64).unwrap_or(0.0);
        let stalled = shares.computing * profile.stalled_share.unwrap_or(0.0);
        Some(Self { shares, copying_share: profile.copying_share, stalled, lost })
    }

    /// Why the shares can't be taken at their word, if they can't.
    fn doubt(&self, limits: &Thresholds) -> Option<String> {
        let Shares { computing, free, .. } = self.shares;
        let unseen = LOST_CALL_FACTOR * self.lost * (100.0 - free);
        if free > limits.free && free - unseen <= limits.free {
            return Some("the records that the profiler lost may fill the free time".to_owned());
        }
        let only_seems_busy = computing > limits.computing && computing - self.stalled <= limits.computing;
        only_seems_busy.then(|| format!("layers wait with no recorded task for {:.2}% of the time", self.stalled))
    }
}

/// Whether a finding says that records were lost within the runs, and not only after the last.
pub fn leaves_gaps(finding: &Finding) -> bool {
    codes::DROPPED_RECORDS.is(finding) && finding.severity != Severity::Info
}

pub fn of_profile(profile: &Profile, thresholds: &Thresholds) -> Judgement {
    judge(Evidence::of(profile), thresholds, |verdict, finding| describe(profile, verdict, finding))
}

/// Sets the shares and the verdict, and returns the verdict's findings.
pub fn judge_overall(overall: &mut Overall, profiles: &[Profile], thresholds: &Thresholds) -> Vec<Finding> {
    let all: Vec<_> = profiles.iter().filter_map(|profile| Some((profile, Evidence::of(profile)?))).collect();
    let judged: Vec<_> = all.iter().map(|(profile, it)| (*profile, parts(it.shares))).collect();
    let mean = |part: usize| judged.iter().map(|(_, parts)| parts[part]).sum::<f64>() / judged.len() as f64;
    overall.shares = (!judged.is_empty()).then(|| Shares::rounded([0, 1, 2].map(mean)));

    // Reversed, so that the first of equals wins.
    let highest = [0, 1, 2].map(|part| {
        let (profile, parts) = judged.iter().rev().max_by(|a, b| a.1[part].total_cmp(&b.1[part]))?;
        Some((*profile, parts[part]))
    });
    overall.highest = (judged.len() > 1).then(|| {
        let [computing, communication, free] = highest.map(|it| it.map(|it| it.0.label.clone()).unwrap_or_default());
        Highest { computing, communication, free }
    });

    let copying = judged.iter().map(|(profile, parts)| profile.copying_share.unwrap_or(0.0) * parts[0]).sum();
    overall.copying_share = ratio(copying, judged.iter().map(|(_, parts)| parts[0]).sum());
    let lost = all.iter().map(|(_, it)| it.lost).sum::<f64>() / all.len() as f64;
    let stalled = all.iter().map(|(_, it)| it.stalled).sum::<f64>() / all.len() as f64;
    let evidence =
        overall.shares.map(|shares| Evidence { shares, copying_share: overall.copying_share, stalled, lost });
    let Judgement { verdict, note, findings } = judge(evidence, thresholds, |verdict, finding| match verdict {
        _ if let [(only, _)] = judged[..] => describe(only, verdict, finding),
        Verdict::ComputeBound | Verdict::TransferBound => describe_highest(highest[0], judged.len(), finding),
        Verdict::CommunicationBound => describe_highest(highest[1], judged.len(), finding),
        _ => describe_highest(highest[2], judged.len(), finding),
    });
    overall.verdict = verdict;
    overall.verdict_note = note;
    findings
}

fn parts(shares: Shares) -> [f64; 3] {
    [shares.computing, shares.communication, shares.free]
}

fn describe(profile: &Profile, verdict: Verdict, mut finding: Finding) -> Finding {
    finding.message.extend(detail(profile, verdict).map(|detail| format!(" {detail}")));
    profile.explained(finding)
}

fn describe_highest(highest: Option<(&Profile, f64)>, profiles: usize, mut finding: Finding) -> Finding {
    let Some((profile, share)) = highest else { return finding };
    let label = &profile.label;
    finding.message += &format!(" That is the mean of {profiles} profiles; the highest is {label}, at {share:.2}%.");
    profile.explained(finding)
}

/// The first rule that fires, and a finding for each one that does.
fn judge(evidence: Option<Evidence>, limits: &Thresholds, describe: impl Fn(Verdict, Finding) -> Finding) -> Judgement {
    let Some(evidence @ Evidence { shares, copying_share, .. }) = evidence else { return Judgement::default() };
    if let Some(doubt) = evidence.doubt(limits) {
        let note = format!("not judged: {doubt}");
        return Judgement { verdict: Some(Verdict::None), note: Some(note), findings: Vec::new() };
    }
    let copying = copying_share.unwrap_or(0.0);
    let when_busy = if copying > 0.5 { Verdict::TransferBound } else { Verdict::ComputeBound };
    let rules = [
        (Verdict::HostBound, shares.free, limits.free),
        (when_busy, shares.computing, limits.computing),
        (Verdict::CommunicationBound, shares.communication, limits.communication),
    ];
    let fired = || rules.iter().filter(|(_, share, limit)| share > limit);
    let findings = fired().map(|&(verdict, share, limit)| {
        let state = |subject: &str| format!("{subject} {share:.2}% of the time (the threshold is {limit}%).");
        let busy = match shares.split_copies(copying_share) {
            Some((computing, copying)) => {
                format!(
                    "{} It computes for {computing:.2}%, and only copies for {copying:.2}%.",
                    state("The device is busy for")
                )
            }
            None => state("The device computes for"),
        };
        let finding = match verdict {
            Verdict::HostBound => codes::HOST_BOUND.raise(
                state("The device is idle for"),
                "Give it more work for each launch (larger batches, fused operators, captured graphs), and move \
                 loading and synchronising off the path that feeds it.",
            ),
            Verdict::ComputeBound => {
                codes::COMPUTE_BOUND.raise(busy, "It is kept busy, so any gain has to come from the slowest operators.")
            }
            Verdict::TransferBound => codes::TRANSFER_BOUND.raise(
                busy,
                "Keep data on the device between steps, copy from pinned memory, and overlap copies with compute.",
            ),
            _ => codes::COMMUNICATION_BOUND.raise(
                state("Communication that no compute hides takes"),
                "If ranks mostly wait, even out their work. If data is mostly in transit, send less, send it in \
                 larger pieces, or overlap it with compute.",
            ),
        };
        describe(verdict, finding)
    });
    let note = fired().next().and_then(|(_, deciding, _)| {
        let (later, share, _) = fired().skip(1).find(|(_, share, _)| *share >= FAR_LARGER * deciding)?;
        let what = if *later == Verdict::CommunicationBound { "communication" } else { "computing" };
        Some(format!("but {what} is far the larger share, at {share:.2}%: start there"))
    });
    Judgement { verdict: Some(fired().next().map_or(Verdict::None, |rule| rule.0)), note, findings: findings.collect() }
}

fn detail(profile: &Profile, verdict: Verdict) -> Option<String> {
    match verdict {
        Verdict::HostBound => {
            let gap = profile.host.as_ref()?.gaps.first()?;
            Some(format!("The longest gap is {}, before {}.", gap.duration_ns, short_name(&gap.after)))
        }
        Verdict::ComputeBound => {
            let types = profile.op_types.iter().filter(|group| group.class == Class::Compute);
            let types = types.filter(|group| !group.op_type.is_empty() && group.share > 0.0).take(3);
            let types: Vec<_> =
                types.map(|group| format!("{} ({})", short_name(&group.name), percent(group.share))).collect();
            (!types.is_empty()).then(|| format!("The costliest compute types are {}.", list(&types)))
        }
        Verdict::TransferBound => None,
        _ => {
            let traffic = profile.communication.as_ref()?;
            let (transit, wait) = (traffic.transit_ns?.as_f64(), traffic.wait_ns?.as_f64());
            let [all, transit, wait] = [traffic.elapsed_ns.as_f64(), transit, wait].map(time);
            Some(format!("Of {all} in all, the vendor counts {transit} as transit and {wait} as waiting."))
        }
    }
}
