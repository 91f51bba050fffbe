//! The machine that wmk itself runs on. Its workers read the caller's files where they lie.

use std::collections::HashMap;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use wmk_analysis::error::{Error, Result};
use wmk_analysis::report;
use wmk_plugin_api::{Capability, Devices, Manifest, Request, Runtime};

use super::{Examination, Facts, Machine, facts, memory_speed};
use crate::store::cache::Cache;
use crate::store::fetch::{self, Limits};
use crate::store::home::Home;
use crate::store::plugins::Plugin;
use crate::store::runtime::{self, Look, State};
use crate::system::cleanup::Scratch;
use crate::system::threads::lock;
use crate::worker::{self, Launch, Running, Task, Worker, Workers};

pub struct Local {
    home: Home,
    facts: OnceLock<Facts>,
    /// By the plugin's name.
    launches: Mutex<HashMap<String, Launch>>,
}

impl Local {
    pub fn new(home: &Home) -> Self {
        Self { home: home.clone(), facts: OnceLock::new(), launches: Mutex::default() }
    }

    /// A plugin is asked only once for the variables that its runtimes need.
    fn launch(&self, plugin: &Plugin, site: &Devices, limits: Limits) -> Result<Launch> {
        let launches = || lock(&self.launches);
        if let Some(launch) = launches().get(&plugin.manifest.name) {
            return Ok(launch.clone());
        }
        site.runtimes.iter().for_each(|(name, folder)| tracing::info!("runtime {name}: {}", folder.display()));
        let mut launch = Launch::of(plugin);
        if plugin.manifest.can(Capability::Environment) {
            let declared = worker::call(&launch, Request::Environment(site.clone().into()), limits.timeout)?;
            tracing::debug!("the workers of {} get {declared:?}", plugin.manifest.name);
            launch = launch.with(declared);
        }
        launches().insert(plugin.manifest.name.clone(), launch.clone());
        Ok(launch)
    }
}

impl Machine for Local {
    fn facts(&self) -> &Facts {
        self.facts.get_or_init(|| Facts::of_this_machine(&self.home))
    }

    fn describe(&self) -> report::Machine {
        facts::describe()
    }

    fn memory_gb_per_s(&self) -> Option<f64> {
        memory_speed::read_gb_per_s()
    }

    fn state_of(&self, runtime: &Runtime) -> State {
        runtime::state(runtime, &self.home)
    }

    fn fingerprint(&self, plugin: &Plugin, limits: Limits) -> Result<String> {
        let library = Cache::new(&self.home).digest(&plugin.library);
        let library = library.map_err(|error| Error::unreadable(&plugin.library, error))?;
        let folders = runtime::ensure_all(&plugin.manifest, &self.home, limits)?.into_values();
        Ok(folders.fold(library, |so_far, folder| fetch::key(so_far + &runtime::fingerprint(&folder, &self.home))))
    }

    fn discard_damaged(&self, plugin: &Plugin) -> bool {
        runtime::discard_damaged(&plugin.manifest, &self.home, Look::EveryByte)
    }

    fn start(&self, plugin: &Plugin, mut task: Task, limits: Limits) -> Result<Box<dyn Running + '_>> {
        if let Some(wheel) = task.library_mut().filter(|library| runtime::is_archive(library)) {
            *wheel = runtime::unpack_provider(wheel, &self.home)?;
        }
        let mut site = Devices::default();
        site.runtimes = runtime::ensure_all(&plugin.manifest, &self.home, limits)?;
        site.hardware.clone_from(&self.facts().hardware);
        let launch = self.launch(plugin, &site, limits)?;
        let timeout = timeout_of(&plugin.manifest, limits);
        let worker = match task {
            // A compiler's reasons may be only in what it prints, so its plugin reads that back.
            Task::Call(Request::Compile(mut request)) => Worker::start_logged(&launch, timeout, |work_dir, log| {
                request.output_log = Some(log.to_owned());
                Task::Call(Request::Compile(request)).settled(site, work_dir)
            }),
            task => Worker::start(&launch, timeout, |work_dir| task.settled(site, work_dir)),
        };
        Ok(Box::new(worker?))
    }

    fn examine(&self, _: Option<&Plugin>, examination: Examination) -> Result<wmk_conformance::Report> {
        let scratch = Scratch::new()?;
        let mut options = wmk_conformance::Options::new(examination.library);
        options.manifest = examination.manifest.filter(|manifest| manifest.is_file());
        options.captures = examination.captures;
        options.models = examination.models;
        options.live = examination.live;
        options.timeout = examination.timeout;
        options.temp_dir = scratch.path().to_owned();
        let workers = Workers { library: &options.library, home: &self.home, limits: examination.limits };
        wmk_conformance::check(&workers, &options)
            .map_err(|error| Error::usage(format!("cannot prepare the checks' files: {error}")))
    }
}

fn timeout_of(manifest: &Manifest, limits: Limits) -> Duration {
    let slow_compile = manifest.provider.as_ref().and_then(|provider| provider.compile_timeout_s);
    slow_compile.filter(|_| limits.is_default_timeout).map_or(limits.timeout, Duration::from_secs)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::plugins::catalogue;

    #[test]
    fn a_slow_compiler_gets_more_time_unless_the_user_set_a_limit() {
        let seconds = |name: &str, limits| {
            let manifest = catalogue::all().iter().find(|manifest| manifest.name == name).unwrap();
            timeout_of(manifest, limits).as_secs()
        };
        assert_eq!(seconds("ryzenai", Limits::default()), 3600);
        assert_eq!(seconds("qnn", Limits::default()), 900);
        assert_eq!(seconds("ryzenai", Limits { is_default_timeout: false, ..Limits::default() }), 900);
    }
}
