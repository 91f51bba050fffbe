//! Asks a chip's compiler for its answer, and keeps only one that is about the model.

pub mod key;
mod search;

use std::path::Path;
use std::time::Duration;

use wmk_analysis::error::{Error, Result};
use wmk_plugin_api::{Compile, Compiled, Device, DeviceKind, FallbackCause, Refusal, Request};

use self::key::Place;
use super::Environment;
use super::check::Job;
use crate::store::cache::Entry;
use crate::system::{console, resources};
use crate::worker::{self, Worker};

const CRASHED: &str = "the compiler crashed";

/// Fills `raw_dir`, and says whether the answer came from the cache.
pub fn cached_or_compiled(environment: &Environment, job: &Job, raw_dir: &Path) -> Result<(Compiled, bool)> {
    let Job { workload, chip } = job;
    let (_, machine) = environment.prepare(chip.plugin)?;
    let place = Place { plugin: chip.plugin, name: &chip.target.name, options: &chip.options };
    let entry = key::cache_entry(environment, workload, &place, &machine.runtimes);
    if let Some((entry, answer)) = entry.as_ref().and_then(|entry| Some((entry, entry.answer()?))) {
        tracing::info!("{}: answered from the cache", job.label());
        copy_folder(entry.path(), raw_dir)?;
        return Ok((answer, true));
    }
    let answer = compile_and_diagnose(environment, job, raw_dir)?;
    tracing::info!("{}: compiled", job.label());
    // Nothing shows that a crash would happen again, so it is tried again next time.
    let is_lasting = answer.refusal.as_ref().is_none_or(|refusal| !refusal.reason.starts_with(CRASHED));
    let keep = |entry: Entry| copy_folder(raw_dir, entry.path()).and_then(|()| entry.publish(&answer));
    if let Some(Err(error)) = entry.filter(|_| is_lasting).map(keep) {
        tracing::info!("{error}");
    }
    Ok((answer, false))
}

fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    for entry in walkdir::WalkDir::new(from) {
        let entry = entry.map_err(|error| Error::unreadable(from, error))?;
        let copy = to.join(entry.path().strip_prefix(from).unwrap_or(entry.path()));
        let copied = match entry.file_type().is_dir() {
            true => std::fs::create_dir_all(&copy),
            false => std::fs::copy(entry.path(), &copy).map(drop),
        };
        copied.map_err(|error| resources::unwritable(&copy, &error))?;
    }
    Ok(())
}

fn compile_and_diagnose(environment: &Environment, job: &Job, raw_dir: &Path) -> Result<Compiled> {
    let _progress = console::progress(format!("{}: compiling", job.label()));
    let mut answer = compile(environment, job, &job.workload.model.path, raw_dir, environment.timeout)?;
    if let Some(refusal) = answer.refusal.as_mut().filter(|it| it.nodes.is_empty() && !it.is_of_whole_graph) {
        console::note(&format!(
            "{}: the compiler refused the model; compiling parts of it to find the node",
            job.label()
        ));
        let node = search::first_refused_node(environment, job, &refusal.reason);
        refusal.nodes.extend(
            node.and_then(|node| Some(&node.name).filter(|name| !name.is_empty()).or(node.outputs.first())).cloned(),
        );
    }
    Ok(answer)
}

/// One compile, in a worker of its own. A compiler that crashes on a sound machine has refused the model.
fn compile(environment: &Environment, job: &Job, model: &Path, raw_dir: &Path, timeout: Duration) -> Result<Compiled> {
    let Job { workload, chip } = job;
    let mut has_crashed = false;
    let answer = environment.with_sound_runtimes(chip.plugin, || {
        let (launch, machine) = environment.prepare(chip.plugin)?;
        std::fs::create_dir_all(raw_dir).map_err(|error| resources::unwritable(raw_dir, &error))?;
        let mut request = Compile::default();
        request.model = model.to_owned();
        request.target.clone_from(&chip.target.name);
        request.runtimes = machine.runtimes;
        request.inputs.clone_from(&workload.inputs.tensors);
        request.dims = workload.inputs.named_dims();
        request.options.clone_from(&chip.options);
        request.raw_dir = raw_dir.to_owned();
        let mut worker = Worker::start_logged(&launch, timeout, |work_dir, log| {
            request.work_dir = work_dir.to_owned();
            request.output_log = Some(log.to_owned());
            worker::Task::Call(Request::Compile(request))
        })?;
        let answer = worker.reply();
        let trouble = trouble_of_machine(&worker, &answer, raw_dir, workload.model.bytes());
        has_crashed = worker.has_crashed() && trouble.is_none();
        trouble.map_or(answer, |trouble| Err(trouble.during("the compiler gave no answer about the model")))
    });
    answer.or_else(|error| if has_crashed { Ok(refusal_by_crash(job, &error)) } else { Err(error) })
}

/// A compiler that runs out of room or memory may crash, refuse the model, leave nodes out, or cut its files short.
fn trouble_of_machine(worker: &Worker, answer: &Result<Compiled>, raw_dir: &Path, model_bytes: u64) -> Option<Error> {
    if let Err(error) = resources::check_room(worker.folder()).and_then(|()| resources::check_room(raw_dir)) {
        return Some(error);
    }
    let said = match answer {
        Err(error) => error.to_string(),
        Ok(Compiled { refusal: Some(refusal), .. }) => refusal.reason.clone(),
        Ok(compiled) => {
            let fallbacks = compiled.placement.iter().flat_map(|placement| &placement.fallbacks);
            let left: Vec<_> = fallbacks.filter(|fallback| fallback.cause != FallbackCause::Boundary).collect();
            if left.is_empty() && compiled.placement.as_ref().is_none_or(|it| it.partitions != Some(0)) {
                return None;
            }
            left.iter().filter_map(|fallback| fallback.reason.as_deref()).collect()
        }
    };
    let death = worker.has_crashed().then(|| worker.wait()).flatten();
    let is_users_error = answer.as_ref().is_err_and(|error| error.status == wmk_analysis::error::Status::Usage);
    death
        .and_then(resources::trouble_of)
        .or_else(|| resources::trouble_in(&(said + &worker.vendor_output())))
        .or_else(|| resources::tight_memory_limit(model_bytes).filter(|_| !is_users_error))
}

fn refusal_by_crash(job: &Job, error: &Error) -> Compiled {
    let last_words = error.advice_or("").lines().last().map(|line| format!(", after printing: {}", line.trim()));
    let mut refused = Compiled::default();
    refused.device = Device::new(DeviceKind::Npu, Some(job.chip.target.title.clone()));
    refused.refusal =
        Some(Refusal::new(format!("{CRASHED}{}", last_words.unwrap_or_default()), FallbackCause::Unknown));
    refused
}
