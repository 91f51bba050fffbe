//! Gets the two sides of `wmk diff`: reads what is stored, and runs what is a model.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use wmk_analysis::codes;
use wmk_analysis::compare::{self, Named, QuantizedSuffixes};
use wmk_analysis::error::{Error, Result};
use wmk_analysis::inputs::{InputOptions, Lengths};
use wmk_analysis::report::{Comparison, Llm, Profile, Report};
use wmk_plugin_api::Finding;

use super::Arguments;
use crate::command::destinations;
use crate::command::output::failure_of;
use crate::run::captured::Captured;
use crate::run::contest::Contest;
use crate::run::import::{self, Importer};
use crate::run::models::ModelOptions;
use crate::run::workload::Workloads;
use crate::run::{Environment, Variant, measure, models, providers};
use crate::store::model::{Model, inputs};
use crate::system::cleanup::Scratch;

pub struct Sides<'a> {
    arguments: &'a Arguments,
    environment: &'a Environment,
    suffixes: QuantizedSuffixes,
}

enum Side {
    Stored(Box<Report>),
    /// One model, or the components of a pipeline.
    Models(Vec<Arc<Model>>),
}

#[derive(Default)]
pub struct Compared {
    pub comparisons: Vec<Comparison>,
    pub findings: Vec<Finding>,
    /// The second side's profiles.
    pub after: Vec<Profile>,
}

impl<'a> Sides<'a> {
    pub fn new(arguments: &'a Arguments, environment: &'a Environment) -> Self {
        let providers = environment.plugins.known_manifests().flat_map(|manifest| &manifest.provider);
        Self {
            arguments,
            environment,
            suffixes: QuantizedSuffixes::new(providers.flat_map(|it| &it.quantized_suffixes)),
        }
    }

    pub fn compare(&self, paths: &[PathBuf; 2]) -> Result<Compared> {
        let (names, arguments) = (names_of(paths), self.arguments);
        let [before, after] = match [self.open(&paths[0])?, self.open(&paths[1])?] {
            [Side::Models(before), Side::Models(after)] => return self.interleave([&before, &after], &names),
            _ if arguments.rounds.is_some() => return Err(Error::usage("--rounds needs a model on both sides")),
            _ if arguments.accuracy || arguments.min_sqnr.is_some() => {
                return Err(Error::usage(
                    "--accuracy and --min-sqnr need a model on both sides, since reports keep no outputs",
                ));
            }
            [Side::Models(before), Side::Stored(after)] => [self.run_like(&before, &after)?, *after],
            [Side::Stored(before), Side::Models(after)] => {
                let after = self.run_like(&after, &before)?;
                [*before, after]
            }
            [Side::Stored(before), Side::Stored(after)] => self.refuse_running_options().map(|()| [*before, *after])?,
        };
        let [first, second] = names;
        let (before, after) = (Named::new(first, before), Named::new(second, after));
        let (comparisons, mut findings) = compare::compare_stored(&before, &after, &self.suffixes)?;
        for side in [&before, &after] {
            let skipped = side.report().overall.findings.iter().filter(|finding| codes::SKIPPED_FILE.is(finding));
            findings.extend(
                skipped.map(|it| codes::SKIPPED_FILE.raise(format!("{}: {}", side.name, it.message), &it.advice)),
            );
        }
        Ok(Compared { comparisons, findings, after: after.report().profiles.clone() })
    }

    fn refuse_running_options(&self) -> Result<()> {
        let (run, wanted) = (&self.arguments.run, self.arguments.run.providers());
        let is_given = wanted.providers.len() + wanted.options.len() > 0
            || wanted.device.is_some()
            || run.iterations.is_some()
            || self.arguments.inputs.input_data.is_some();
        let message = "--ep, --device, --ep-options, --iterations and --input-data are for running a model, and neither side is one";
        if is_given { Err(Error::usage(message)) } else { Ok(()) }
    }

    /// Whatever no plugin reads may still be a model: a folder that holds one, or a Hugging Face id.
    fn open(&self, path: &Path) -> Result<Side> {
        let model = || {
            let models = models::open(self.environment, path, &self.arguments.source.options())?;
            self.arguments.check_paths(destinations::inputs_of(&models, &self.arguments.inputs.options()))?;
            Ok(Side::Models(models))
        };
        if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("onnx")) && !path.is_dir() {
            return model();
        }
        let options = import::Options { warmup: self.arguments.run.warmup, ..Default::default() };
        match Importer::new(self.environment, options)?.read(&[path.to_owned()]) {
            Ok(report) => {
                self.arguments.check_paths(report.source_files())?;
                self.with_nodes(report).map(|report| Side::Stored(report.into()))
            }
            Err(unread) => model().map_err(|error| {
                let may_be_an_id = !path.exists() && path.extension().is_none() && path.iter().count() == 2;
                if may_be_an_id || holds_onnx(path) { error } else { unread }
            }),
        }
    }

    fn with_nodes(&self, mut report: Report) -> Result<Report> {
        if let Some(spec) = self.arguments.model.as_ref().filter(|_| report.model.is_none()) {
            let model = &models::open_one(self.environment, spec, &self.arguments.source.options())?;
            self.arguments.check_paths(model.files())?;
            Captured { model, options: self.arguments.inputs.options(), environment: self.environment }
                .annotate(&mut report)?;
        }
        Ok(report)
    }

    /// A gate must not pass because a provider was missing, so here one that is missing fails the command.
    fn interleave(&self, sides: [&[Arc<Model>]; 2], names: &[String; 2]) -> Result<Compared> {
        let providers = providers::choose_all(self.environment, &self.arguments.run.providers())?;
        let mut workloads = [0, 1].map(|side| {
            // A model is often held against its own export with fixed shapes.
            let mut options = self.arguments.inputs.options();
            options.dims.retain(|(name, _)| has_dimension(sides[side], name) || !has_dimension(sides[1 - side], name));
            let source = ModelOptions { is_judged: true, ..self.arguments.source.options() };
            Workloads::new(self.environment, sides[side], source, options)
        });
        let (counts, accuracy) = (self.arguments.run.counts(self.arguments.rounds), self.arguments.accuracy);
        let mut compared = Compared::default();
        for provider in &providers {
            let [before, after] = [0, 1].map(|side| {
                workloads[side]
                    .for_place(&provider.plugin.manifest, provider.device)
                    .map_err(|it| it.during(&names[side]))
            });
            let (before, after) = (before?, after?);
            if before.len() != after.len() {
                return Err(Error::usage("the sides hold different numbers of models")
                    .advise("name one model's file on each side"));
            }
            for pair in before.iter().zip(&after) {
                let sides = [pair.0, pair.1].map(|workload| Variant::new(workload, provider));
                let contest = Contest { environment: self.environment, sides, names, counts, accuracy };
                let (comparison, profile) = contest.run(&self.suffixes, &mut compared.findings)?;
                compared.comparisons.push(comparison);
                compared.after.push(profile);
            }
        }
        Ok(compared)
    }

    /// Runs a model once, on the providers and at the dimensions of a stored side unless the user gave others.
    fn run_like(&self, models: &[Arc<Model>], stored: &Report) -> Result<Report> {
        if stored.profiles.iter().all(|profile| profile.compiled.is_some()) {
            return Err(Error::usage("one side is a report of `wmk check`, and the other a model")
                .advise("check that model too, and give both reports"));
        }
        let (mut wanted, mut options) = (self.arguments.run.providers(), self.arguments.inputs.options());
        if wanted.providers.is_empty() && wanted.device.is_none() {
            wanted.providers.extend(stored.profiles.iter().filter_map(|it| Some(it.live.as_ref()?.provider.clone())));
        }
        let lengths = |llm: &Llm| Lengths {
            prompt_tokens: Some(llm.prompt_tokens).filter(|&n| n > 0),
            context: Some(llm.context).filter(|&n| n > 0),
        };
        options.llm = options.llm.or(stored.llm.as_ref().map(lengths));
        if let (Some(earlier), [model], None, None) = (&stored.model, models, &options.data, options.llm) {
            let open = inputs::dimensions(model, &options)?.into_iter().filter(|dim| !dim.source.is_users());
            options.dims.extend(open.filter_map(|dim| Some((dim.name.clone(), *earlier.dims.get(&dim.name)?))));
        }
        let providers = providers::choose_all(self.environment, &wanted)?;
        let variants =
            Workloads::new(self.environment, models, self.arguments.source.options(), options).on(&providers)?;
        let (scratch, mut report) = (Scratch::new()?, Report::new());
        let request = measure::Request {
            counts: self.arguments.run.counts(None),
            run_folder: Some(scratch.path()),
            accuracy: false,
        };
        let mut importer = Importer::new(self.environment, import::Options::default())?;
        measure::measure(self.environment, &variants, request, &mut importer, &mut report)?;
        failure_of(&report.failures).map_or(Ok(report), |error| Err(error.during(&models[0].name)))
    }
}

fn holds_onnx(folder: &Path) -> bool {
    let mut files = walkdir::WalkDir::new(folder).max_depth(2).into_iter().flatten();
    files.any(|file| file.path().extension().is_some_and(|ending| ending.eq_ignore_ascii_case("onnx")))
}

fn has_dimension(models: &[Arc<Model>], name: &str) -> bool {
    let dimensions = models.iter().flat_map(|model| inputs::dimensions(model, &InputOptions::default()));
    dimensions.flatten().any(|dimension| dimension.name == name)
}

/// As few of each path's last parts as tell the two apart.
fn names_of(paths: &[PathBuf; 2]) -> [String; 2] {
    let tails = |length: usize| {
        paths.each_ref().map(|path| {
            path.iter().skip(path.iter().count().saturating_sub(length)).collect::<PathBuf>().display().to_string()
        })
    };
    (1..8).map(tails).find(|[before, after]| before != after).unwrap_or_else(|| tails(1))
}
