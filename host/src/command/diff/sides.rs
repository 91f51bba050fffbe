//! Gets the two sides of `wmk diff`: reads what is stored, and runs what is a model.

use std::path::{Path, PathBuf};

use wmk_plugin_api::Finding;

use super::Arguments;
use crate::cleanup::Scratch;
use crate::command::Context;
use crate::diff::rounds::{Contest, Counts};
use crate::diff::{self, Named, Subject};
use crate::error::{Error, Result};
use crate::graph::{self, Captured};
use crate::import::{self, Importer};
use crate::measure::target::{Chooser, Target, Wishes};
use crate::measure::{Bench, Purpose, machine};
use crate::model::Model;
use crate::model::inputs::{self, InputOptions, Inputs};
use crate::report::{Comparison, Profile, Report, stored_path};
use crate::{console, hardware};

pub struct Sides<'a> {
    arguments: &'a Arguments,
    context: &'a Context,
    hardware: Vec<String>,
}

enum Side {
    Stored(Box<Report>),
    Model(Box<Model>),
}

type Compared = (Vec<Comparison>, Vec<Finding>);

impl<'a> Sides<'a> {
    pub fn new(arguments: &'a Arguments, context: &'a Context) -> Self {
        Self { arguments, context, hardware: hardware::scan() }
    }

    pub fn compare(&self, paths: &[PathBuf; 2]) -> Result<Compared> {
        let names = names_of(paths);
        let [before, after] = match [self.open(&paths[0])?, self.open(&paths[1])?] {
            [Side::Model(before), Side::Model(after)] => return self.interleave([&before, &after], &names),
            _ if self.arguments.rounds.is_some() => return Err(Error::usage("--rounds needs a model on both sides")),
            [Side::Model(before), Side::Stored(after)] => [self.run_like(&before, &after)?, *after],
            [Side::Stored(before), Side::Model(after)] => {
                let after = self.run_like(&after, &before)?;
                [*before, after]
            }
            [Side::Stored(before), Side::Stored(after)] => {
                self.refuse_running_options()?;
                [*before, *after]
            }
        };
        let [first, second] = names;
        let (before, after) = (Named { name: first, report: before }, Named { name: second, report: after });
        let (comparisons, mut findings) = diff::compare_stored(&before, &after)?;
        for side in [before, after] {
            let skipped = side.report.overall.findings.into_iter().filter(|finding| finding.code == "skipped_file");
            findings.extend(
                skipped.map(|it| Finding::warning(&it.code, format!("{}: {}", side.name, it.message), it.advice)),
            );
        }
        Ok((comparisons, findings))
    }

    fn refuse_running_options(&self) -> Result<()> {
        let run = &self.arguments.run;
        let Wishes { providers, device, options } = &run.wishes;
        let is_given = providers.len() + options.len() > 0
            || device.is_some()
            || run.iterations.is_some()
            || run.input_data.is_some();
        let message = "--ep, --device, --ep-options, --iterations and --input-data are for running a model, and neither side is one";
        if is_given { Err(Error::usage(message)) } else { Ok(()) }
    }

    /// Whatever no plugin reads may still be a model: a folder that holds one, or a Hugging Face id.
    fn open(&self, path: &Path) -> Result<Side> {
        let model = || self.open_model(path).map(|it| Side::Model(it.into()));
        let is_onnx = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("onnx"));
        if is_onnx && !path.is_dir() {
            return model();
        }
        match self.importer(self.arguments.run.warmup)?.read(&[path.to_owned()]) {
            Ok(report) => {
                self.arguments.check_paths(report.source_files())?;
                self.with_nodes(report).map(|report| Side::Stored(report.into()))
            }
            Err(unread) => model().map_err(|error| {
                let may_be_an_id = !path.exists() && path.extension().is_none() && path.iter().count() == 2;
                if may_be_an_id { error } else { unread }
            }),
        }
    }

    fn open_model(&self, spec: &Path) -> Result<Model> {
        let model = Model::open(spec, &self.context.home, self.arguments.run.offline)?;
        self.arguments.check_paths(model.files()).map(|()| model)
    }

    fn with_nodes(&self, mut report: Report) -> Result<Report> {
        let (Context { plugins, home }, run) = (self.context, &self.arguments.run);
        if let Some(spec) = self.arguments.model.as_ref().filter(|_| report.model.is_none()) {
            let (model, options) = (&self.open_model(spec)?, run.input_options());
            Captured { model, options, plugins, home, offline: run.offline, timeout: run.timeout() }
                .annotate(&mut report)?;
        }
        Ok(report)
    }

    fn interleave(&self, models: [&Model; 2], names: &[String; 2]) -> Result<Compared> {
        let (run, scratch) = (&self.arguments.run, Scratch::new()?);
        let targets = self.targets(&run.wishes)?;
        let prepare = |side: usize| {
            // A model is often held against its own export with fixed shapes.
            let mut options = run.input_options();
            options
                .dims
                .retain(|(name, _)| has_dimension(models[side], name) || !has_dimension(models[1 - side], name));
            prepare(models[side], &options, &scratch.folder(&side.to_string())?)
        };
        let inputs = [prepare(0)?, prepare(1)?];
        let benches = [0, 1].map(|side| self.bench(models[side], &inputs[side]));
        let counts = Counts { rounds: self.arguments.rounds, warmup: run.warmup, iterations: run.iterations };
        let mut importer = self.importer(None)?;
        let (mut comparisons, mut findings) = (Vec::new(), Vec::new());
        for target in &targets {
            let contest = Contest::new(benches.each_ref(), names.each_ref().map(String::as_str), target, counts)?;
            let rounds = contest.latencies(counts.rounds)?;
            // The rounds' answer stands, even if the operators behind it can't be had.
            let [before, after] = contest.profiles(&mut importer).or_else(|error| {
                findings.push(Finding::warning("profiling_failed", error.message, "`wmk perf --profile` shows more."));
                contest.unprofiled(&mut importer)
            })?;
            let sides = [(0, before), (1, after)].map(|(side, profile)| Named {
                name: names[side].clone(),
                report: self.report(&benches[side], vec![profile]),
            });
            comparisons.push(diff::compare(
                sides.each_ref().map(|of| Subject { of, profile: &of.report.profiles[0] }),
                rounds,
            ));
        }
        Ok((comparisons, findings))
    }

    /// Runs a model once, on the providers and at the dimensions of a stored side unless the user gave others.
    fn run_like(&self, model: &Model, stored: &Report) -> Result<Report> {
        let (run, scratch) = (&self.arguments.run, Scratch::new()?);
        let (mut wishes, mut options) = (run.wishes.clone(), run.input_options());
        if wishes.providers.is_empty() && wishes.device.is_none() {
            wishes.providers.extend(stored.profiles.iter().filter_map(|it| Some(it.live.as_ref()?.provider.clone())));
        }
        if let Some(earlier) = stored.model.as_ref().filter(|_| options.data.is_none()) {
            let open = inputs::dimensions(model, &options)?
                .into_iter()
                .filter(|dim| dim.source == inputs::DimensionSource::Default);
            options.dims.extend(open.filter_map(|dim| Some((dim.name.clone(), *earlier.dims.get(&dim.name)?))));
        }
        let targets = self.targets(&wishes)?;
        let inputs = prepare(model, &options, &scratch.folder("inputs")?)?;
        let (bench, mut importer) = (self.bench(model, &inputs), self.importer(None)?);
        let mut profiles = Vec::new();
        for (index, target) in targets.iter().enumerate() {
            let purpose = Purpose { raw_dir: Some(scratch.folder(&index.to_string())?), ..Purpose::default() };
            let measured = bench.measure(target, bench.plan(run.warmup, run.iterations, true), purpose, &mut importer);
            profiles
                .push(measured.map_err(|error| error.during(format!("{} on {}", model.name, target.label)))?.profile);
        }
        Ok(self.report(&bench, profiles))
    }

    /// A gate must not pass because a provider was missing, so here one that is missing fails the command.
    fn targets(&self, wishes: &Wishes) -> Result<Vec<Target<'_>>> {
        let (Context { plugins, home }, run) = (self.context, &self.arguments.run);
        let chooser = Chooser { plugins, home, hardware: &self.hardware, offline: run.offline, timeout: run.timeout() };
        chooser.choose(wishes)?.into_iter().map(|choice| choice.map_err(|(_, error)| error)).collect()
    }

    fn bench<'b>(&'b self, model: &'b Model, inputs: &'b Inputs) -> Bench<'b> {
        let (home, run) = (&self.context.home, &self.arguments.run);
        Bench { model, inputs, home, hardware: &self.hardware, offline: run.offline, timeout: run.timeout() }
    }

    fn importer(&self, warmup: Option<u32>) -> Result<Importer<'a>> {
        let options = import::Options { warmup, timeout: self.arguments.run.timeout(), ..Default::default() };
        Importer::new(&self.context.plugins, options)
    }

    fn report(&self, bench: &Bench, mut profiles: Vec<Profile>) -> Report {
        let model = Some(graph::annotate(&mut profiles, bench, &self.context.plugins));
        Report { model, machine: Some(machine::describe()), profiles, ..Report::new() }
    }
}

fn has_dimension(model: &Model, name: &str) -> bool {
    inputs::dimensions(model, &InputOptions::default()).is_ok_and(|all| all.iter().any(|it| it.name == name))
}

fn prepare(model: &Model, options: &InputOptions, folder: &Path) -> Result<Inputs> {
    let inputs = inputs::prepare(model, options, folder).map_err(|error| error.during(&model.name))?;
    inputs.notes.iter().for_each(|note| console::warn(note));
    Ok(inputs)
}

/// As few of each path's last parts as tell the two apart.
fn names_of(paths: &[PathBuf; 2]) -> [String; 2] {
    let tails = |length: usize| {
        paths.each_ref().map(|path| {
            let path = stored_path(path);
            path.iter().skip(path.iter().count().saturating_sub(length)).collect::<PathBuf>().display().to_string()
        })
    };
    (1..8).map(tails).find(|[before, after]| before != after).unwrap_or_else(|| tails(1))
}
