//! `wmk fix`.

mod llm;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use wmk_analysis::accuracy::{Goal, findings, judge};
use wmk_analysis::error::{Error, Result};
use wmk_analysis::inputs::InputOptions;
use wmk_analysis::prose::listed;
use wmk_analysis::report::{Fit, Fix, GateResult, GateStatus, Report, write_json};

use super::arguments::{GoalArguments, HostArguments, InputArguments, LimitArguments, ModelArguments, TagArguments};
use super::check;
use super::output::{Output, exit_by};
use crate::run::accuracy::Scrutiny;
use crate::run::fix::{self, Fixed, Fixer};
use crate::run::import::Importer;
use crate::run::models::ModelOptions;
use crate::run::place::PlaceOptions;
use crate::run::rounds::Counts;
use crate::run::runner::{self, Orders};
use crate::run::{Environment, Place, Request, Resolver, Variant, feed};
use crate::store::artifacts::{Artifacts, DEFAULT_FIX_REPORT, RawFiles};
use crate::store::saved::Destination;
use crate::system::cleanup::Scratch;
use crate::system::console;

/// Unless a goal needs more. An emulator takes seconds to minutes for each.
const MOST_EMULATED_SAMPLES: usize = 4;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// A model's file or folder, or a Hugging Face id: REPO[@REV][:FILE]
    #[arg(short, long)]
    model: PathBuf,
    /// A chip that it must fit; may be repeated [default: each vendor's current laptop chip]
    #[arg(long, value_name = "NAME")]
    target: Vec<String>,
    /// A provider that it must fit, in place of a chip, such as cpu or qnn:npu
    #[arg(long = "ep", value_name = "NAME[:DEVICE]", conflicts_with = "target")]
    provider: Option<String>,
    /// The wheel or library of a plugin provider of ONNX Runtime that it must fit, in place of a chip
    #[arg(long = "ep-library", value_name = "PATH", conflicts_with = "target")]
    library: Option<PathBuf>,
    /// Where the result goes: a file that ends in .onnx, or a folder
    #[arg(long, value_name = "PATH")]
    save: PathBuf,
    /// Also save the model as each chip's compiler leaves it, which loads faster
    #[arg(long)]
    compiled: bool,
    /// If the model is cut, the size for a length that depends on values [default: the longest in the samples]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pad_to: Option<u64>,
    /// An option for every compiler, or for that of one target or provider; may be repeated
    #[arg(long = "ep-options", value_name = "[NAME:]KEY=VALUE")]
    options: Vec<String>,
    #[command(flatten)]
    on: HostArguments,
    #[command(flatten)]
    goals: GoalArguments,
    #[command(flatten)]
    source: ModelArguments,
    #[command(flatten)]
    inputs: InputArguments,
    #[command(flatten)]
    limits: LimitArguments,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    tags: TagArguments,
}

impl Arguments {
    fn report_path(&self) -> &Path {
        self.output.output.as_deref().unwrap_or(Path::new(DEFAULT_FIX_REPORT))
    }

    fn request(&self) -> Request {
        let inputs = self.inputs.options();
        let places = PlaceOptions {
            providers: Vec::from_iter(self.provider.clone()),
            library: self.library.clone(),
            chips: (self.provider.is_none() && self.library.is_none()).then(|| self.target.clone()),
            hosts: self.on.hosts.clone(),
            options: self.options.clone(),
            ..PlaceOptions::default()
        };
        let source = ModelOptions { is_judged: true, wants_genai: inputs.llm.is_some(), ..self.source.options() };
        Request { model: self.model.clone(), source, inputs, places }
    }
}

pub fn run(arguments: &Arguments, environment: Environment) -> Result<()> {
    let environment = &arguments.limits.apply(environment).with_hosts(&arguments.on.hosts);
    let output = &arguments.output;
    let request = arguments.request();
    let report_path = arguments.report_path();
    let mut destination = Destination::new(&arguments.save)?;
    let read = RefCell::new(Vec::new());
    let guard = |files: Vec<PathBuf>| {
        read.borrow_mut().extend(files.clone());
        output.check_paths(files)
    };
    let mut resolver = Resolver::new(environment, &guard);
    let chosen = resolver.places(&request.places)?;
    chosen.require_all()?;
    if arguments.compiled {
        check_binaries_can_be_kept(&chosen.places)?;
    }
    let models = resolver.open(&request.model, &request.source, &request.inputs)?;
    destination.protect(read.take().into_iter().chain([report_path.to_owned()]).chain(output.html.clone()));
    models.iter().try_for_each(|model| destination.check(destination.stem_for(model) + ".onnx").map(drop))?;
    let goals = &arguments.goals.all();
    let fixer = Fixer { environment, places: &chosen.places, source: &request.source, goals, pad_to: arguments.pad_to };
    if request.inputs.llm.is_some() {
        return llm::run(arguments, &fixer, &request, &models, destination, chosen.left_out.clone());
    }
    fixer.accept(&models)?;
    let mut report = arguments.tags.new_report();
    report.overall.findings.extend(chosen.left_out.clone());
    let artifacts = Artifacts::begin(report_path, report.created.unwrap_or_default(), RawFiles::Kept)?;

    let mut all = Vec::new();
    for (model, inputs) in models.iter().zip(feed::options_of(environment, &request, &models)?) {
        let stem = destination.stem_for(model);
        all.push((fixer.fix(model, &inputs, &stem)?, stem));
    }

    let mut importer = Importer::new(environment, output.import_options())?;
    let (variants, mut report) = loop {
        let mut report = report.clone();
        let variants = check_results(&fixer, &all, &artifacts, &mut importer, &mut report)?;
        if !improve(&fixer, &mut all, &variants, &report)? {
            break (variants, report);
        }
    };
    let mut fix = conclude(goals, &all, &variants, &mut report);
    stage(&all, &mut destination)?;
    fix.saved = save(arguments, environment, &variants, &report, destination)?;
    report.fix = Some(fix);
    output.publish(&mut report, artifacts, &importer)?;
    exit_by(&report.failures, &report.gates)
}

fn check_binaries_can_be_kept(places: &[Place]) -> Result<()> {
    let unable: Vec<_> =
        places.iter().filter(|place| !fix::can_keep_compiled(place)).map(|place| &place.label).collect();
    let message = format!("--compiled: wmk can't save a binary for {}", listed(&unable));
    if unable.len() == places.len() {
        return Err(Error::unavailable(message).advise("Leave it out, or name a Qualcomm chip with --target."));
    }
    unable.first().into_iter().for_each(|_| console::warn(&message));
    Ok(())
}

/// Checks each file that is meant for an accelerator as `wmk check` would, so that the report is of what is saved.
fn check_results<'a>(
    fixer: &Fixer<'a>,
    all: &[(Fixed, String)],
    artifacts: &Artifacts,
    importer: &mut Importer,
    report: &mut Report,
) -> Result<Vec<Variant<'a>>> {
    let mut variants = Vec::new();
    let mut is_judged = Vec::new();
    let mut last_words = BTreeMap::new();
    let mut fewest = 0;
    for file in all.iter().flat_map(|(fixed, _)| &fixed.files) {
        let Some(inputs) = &file.inputs else { continue };
        let on_cpu = file.tuned.as_ref().and_then(|it| it.report.held_out.as_ref());
        let for_goals = fixer.goals.iter().map(|goal| goal.fewest_samples(on_cpu)).max().unwrap_or(0);
        fewest = fewest.max(for_goals);
        let mut judged_on = file
            .tuned
            .as_ref()
            .and_then(|it| it.held_out().cloned())
            .unwrap_or_else(|| (0..for_goals.max(MOST_EMULATED_SAMPLES)).collect());
        if fixer.goals.is_empty() {
            judged_on.truncate(MOST_EMULATED_SAMPLES);
        }
        let inputs = InputOptions { selection: Some(judged_on), ..inputs.clone() };
        for variant in fixer.variants(&file.model, &inputs)? {
            let last_word = fixer.last_word_on(file);
            last_words.extend(last_word.map(|accuracy| (variant.label.clone(), accuracy)));
            let can_run = variant.place.can_compute() && last_word.is_none();
            is_judged.push(can_run && (file.needs_emulator || !fixer.goals.is_empty()));
            variants.push(variant);
        }
    }
    let scrutiny = if is_judged.contains(&true) { Scrutiny::OutputsInTime { fewest } } else { Scrutiny::Usual };
    // `wmk perf` is for timing. This only shows where the nodes run.
    let counts = Counts { warmup: Some(1), iterations: Some(5), rounds: None };
    let orders = Orders { counts, run_folder: artifacts.run_folder(), scrutiny };
    runner::run(fixer.environment, &variants, orders, importer, report)?;
    for profile in report.profiles.iter_mut().filter(|profile| profile.accuracy.is_none()) {
        profile.accuracy = last_words.remove(&profile.label).cloned();
        profile.findings.extend(profile.accuracy.iter().flat_map(findings::of));
    }
    wmk_analysis::rebuild(report);
    Ok(variants)
}

/// An emulator or a device can lose more than the CPU did. Returns whether any file is finer now.
fn improve(fixer: &Fixer, all: &mut [(Fixed, String)], variants: &[Variant], report: &Report) -> Result<bool> {
    let mut is_finer = false;
    for file in all.iter_mut().flat_map(|(fixed, _)| &mut fixed.files).filter(|it| fixer.last_word_on(it).is_none()) {
        let is_own =
            |label: &str| variants.iter().any(|it| it.label == label && it.workload.model.name == file.model.name);
        let judgements = report.profiles.iter().filter(|profile| is_own(&profile.label)).flat_map(|it| &it.accuracy);
        let judgements = Vec::from_iter(judgements);
        is_finer |= fix::try_again(fixer, file, &judgements)?;
    }
    Ok(is_finer)
}

/// Sets the report's gates.
fn conclude(goals: &[Goal], all: &[(Fixed, String)], variants: &[Variant], report: &mut Report) -> Fix {
    let mut fix = Fix::default();
    for (fixed, _) in all {
        fix.steps.extend(fixed.steps.clone());
        for tuned in fixed.files.iter().flat_map(|file| &file.tuned) {
            fix.steps.extend(tuned.steps.clone());
            fix.raised.extend(tuned.raised.clone());
            fix.quantized.push(tuned.report.clone());
        }
    }
    let held_out = || fix.quantized.iter().flat_map(|quantized| &quantized.held_out);
    let advice = "Add --min-sqnr or --min-agreement, and wmk gives layers more bits.";
    let breakages = held_out().filter(|_| goals.is_empty()).filter_map(judge::breakage);
    fix.left.extend(breakages.map(|how| format!("On held-out samples, {how}. {advice}")));
    fix.left.extend(report.profiles.iter().flat_map(|profile| fix::what_is_left(profile, goals)));
    for name in all.iter().flat_map(|(fixed, _)| &fixed.files).flat_map(|file| &file.varying_operands) {
        fix.left.push(format!("If `{name}` never changes, add `--input {name}=VALUE`, and wmk writes it in."));
    }
    let with_options = variants.iter().map(|variant| &variant.place).filter(|place| !place.options.is_empty());
    fix.options.extend(with_options.map(|place| (place.label.clone(), place.options.clone())));
    let (status, message) = match fix.left.len() {
        0 => (GateStatus::Passed, "what was saved is whole, and its values are in range".to_owned()),
        _ => (GateStatus::Failed, format!("the best that was found is saved. {}", fix.left.join("\n"))),
    };
    report.gates.push(GateResult::new("wmk fix", status, message));
    for &goal in goals {
        let on_cpu = held_out().map(|accuracy| goal.gate("cpu", Some(accuracy)));
        let results = on_cpu.chain(check::judged_at_each(goal, &report.profiles, variants));
        report.gates.push(GateResult::of_all(goal.flag(), results));
    }
    let unmet = report.gates[1..].iter().filter(|gate| gate.status == GateStatus::Failed);
    fix.left.extend(unmet.map(|gate| format!("{}: {}", gate.name, gate.message)));
    fix.reached = fix.left.is_empty() && report.failures.is_empty();
    fix
}

fn stage(all: &[(Fixed, String)], destination: &mut Destination) -> Result<()> {
    let files = || all.iter().flat_map(|(fixed, _)| &fixed.files);
    files().try_for_each(|file| destination.add_copy(&file.model.name, &file.model.path))?;
    for model in files().map(|file| &file.model) {
        let mut weights = model.onnx.external_files().into_keys();
        weights.try_for_each(|name| destination.add_copy(name, &model.path.with_file_name(name)))?;
    }
    let mut joints = all.iter().filter_map(|(fixed, stem)| Some((fixed.joint.as_ref()?, stem)));
    joints.try_for_each(|(joint, stem)| destination.add(format!("{stem}_parts.json"), |out| write_json(joint, out)))
}

/// Adds the chips' binaries if they were asked for, and puts everything in its place.
fn save(
    arguments: &Arguments,
    environment: &Environment,
    variants: &[Variant],
    report: &Report,
    mut destination: Destination,
) -> Result<Vec<PathBuf>> {
    if arguments.compiled {
        stage_binaries(environment, variants, report, &mut destination)?;
    }
    destination.commit()
}

fn stage_binaries(
    environment: &Environment,
    variants: &[Variant],
    report: &Report,
    destination: &mut Destination,
) -> Result<()> {
    let is_taken = |variant: &&Variant| {
        let profile = report.profiles.iter().find(|profile| profile.label == variant.label);
        profile.and_then(wmk_analysis::judge::fit).is_some_and(|fit| fit != Fit::Refused)
    };
    for variant in variants.iter().filter(|variant| fix::can_keep_compiled(&variant.place)).filter(is_taken) {
        let scratch = Scratch::new()?;
        let (folder, stem) =
            destination.compiled_for(variant.workload.model.name.trim_end_matches(".onnx"), &variant.place.label);
        for name in fix::keep_compiled(environment, variant, &stem, scratch.path())? {
            destination.add_copy(folder.join(&name), &scratch.path().join(&name))?;
        }
    }
    Ok(())
}
