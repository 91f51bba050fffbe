//! The bottleneck of each profile, and of all together.

use wmk_plugin_api::{Class, Finding};

use super::prose::{clipped, list};
use crate::report::{Highest, Overall, Profile, Shares, Thresholds, Verdict};
use crate::units::{percent, time};

const CODES: [&str; 3] = ["host_bound", "compute_bound", "communication_bound"];

pub fn judge_profile(profile: &mut Profile, thresholds: &Thresholds) {
    let (verdict, findings) = judge(profile.shares, thresholds, |verdict| evidence(profile, verdict));
    profile.verdict = verdict;
    replace(&mut profile.findings, findings);
}

pub fn judge_overall(overall: &mut Overall, profiles: &[Profile], thresholds: &Thresholds) {
    let judged: Vec<_> = profiles.iter().filter_map(|profile| Some((profile, parts(profile.shares?)))).collect();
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

    let (verdict, findings) = judge(overall.shares, thresholds, |verdict| match (&judged[..], verdict) {
        ([(only, _)], _) => evidence(only, verdict),
        (_, Verdict::ComputeBound) => describe_highest(&highest[0], judged.len()),
        (_, Verdict::CommunicationBound) => describe_highest(&highest[1], judged.len()),
        _ => describe_highest(&highest[2], judged.len()),
    });
    overall.verdict = verdict;
    replace(&mut overall.findings, findings);
}

fn parts(shares: Shares) -> [f64; 3] {
    [shares.computing, shares.communication, shares.free]
}

fn describe_highest(highest: &Option<(String, f64)>, profiles: usize) -> Option<String> {
    let (label, share) = highest.as_ref()?;
    Some(format!("That is the mean of {profiles} profiles; the highest is {label}, at {share:.2}%."))
}

fn replace(findings: &mut Vec<Finding>, fresh: Vec<Finding>) {
    findings.retain(|finding| !CODES.contains(&&*finding.code));
    findings.extend(fresh);
}

/// The first rule that fires, and a finding for each one that does.
fn judge(
    shares: Option<Shares>,
    limits: &Thresholds,
    evidence: impl Fn(Verdict) -> Option<String>,
) -> (Option<Verdict>, Vec<Finding>) {
    let Some(shares) = shares else { return (None, Vec::new()) };
    let rules = [
        (Verdict::HostBound, shares.free, limits.free),
        (Verdict::ComputeBound, shares.computing, limits.computing),
        (Verdict::CommunicationBound, shares.communication, limits.communication),
    ];
    let fired = || rules.iter().filter(|(_, share, limit)| share > limit);
    let findings = fired().map(|&(verdict, share, limit)| {
        let state = |subject: &str| {
            let message = format!("{subject} {share:.2}% of the time (the threshold is {limit}%).");
            evidence(verdict).map_or(message.clone(), |evidence| format!("{message} {evidence}"))
        };
        match verdict {
            Verdict::HostBound => Finding::warning(
                CODES[0],
                state("The device is idle for"),
                "Give it more work for each launch (larger batches, fused operators, captured graphs), and move \
                 loading and synchronising off the path that feeds it.",
            ),
            Verdict::ComputeBound => Finding::info(
                CODES[1],
                state("The device computes for"),
                "It is kept busy, so any gain has to come from the slowest operators.",
            ),
            _ => Finding::warning(
                CODES[2],
                state("Communication that no compute hides takes"),
                "If ranks mostly wait, even out their work. If data is mostly in transit, send less, send it in \
                 larger pieces, or overlap it with compute.",
            ),
        }
    });
    (Some(fired().next().map_or(Verdict::None, |rule| rule.0)), findings.collect())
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
        _ => {
            let traffic = profile.communication.as_ref()?;
            let (transit, wait) = (traffic.transit_ns? as f64, traffic.wait_ns? as f64);
            let [all, transit, wait] = [traffic.elapsed_ns as f64, transit, wait].map(time);
            Some(format!("Of {all} in all, the vendor counts {transit} as transit and {wait} as waiting."))
        }
    }
}
