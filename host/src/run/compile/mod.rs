//! Asks a chip's compiler for its answer, and keeps only one that is about the model.

mod search;

use std::path::Path;
use std::time::Duration;

use wmk_analysis::error::{Error, Result, Status};
use wmk_plugin_api::{Compile, Compiled, Device, DeviceKind, FallbackCause, Refusal, Request};

use super::{Environment, Place, Variant, key};
use crate::store::cache::Entry;
use crate::system::{console, resources};
use crate::worker::{Ending, Task};

/// A compiler's answer. One that crashes on a sound machine has refused the model.
struct Answer {
    compiled: Compiled,
    has_crashed: bool,
}

/// Why a compiler refused a model, without what differs between two compiles that fail alike.
#[derive(Clone, Debug, PartialEq)]
enum Gist {
    Crash,
    /// Its words, less any generated numbers.
    Said(String),
}

impl Answer {
    /// None if the model was taken.
    fn gist(&self) -> Option<Gist> {
        let reason = &self.compiled.refusal.as_ref()?.reason;
        Some(if self.has_crashed { Gist::Crash } else { Gist::of_words(reason) })
    }
}

impl Gist {
    fn of_words(reason: &str) -> Self {
        Self::Said(reason.replace(|letter: char| letter.is_ascii_digit(), ""))
    }
}

/// Fills `raw_dir`, and says whether the answer came from the cache.
pub fn cached_or_compiled(environment: &Environment, variant: &Variant, raw_dir: &Path) -> Result<(Compiled, bool)> {
    let entry = key::cache_entry(environment, variant)?;
    if let Some((entry, answer)) = entry.as_ref().and_then(|entry| Some((entry, entry.answer()?))) {
        tracing::info!("{}: answered from the cache", variant.label);
        copy_folder(entry.path(), raw_dir)?;
        return Ok((answer, true));
    }
    let Answer { compiled, has_crashed } = compile_and_diagnose(environment, variant, raw_dir)?;
    tracing::info!("{}: compiled", variant.label);
    let keep = |entry: Entry| copy_folder(raw_dir, entry.path()).and_then(|()| entry.publish(&compiled));
    // Nothing shows that a crash would happen again, so it is tried again next time.
    if let Some(Err(error)) = entry.filter(|_| !has_crashed).map(keep) {
        tracing::info!("{error}");
    }
    Ok((compiled, false))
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

fn compile_and_diagnose(environment: &Environment, variant: &Variant, raw_dir: &Path) -> Result<Answer> {
    let Variant { label, workload, .. } = variant;
    let _progress = console::progress(format!("{label}: compiling"));
    let mut answer = compile(environment, variant, &workload.model.path, raw_dir, environment.limits.timeout)?;
    let gist = answer.gist();
    let unexplained = answer.compiled.refusal.as_mut().filter(|it| it.nodes.is_empty() && !it.is_of_whole_graph);
    if let Some((refusal, gist)) = unexplained.zip(gist) {
        console::note(&format!("{label}: the compiler refused the model; compiling parts of it to find the node"));
        let node = search::first_refused_node(environment, variant, &gist);
        let name = node.and_then(|node| Some(&node.name).filter(|name| !name.is_empty()).or(node.outputs.first()));
        refusal.nodes.extend(name.cloned());
    }
    Ok(answer)
}

/// One compile of `model`, which is the variant's or a part of it, in a worker of its own.
fn compile(
    environment: &Environment,
    variant: &Variant,
    model: &Path,
    raw_dir: &Path,
    timeout: Duration,
) -> Result<Answer> {
    ask(environment, variant, request_for(variant, model, raw_dir), timeout)
}

/// Compiles once more, and returns the names of the compiled model's files in `folder`, which begin with `stem`.
pub fn kept(environment: &Environment, variant: &Variant, stem: &str, folder: &Path) -> Result<Vec<String>> {
    let _progress = console::progress(format!("{}: compiling the binary", variant.label));
    let mut request = request_for(variant, &variant.workload.model.path, folder);
    request.keep_as = Some(stem.to_owned());
    let files = ask(environment, variant, request, environment.limits.timeout)?.compiled.kept_files;
    let is_own = |name: &String| name.starts_with(stem) && Path::new(name).file_name() == Some(name.as_ref());
    if files.is_empty() || !files.iter().all(is_own) {
        return Err(Error::failed(format!("{}: the compiler left no binary to save", variant.label)));
    }
    Ok(files)
}

fn request_for(Variant { workload, place, .. }: &Variant, model: &Path, raw_dir: &Path) -> Compile {
    let mut request = Compile::default();
    request.model = model.to_owned();
    request.target.clone_from(&place.label);
    request.inputs.clone_from(&workload.inputs.tensors);
    request.dims = workload.inputs.named_dims();
    request.options.clone_from(&place.options);
    request.raw_dir = raw_dir.to_owned();
    request
}

fn ask(environment: &Environment, variant: &Variant, request: Compile, timeout: Duration) -> Result<Answer> {
    let place = &variant.place;
    let raw_dir = &request.raw_dir;
    std::fs::create_dir_all(raw_dir).map_err(|error| resources::unwritable(raw_dir, &error))?;
    let mut has_crashed = false;
    let outcome = place.machine.with_repair(place.plugin, || {
        let task = Task::Call(Request::Compile(request.clone()));
        let mut worker = place.machine.start(place.plugin, task, environment.limits.with_timeout(timeout))?;
        let answer = worker.reply();
        let ending = worker.ending();
        let trouble = trouble_of_machine(&ending, &answer, raw_dir, variant);
        has_crashed = ending.has_crashed && trouble.is_none();
        trouble.map_or(answer, |trouble| Err(trouble.during("the compiler gave no answer about the model")))
    });
    let compiled =
        outcome.or_else(|error| if has_crashed { Ok(refusal_by_crash(place, &error)) } else { Err(error) })?;
    Ok(Answer { compiled, has_crashed })
}

/// A compiler that runs out of room or memory may crash, refuse the model, leave nodes out, or cut its files short.
fn trouble_of_machine(ending: &Ending, answer: &Result<Compiled>, raw_dir: &Path, variant: &Variant) -> Option<Error> {
    if let Some(error) = ending.trouble.clone().or_else(|| resources::check_room(raw_dir).err()) {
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
    let is_users_error = answer.as_ref().is_err_and(|error| error.status == Status::Usage);
    let memory_limit = variant.place.machine.facts().memory_limit_bytes;
    resources::trouble_in(&(said + &ending.output)).or_else(|| {
        resources::tight_memory_limit(memory_limit, variant.workload.model.bytes()).filter(|_| !is_users_error)
    })
}

fn refusal_by_crash(place: &Place, error: &Error) -> Compiled {
    let last_words = error.advice_or("").lines().last().map(|line| format!(", after printing: {}", line.trim()));
    let mut refused = Compiled::default();
    refused.device = Device::new(DeviceKind::Npu, place.chip.map(|chip| chip.title.clone()));
    refused.refusal =
        Some(Refusal::new(format!("the compiler crashed{}", last_words.unwrap_or_default()), FallbackCause::Unknown));
    refused
}
