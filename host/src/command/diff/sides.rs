//! Gets the two sides of `wmk diff`: reads what is stored, and runs what is a model.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use wmk_analysis::codes;
use wmk_analysis::compare::{self, Named, QuantizedSuffixes};
use wmk_analysis::error::{Error, Result};
use wmk_analysis::inputs::{InputOptions, Lengths, dims};
use wmk_analysis::report::{Comparison, Llm, Profile, Report};
use wmk_plugin_api::Finding;

use super::Arguments;
use crate::command::output::failure_of;
use crate::run::accuracy::Scrutiny;
use crate::run::captured::Captured;
use crate::run::contest::Contest;
use crate::run::import::{self, Importer};
use crate::run::runner::{self, Orders};
use crate::run::{Environment, Request, Resolver, feed, models, providers};
use crate::store::model::{Model, inputs};
use crate::system::cleanup::Scratch;
use crate::system::threads;

pub struct Sides<'a> {
    arguments: &'a Arguments,
    environment: &'a Environment,
    resolver: Resolver<'a>,
    suffixes: QuantizedSuffixes,
}

enum Side {
    Stored(Box<Report>),
    Models(Box<Models>),
}

/// One model, or the components of a pipeline.
struct Models {
    request: Request,
    opened: Vec<Arc<Model>>,
}

#[derive(Default)]
pub struct Compared {
    pub comparisons: Vec<Comparison>,
    pub findings: Vec<Finding>,
    /// The second side's profiles.
    pub after: Vec<Profile>,
}

impl<'a> Sides<'a> {
    pub fn new(arguments: &'a Arguments, environment: &'a Environment, resolver: Resolver<'a>) -> Self {
        let providers = environment.plugins.known_manifests().flat_map(|manifest| &manifest.provider);
        Self {
            arguments,
            environment,
            resolver,
            suffixes: QuantizedSuffixes::new(providers.flat_map(|it| &it.quantized_suffixes)),
        }
    }

    pub fn compare(&mut self, paths: &[PathBuf; 2]) -> Result<Compared> {
        let names = names_of(paths);
        let arguments = self.arguments;
        let [before, after] = match [self.open(&paths[0])?, self.open(&paths[1])?] {
            [Side::Models(before), Side::Models(after)] => return self.interleave([&before, &after], &names),
            _ if arguments.rounds.is_some() => return Err(Error::usage("--rounds needs a model on both sides")),
            _ if arguments.accuracy || arguments.against_cpu || !arguments.goals.all().is_empty() => {
                return Err(Error::usage(
                    "--accuracy, --against-cpu, --min-sqnr and --min-agreement need a model on both sides, since reports keep no outputs",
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
        let run = &self.arguments.run;
        let wanted = run.places();
        let is_given = wanted.providers.len() + wanted.options.len() + wanted.hosts.len() > 0
            || wanted.device.is_some()
            || run.iterations.is_some()
            || self.arguments.inputs.input_data.is_some();
        let message = "--ep, --device, --on, --ep-options, --iterations and --input-data are for running a model, and neither side is one";
        if is_given { Err(Error::usage(message)) } else { Ok(()) }
    }

    /// Whatever no plugin reads may still be a model: a folder that holds one, or a Hugging Face id.
    fn open(&mut self, path: &Path) -> Result<Side> {
        if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("onnx")) && !path.is_dir() {
            return self.open_model(path);
        }
        let options = import::Options { warmup: self.arguments.run.warmup, ..Default::default() };
        match Importer::new(self.environment, options)?.read(&[path.to_owned()]) {
            Ok(report) => {
                self.arguments.check_paths(report.source_files())?;
                self.with_nodes(report).map(|report| Side::Stored(report.into()))
            }
            Err(unread) => self.open_model(path).map_err(|error| {
                let may_be_an_id = !path.exists() && path.extension().is_none() && path.iter().count() == 2;
                if may_be_an_id || holds_onnx(path) { error } else { unread }
            }),
        }
    }

    fn open_model(&mut self, path: &Path) -> Result<Side> {
        let request = Request {
            model: path.to_owned(),
            source: self.arguments.source.options(),
            inputs: self.arguments.inputs.options(),
            places: self.arguments.run.places(),
        };
        let opened = self.resolver.open(path, &request.source, &request.inputs)?;
        Ok(Side::Models(Models { request, opened }.into()))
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
    fn interleave(&mut self, sides: [&Models; 2], names: &[String; 2]) -> Result<Compared> {
        self.resolver.places(&sides[0].request.places)?.require_all()?;
        let mut requests = [sides[0].against(sides[1]), sides[1].against(sides[0])];
        // Both sides get the same samples, from the first one's preprocessor.
        let InputOptions { data, preprocessing, tokenizer, .. } =
            feed::preprocessed(self.environment, &requests[0], &sides[0].opened)?;
        for request in &mut requests {
            request.inputs.data.clone_from(&data);
            request.inputs.tokenizer.clone_from(&tokenizer);
            request.inputs.preprocessing.clone_from(&preprocessing);
        }
        let mut variants_of =
            |side: usize| self.resolver.resolve_all(&requests[side]).map_err(|error| error.during(&names[side]));
        let [before, after] = [variants_of(0)?, variants_of(1)?];
        if before.len() != after.len() {
            return Err(Error::usage("the sides hold different numbers of models")
                .advise("name one model's file on each side, or two pipelines with the same stages"));
        }
        let counts = self.arguments.run.counts(self.arguments.rounds);
        let scrutiny = if self.arguments.accuracy { Scrutiny::InnerTensors } else { Scrutiny::Outputs };
        let mut compared = Compared::default();
        let Self { environment, suffixes, .. } = &*self;
        let judge = self.arguments.against_cpu.then(|| providers::require_baseline(environment)).transpose()?;
        let judge = judge.as_ref();
        let duration = self.arguments.run.duration;
        let contest =
            |pair: (_, _)| Contest { environment, sides: pair.into(), names, counts, duration, scrutiny, judge };
        let contests = before.into_iter().zip(after).map(contest).collect();
        for outcome in threads::map_in_lanes(contests, |it| it.sides[0].place.hardware(), |it| it.run(suffixes)) {
            let (comparison, profile, findings) = outcome?;
            compared.findings.extend(findings);
            compared.comparisons.push(comparison);
            compared.after.push(profile);
        }
        Ok(compared)
    }

    /// Runs a model once, on the providers and at the dimensions of a stored side unless the user gave others.
    fn run_like(&mut self, models: &Models, stored: &Report) -> Result<Report> {
        if stored.profiles.iter().all(|profile| profile.compiled.is_some()) {
            return Err(Error::usage("one side is a report of `wmk check`, and the other a model")
                .advise("check that model too, and give both reports"));
        }
        let mut request = models.request.clone();
        let Request { places: wanted, inputs: options, .. } = &mut request;
        if wanted.providers.is_empty() && wanted.device.is_none() {
            wanted.providers.extend(stored.profiles.iter().filter_map(|it| Some(it.live.as_ref()?.provider.clone())));
        }
        let lengths = |llm: &Llm| Lengths {
            prompt_tokens: Some(llm.prompt_tokens).filter(|&n| n > 0),
            context: Some(llm.context).filter(|&n| n > 0),
        };
        options.llm = options.llm.or(stored.llm.as_ref().map(lengths));
        if let (Some(earlier), [model], None, None) = (&stored.model, &models.opened[..], &options.data, options.llm) {
            let open = inputs::dimensions(model, options)?.into_iter().filter(|dim| !dim.source.is_users());
            options.dims.extend(open.filter_map(|dim| Some((dim.name.clone(), *earlier.dims.get(&dim.name)?))));
        }
        let variants = self.resolver.resolve_all(&request)?;
        let scratch = Scratch::new()?;
        let counts = self.arguments.run.counts(None);
        let orders = Orders { counts, run_folder: Some(scratch.path()), ..Orders::default() };
        let mut importer = Importer::new(self.environment, import::Options::default())?;
        let mut report = Report::new();
        runner::run(self.environment, &variants, orders, &mut importer, &mut report)?;
        if let Some(duration) = self.arguments.run.duration {
            crate::run::sustain::add_to_report(self.environment, &variants, duration, &mut report);
        }
        failure_of(&report.failures).map_or(Ok(report), |error| Err(error.during(&models.opened[0].name)))
    }
}

impl Models {
    /// Its request, at the shapes of the `other` side: a model is often held against a copy with fixed shapes.
    fn against(&self, other: &Self) -> Request {
        let mut request = self.request.clone();
        request.source.is_judged = true;
        let dims = &mut request.inputs.dims;
        dims.retain(|(name, _)| has_dimension(&self.opened, name) || !has_dimension(&other.opened, name));
        let is_free = request.inputs.llm.is_none();
        for (own, other) in self.opened.iter().zip(&other.opened).filter(|_| is_free) {
            for (name, size) in dims::fixed_by(&own.onnx.graph, &other.onnx.graph) {
                if dims.iter().all(|(given, _)| *given != name) {
                    dims.push((name, size));
                }
            }
        }
        request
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
