//! The model's hierarchy, from the Python frames of its modules.
//!
//! A trace names a module by its class and a number that counts that class's instances in the whole model, as in
//! `Linear_14`. Here a module is numbered only among its siblings of the same class, and not at all if it has none:
//! `Encoder/Layer.3/Attention/Linear.2`. Repeated blocks then have equal paths inside, and can be folded.

use rustc_hash::FxHashMap;
use wmk_plugin_api::NONE;

use crate::interner::Interner;

pub const MODULE_PREFIX: &str = "nn.Module: ";

/// Several times as deep as real models nest. Anything deeper counts as part of its ancestor, which bounds a path.
const MAX_DEPTH: usize = 64;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct ModuleCall {
    pub start: i64,
    pub end: i64,
    pub name: u32,
    pub thread: u32,
}

/// Follows the calls of modules through time, and gives each place in the hierarchy a number.
pub struct ModuleTracker {
    /// Those that haven't started yet, the next one last.
    calls: Vec<ModuleCall>,
    /// For each thread, the modules that are running, each with its end.
    running: Vec<Vec<(u32, i64)>>,
    /// The parent and the name of each module. A parent comes before its children.
    modules: Vec<(u32, u32)>,
    numbers: FxHashMap<(u32, u32), u32>,
}

impl ModuleTracker {
    pub fn new(mut calls: Vec<ModuleCall>, threads: usize) -> Self {
        calls.sort_unstable_by_key(|call| (std::cmp::Reverse(call.start), call.end));
        Self { calls, running: vec![Vec::new(); threads], modules: Vec::new(), numbers: FxHashMap::default() }
    }

    /// The innermost module that a thread is in at `time`, or `NONE`. Times must not go backwards.
    pub fn module_at(&mut self, thread: u32, time: i64) -> u32 {
        while let Some(call) = self.calls.pop_if(|call| call.start <= time) {
            let key = (self.innermost(call.thread, call.start), call.name);
            let running = &mut self.running[call.thread as usize];
            if running.len() < MAX_DEPTH {
                let module = *self.numbers.entry(key).or_insert_with(|| {
                    self.modules.push(key);
                    self.modules.len() as u32 - 1
                });
                running.push((module, call.end));
            }
        }
        self.innermost(thread, time)
    }

    /// Whether no module has been called so far.
    pub fn is_empty(&self) -> bool {
        self.modules.is_empty()
    }

    fn innermost(&mut self, thread: u32, time: i64) -> u32 {
        let running = &mut self.running[thread as usize];
        while running.pop_if(|(_, end)| *end <= time).is_some() {}
        running.last().map_or(NONE, |(module, _)| *module)
    }

    /// The path of each module, by its number.
    pub fn into_paths(self, names: &Interner<String>) -> Vec<String> {
        let mut siblings: FxHashMap<(u32, &str), Vec<u64>> = FxHashMap::default();
        for &(parent, name) in &self.modules {
            let (class, instance) = class_and_instance(&names[name]);
            siblings.entry((parent, class)).or_default().push(instance);
        }
        siblings.values_mut().for_each(|instances| instances.sort_unstable());

        let mut paths: Vec<String> = Vec::new();
        for &(parent, name) in &self.modules {
            let (class, instance) = class_and_instance(&names[name]);
            let level = match &siblings[&(parent, class)][..] {
                [_] => class.to_owned(),
                instances => format!("{class}.{}", instances.partition_point(|&other| other < instance)),
            };
            paths.push(paths.get(parent as usize).map(|above| format!("{above}/{level}")).unwrap_or(level));
        }
        paths
    }
}

fn class_and_instance(name: &str) -> (&str, u64) {
    name.rsplit_once('_').and_then(|(class, instance)| Some((class, instance.parse().ok()?))).unwrap_or((name, 0))
}
