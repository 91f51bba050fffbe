//! The runner's policies, on a scripted machine.

use wmk_analysis::report::Report;
use wmk_plugin_api::Manifest;

use super::import::{self, Importer};
use super::place::PlaceOptions;
use super::rounds::Counts;
use super::runner::{self, Orders};
use super::{Environment, Request, Resolver};
use crate::machine::scripted::{PROCESSOR, Scene, Scripted};
use crate::store::home::Home;
use crate::store::plugins::{self, Plugin, Plugins, catalogue};

fn plugin(name: &str) -> Plugin {
    let cpu = catalogue::all().iter().find(|manifest| manifest.name == "onnxruntime").unwrap();
    let mut manifest: Manifest = cpu.clone();
    manifest.name = name.to_owned();
    let provider = manifest.provider.as_mut().unwrap();
    provider.name = name.to_owned();
    provider.baseline = false;
    Plugin { manifest, library: name.into(), place: plugins::Place::PluginPath }
}

/// The report, and each session as its provider and the runs that it was asked for, such as `a5`.
fn run(providers: &[&str], iterations: Option<u32>, script: fn(&str, usize) -> Scene) -> (Report, String) {
    let folder = tempfile::tempdir().unwrap();
    let model = folder.path().join("net.onnx");
    wmk_onnx::samples::conv_net().save(&model).unwrap();
    let home = Home::at(folder.path().join("home"));
    let machine = Scripted::new(script);
    let log = machine.log.clone();
    let plugins = Plugins { usable: providers.iter().map(|name| plugin(name)).collect(), ..Plugins::default() };
    let environment = Environment::of(home, plugins, Box::new(machine));
    let providers = providers.iter().map(|&name| name.to_owned()).collect();
    let request =
        Request { model, places: PlaceOptions { providers, ..PlaceOptions::default() }, ..Request::default() };
    let variants = Resolver::new(&environment, &|_| Ok(())).resolve_all(&request).unwrap();
    let orders = Orders { counts: Counts { iterations, ..Counts::default() }, ..Orders::default() };
    let mut importer = Importer::new(&environment, import::Options::default()).unwrap();
    let mut report = Report::new();
    runner::run(&environment, &variants, orders, &mut importer, &mut report).unwrap();
    let log = log.lock().unwrap();
    let session = |name: &String, runs: Option<u32>| format!("{name}{}", runs.map_or("?".into(), |it| it.to_string()));
    (report, Vec::from_iter(log.iter().map(|(name, plan)| session(name, plan.iterations))).join(" "))
}

#[test]
fn a_lone_variant_gets_one_session_and_the_report_describes_the_machine_that_ran_it() {
    let (report, sessions) = run(&["a"], Some(20), |_, _| Scene::Quiet);
    assert_eq!(sessions, "a20");
    assert_eq!(report.machine.unwrap().cpu.as_deref(), Some(PROCESSOR));
}

#[test]
fn rivals_share_their_runs_over_rounds_of_which_every_other_goes_backwards() {
    let (report, sessions) = run(&["a", "b"], Some(10), |_, _| Scene::Quiet);
    assert_eq!(sessions, "a3 b3 b3 a3 a2 b2 b2 a2");
    assert!(report.profiles.iter().all(|profile| profile.runs.measured == Some(10)));
    assert_eq!(run(&["a", "b"], None, |_, _| Scene::Quiet).1, "a? b? b10 a10 a10 b10 b10 a10");
}

#[test]
fn a_variant_that_stays_slow_to_compile_makes_the_rest_of_its_runs_at_once() {
    let script = |name: &str, _| if name == "b" { Scene::SlowToCompile } else { Scene::Quiet };
    assert_eq!(run(&["a", "b"], Some(20), script).1, "a5 b5 b5 a5 a5 b10 a5");
}

#[test]
fn a_disturbed_pass_is_made_again_twice_at_most() {
    let (report, sessions) = run(&["a"], Some(20), |_, earlier| if earlier == 0 { Scene::Busy } else { Scene::Quiet });
    assert_eq!(sessions, "a20 a20");
    assert!(!report.profiles[0].is_disturbed());

    let (report, sessions) = run(&["a"], Some(20), |_, _| Scene::Busy);
    assert_eq!(sessions, "a20 a20 a20");
    assert!(report.profiles[0].is_disturbed());
}

#[test]
fn a_variant_that_fails_leaves_the_rounds_and_the_others_go_on() {
    let script = |name: &str, earlier| if name == "a" && earlier == 1 { Scene::Fails } else { Scene::Quiet };
    let (report, sessions) = run(&["a", "b"], Some(4), script);
    assert_eq!(sessions, "a1 b1 b1 a1 b1 b1");
    assert_eq!(Vec::from_iter(report.failures.iter().map(|failure| &failure.subject)), ["a:cpu"]);
    assert_eq!(Vec::from_iter(report.profiles.iter().map(|profile| &profile.label)), ["b:cpu"]);
}

#[test]
fn a_session_is_tried_again_only_if_its_runtime_was_damaged() {
    let (report, sessions) = run(&["a"], Some(5), |_, _| Scene::Damaged);
    assert_eq!(sessions, "a5 a5");
    assert!(report.failures.is_empty());
    assert_eq!(run(&["a"], Some(5), |_, _| Scene::Fails).1, "a5");
}
