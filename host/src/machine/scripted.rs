//! A stand-in for a machine, which runs nothing and gives the times that a test has scripted.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use wmk_analysis::error::{Error, Result};
use wmk_analysis::report;
use wmk_analysis::report::Nanos;
use wmk_plugin_api::{Device, Opened, Runtime};

use super::{Examination, Facts, Machine};
use crate::store::fetch::Limits;
use crate::store::plugins::Plugin;
use crate::store::runtime::State;
use crate::system::load::Load;
use crate::worker::{Ending, MeasureTask, Measured, Plan, Running, Task, Update};

pub const PROCESSOR: &str = "a scripted processor";
/// The runs of a session that is given no count.
const USUAL_RUNS: u32 = 40;

/// How one session goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Scene {
    Quiet,
    Busy,
    SlowToCompile,
    /// It fails, and goes on failing until its runtime is discarded.
    Damaged,
    Fails,
}

/// The plugin and the plan of each session so far.
pub type Log = Arc<Mutex<Vec<(String, Plan)>>>;

pub struct Scripted {
    /// Gives the scene from the plugin's name, and the number of its earlier sessions.
    script: fn(&str, usize) -> Scene,
    facts: Facts,
    was_repaired: Mutex<bool>,
    pub log: Log,
}

impl Scripted {
    pub fn new(script: fn(&str, usize) -> Scene) -> Self {
        Self { script, facts: Facts::default(), was_repaired: Mutex::default(), log: Log::default() }
    }
}

impl Machine for Scripted {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn describe(&self) -> report::Machine {
        report::Machine { cpu: Some(PROCESSOR.to_owned()), ..report::Machine::default() }
    }

    fn memory_gb_per_s(&self) -> Option<f64> {
        None
    }

    fn state_of(&self, _: &Runtime) -> State {
        State::Fetchable { size: 0 }
    }

    fn fingerprint(&self, _: &Plugin, _: Limits) -> Result<String> {
        Ok(String::new())
    }

    fn examine(&self, _: Option<&Plugin>, _: Examination) -> Result<wmk_conformance::Report> {
        Err(Error::failed("not in the script"))
    }

    fn discard_damaged(&self, plugin: &Plugin) -> bool {
        let is_damaged = (self.script)(&plugin.manifest.name, 0) == Scene::Damaged;
        is_damaged && !std::mem::replace(&mut *self.was_repaired.lock().unwrap(), true)
    }

    fn start(&self, plugin: &Plugin, task: Task, _: Limits) -> Result<Box<dyn Running + '_>> {
        let Task::Measure(MeasureTask { open, plan, .. }) = task else {
            return Err(Error::failed("not in the script"));
        };
        let name = &plugin.manifest.name;
        let mut log = self.log.lock().unwrap();
        let scene = (self.script)(name, log.iter().filter(|(earlier, _)| earlier == name).count());
        log.push((name.clone(), plan));
        if scene == Scene::Fails || (scene == Scene::Damaged && !*self.was_repaired.lock().unwrap()) {
            return Err(Error::failed("the runtime didn't load"));
        }
        let mut opened = Opened::default();
        opened.device = Device::new(open.device, None);
        opened.compile_ns = (scene == Scene::SlowToCompile).then_some(60_000_000_000);
        let runs = plan.iterations.unwrap_or(USUAL_RUNS / plan.passes) as usize;
        let other_cores = if scene == Scene::Busy { 2.0 } else { 0.0 };
        let measured = Measured {
            warmup_ns: vec![1000; plan.warmup.unwrap_or(3) as usize],
            samples_ns: vec![1000; runs],
            wall_ns: Nanos(1000 * runs as u64),
            load: Some(Load { cores: 4, other_cores: Some(other_cores), stolen_cores: None }),
            ..Measured::default()
        };
        Ok(Box::new(Replay([Update::Opened(opened), Update::Measured(measured)].into())))
    }
}

struct Replay(VecDeque<Update>);

impl Running for Replay {
    fn next(&mut self) -> Result<Option<Update>> {
        Ok(self.0.pop_front())
    }

    fn ending(&self) -> Ending {
        Ending::default()
    }
}
