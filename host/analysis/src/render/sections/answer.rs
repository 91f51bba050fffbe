//! The answer in a line or two, which a report of `perf` or `analyze` opens with.

use super::placement;
use crate::accuracy::judge;
use crate::prose::short_name;
use crate::rank::{self, type_name};
use crate::render::document::Document;
use crate::report::{Profile, Report, Shares, Verdict};
use crate::units::{percent, time};

const MOST_TIMES: usize = 4;
/// Two blocks are as quickly added up by eye.
const FEWEST_BLOCKS: usize = 3;

pub fn lead(document: &mut Document, report: &Report) {
    let has_own_opening = report.llm.is_some() || report.profiles.iter().any(|profile| profile.compiled.is_some());
    match &report.profiles[..] {
        _ if has_own_opening => {}
        [profile] => document.fact("Answer", of_one(profile)),
        _ => document.fact("Answer", of_several(report)),
    }
}

fn of_one(profile: &Profile) -> impl Iterator<Item = String> {
    let phrases = [
        breakage(profile),
        speed(profile),
        placement::summary(profile),
        bottleneck(profile.verdict, profile.shares),
        costliest_type(profile),
        blocks(profile),
    ];
    phrases.into_iter().flatten()
}

fn of_several(report: &Report) -> Vec<String> {
    let overall = &report.overall;
    let of_each = |phrase: fn(&Profile) -> Option<String>| {
        report.profiles.iter().filter_map(move |profile| Some(format!("{}: {}", profile.label, phrase(profile)?)))
    };
    let mut phrases = Vec::from_iter(of_each(breakage));
    if report.profiles.len() <= MOST_TIMES && report.profiles.iter().all(|profile| profile.rank.is_none()) {
        phrases.extend(of_each(speed));
    }
    phrases.extend(bottleneck(overall.verdict, overall.shares).map(|phrase| format!("on average, {phrase}")));
    phrases.extend(overall.slow_ranks.first().map(|slow| format!("the others wait for {}", slow.label)));
    phrases
}

fn breakage(profile: &Profile) -> Option<String> {
    judge::breakage(profile.accuracy.as_ref()?)
}

fn speed(profile: &Profile) -> Option<String> {
    let latency = time(profile.typical_latency_ns()?);
    Some(match &profile.device {
        device if device.emulated => "emulated, so with no true time".to_owned(),
        device if device.simulated => format!("{latency} a run, simulated"),
        _ => format!("{latency} a run"),
    })
}

fn bottleneck(verdict: Option<Verdict>, shares: Option<Shares>) -> Option<String> {
    let Shares { computing, communication, free } = shares?;
    let (work, share) = match verdict? {
        Verdict::HostBound => ("waits for the host", free),
        Verdict::ComputeBound => ("is busy", computing),
        Verdict::CommunicationBound => ("waits for other ranks", communication),
        Verdict::TransferBound => return Some("the device mostly copies data".to_owned()),
        Verdict::None => return None,
    };
    Some(format!("the device {work} {share:.2}% of the time"))
}

/// An emulator's costs say nothing, and under `--rank-by` a share need not be one of cost.
fn has_cost_shares(profile: &Profile) -> bool {
    !profile.device.emulated && profile.is_ranked_by_cost()
}

fn costliest_type(profile: &Profile) -> Option<String> {
    let group = profile.op_types.first().filter(|group| group.share > 0.0 && has_cost_shares(profile))?;
    Some(format!("{} has {} of the operators' cost", short_name(type_name(&group.op_type)), percent(group.share)))
}

fn blocks(profile: &Profile) -> Option<String> {
    let all = has_cost_shares(profile).then(|| rank::repeated_blocks(profile))?;
    let blocks = all.iter().find(|blocks| blocks.count >= FEWEST_BLOCKS)?;
    let name = blocks.name.rsplit('/').next().unwrap_or_default();
    Some(format!("the {} `{}` blocks together have {}", blocks.count, short_name(name), percent(blocks.share)))
}
