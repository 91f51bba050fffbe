use wmk_plugin_api::{Metric, MetricRole, Unit};

use crate::error::Status;
use crate::report::*;
use crate::tests::reduce::{Sketch, complete, completed, names};

fn encoder() -> Report {
    let mut sketch = Sketch::default();
    sketch.profile.metrics.push(Metric::new("dram", Unit::Bytes, MetricRole::DramRead, ""));
    for (name, time, dram) in [
        ("/encoder/layer.0/attention/self/MatMul", 400, 10.0),
        ("/encoder/layer.1/attention/output/MatMul", 300, 30.0),
        ("/encoder/layer.1/fc1/Add", 200, 60.0),
        ("Softmax", 100, 0.0),
    ] {
        sketch.timed(name, time, |operator| {
            operator.op_type = name.rsplit('/').next().unwrap().to_owned();
            operator.metrics.insert("dram".to_owned(), dram);
        });
    }
    completed(vec![sketch.analysed()])
}

fn with(settings: Settings) -> Profile {
    let mut report = Report { settings, ..encoder() };
    complete(&mut report).unwrap();
    report.profiles.remove(0)
}

fn groups(profile: &Profile) -> Vec<(&str, f64)> {
    profile.groups.iter().map(|group| (&*group.name, group.share)).collect()
}

#[test]
fn modules_roll_up_and_fold() {
    let by_module = |depth, fold| with(Settings { by: Grouping::Module, depth, fold, ..Settings::default() });
    let top = ("[top level]", 0.1);
    let layers = [("encoder/layer.0/attention", 0.4), ("encoder/layer.1/attention", 0.3), ("encoder/layer.1/fc1", 0.2)];
    assert_eq!(groups(&by_module(None, false)), [&layers[..], &[top]].concat());
    assert_eq!(groups(&by_module(None, true)), [("encoder/layer.*/attention", 0.7), ("encoder/layer.*/fc1", 0.2), top]);
    assert_eq!(groups(&by_module(Some(1), false)), [("encoder", 0.9), top]);
}

#[test]
fn a_filter_keeps_shares_of_the_whole_and_every_operator() {
    let profile =
        with(Settings { filter: Some("matmul".to_owned()), top: 1, by: Grouping::Type, ..Settings::default() });
    assert_eq!((groups(&profile), profile.operators.len()), (vec![("MatMul", 0.7)], 4));
    assert_eq!((profile.top.remainder.count, profile.top.remainder.share), (3, 0.6));
    let glob = with(Settings { filter: Some("*/layer.1/*Add".to_owned()), ..Settings::default() });
    assert_eq!(glob.top.names, ["/encoder/layer.1/fc1/Add"]);
}

#[test]
fn ranking_by_a_metric_can_be_undone() {
    let mut report = encoder();
    report.settings.rank_by = Some("dram".to_owned());
    complete(&mut report).unwrap();
    let profile = &report.profiles[0];
    assert_eq!((names(profile)[0], profile.operators[0].share), ("/encoder/layer.1/fc1/Add", 0.6));
    assert_eq!((profile.ranked_by.as_deref(), profile.op_types[1].share), (Some("dram"), 0.4));
    report.settings.rank_by = None;
    complete(&mut report).unwrap();
    assert_eq!(report, encoder());
}

#[test]
fn an_unknown_measure_is_refused_with_those_there_are() {
    let mut report = encoder();
    report.settings.rank_by = Some("cycles".to_owned());
    let error = complete(&mut report).unwrap_err();
    assert_eq!(error.status, Status::Usage);
    assert!(error.to_string().ends_with("Choose one of: dram, time_ns"), "{error}");
}
