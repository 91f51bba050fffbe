use wmk_plugin_api::{Class, Finding, Severity};

use super::*;
use crate::report::{Shares, Verdict};

fn judged(shares: &[[f64; 3]]) -> Report {
    let profile = |(rank, &parts)| Profile {
        label: format!("rank {rank}"),
        shares: Some(Shares::rounded(parts)),
        ..Profile::default()
    };
    completed(shares.iter().enumerate().map(profile).collect())
}

#[test]
fn each_threshold_must_be_exceeded() {
    for (shares, verdict) in [
        ([80.0, 0.0, 20.0], Verdict::None),
        ([79.99, 0.0, 20.01], Verdict::HostBound),
        ([85.0, 0.0, 15.0], Verdict::None),
        ([85.01, 0.0, 14.99], Verdict::ComputeBound),
        ([80.0, 10.0, 10.0], Verdict::None),
        ([80.0, 10.01, 9.99], Verdict::CommunicationBound),
    ] {
        let report = judged(&[shares]);
        assert_eq!([report.profiles[0].verdict, report.overall.verdict], [Some(verdict); 2], "{shares:?}");
    }
}

#[test]
fn the_first_rule_wins_and_every_rule_that_fires_is_a_finding() {
    let overall = judged(&[[8.0, 71.0, 21.0]]).overall;
    assert_eq!(overall.verdict, Some(Verdict::HostBound));
    assert_eq!(codes(&overall.findings), ["host_bound", "communication_bound"]);
}

#[test]
fn a_busy_device_is_no_warning() {
    let findings = judged(&[[95.0, 0.0, 5.0]]).overall.findings;
    assert_eq!((codes(&findings), findings[0].severity), (vec!["compute_bound"], Severity::Info));
}

#[test]
fn overall_shares_are_an_unweighted_mean_with_the_highest_of_each() {
    let overall = judged(&[[90.0, 5.0, 5.0], [30.0, 60.0, 10.0], [30.0, 10.0, 60.0]]).overall;
    assert_eq!(overall.shares, Some(Shares { computing: 50.0, communication: 25.0, free: 25.0 }));
    let highest = overall.highest.unwrap();
    assert_eq!([highest.computing, highest.communication, highest.free], ["rank 0", "rank 1", "rank 2"]);
}

#[test]
fn other_thresholds_replace_the_verdict_and_keep_other_findings() {
    let mut report = judged(&[[70.0, 0.0, 30.0]]);
    report.overall.findings.push(Finding::info("unread", "", ""));
    report.settings.thresholds.free = 40.0;
    complete(&mut report).unwrap();
    assert_eq!((report.overall.verdict, codes(&report.overall.findings)), (Some(Verdict::None), vec!["unread"]));
    assert_eq!(*report.profiles[0].findings, []);
}

#[test]
fn a_compute_verdict_names_no_collective() {
    let mut sketch = Sketch::default();
    sketch.timed("all_reduce", 3_000_000, |operator| operator.class = Class::Communication);
    sketch.timed("matmul", 1_000_000, |_| ());
    let report = completed(vec![Profile { shares: Some(Shares::rounded([95.0, 0.0, 5.0])), ..sketch.analysed() }]);
    let message = &report.overall.findings[0].message;
    assert!(message.contains("matmul (25.0%)") && !message.contains("all_reduce"), "{message}");
}

#[test]
fn a_far_larger_later_share_is_said_beside_the_verdict() {
    let note = |shares| judged(&[shares]).overall.verdict_note;
    assert_eq!(note([7.0, 72.0, 21.0]).unwrap(), "but communication is far the larger share, at 72.00%: start there");
    assert_eq!(note([45.0, 30.0, 25.0]), None);
}

#[test]
fn copying_is_never_called_computing() {
    let shares = Some(Shares::rounded([96.0, 0.0, 4.0]));
    let overall = completed(vec![Profile { shares, copying_share: Some(0.75), ..Profile::default() }]).overall;
    assert!(overall.findings[0].message.ends_with("It computes for 24.00%, and only copies for 72.00%."));
}

#[test]
fn a_device_that_mostly_copies_is_transfer_bound() {
    let verdict = |copying| {
        let shares = Some(Shares::rounded([99.0, 0.0, 1.0]));
        let overall = completed(vec![Profile { shares, copying_share: Some(copying), ..Profile::default() }]).overall;
        (overall.verdict.unwrap(), overall.findings[0].code.clone())
    };
    assert_eq!(verdict(0.51), (Verdict::TransferBound, "transfer_bound".into()));
    assert_eq!(verdict(0.5), (Verdict::ComputeBound, "compute_bound".into()));
}
