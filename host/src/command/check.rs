//! `wmk check`.

use std::path::{Path, PathBuf};

use wmk_analysis::accuracy::Goal;
use wmk_analysis::error::{Error, Result};
use wmk_analysis::judge::gates::require_accelerator;
use wmk_analysis::prose::sentences;
use wmk_analysis::render::document::{Column, Document, Table};
use wmk_analysis::render::{Format, markdown, text};
use wmk_analysis::report::{GateResult, GateStatus, Profile, write_json};
use wmk_plugin_api::Severity;

use super::arguments::{GoalArguments, HostArguments, InputArguments, LimitArguments, ModelArguments, TagArguments};
use super::output::{Output, exit_by, note_failures, print_as};
use crate::run::accuracy::Scrutiny;
use crate::run::import::Importer;
use crate::run::models::ModelOptions;
use crate::run::place::PlaceOptions;
use crate::run::runner::{self, Orders};
use crate::run::targets::{self, Listed};
use crate::run::{Environment, Request, Resolver, Variant};
use crate::store::artifacts::{Artifacts, DEFAULT_CHECK_REPORT, RawFiles};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// A model's file or folder, or a Hugging Face id: REPO[@REV][:FILE]
    #[arg(short, long, required_unless_present = "list_targets")]
    model: Option<PathBuf>,
    /// A chip to compile for; may be repeated [default: each vendor's current laptop chip]
    #[arg(long, value_name = "NAME")]
    target: Vec<String>,
    /// Show the chips, and which can be checked on this machine
    #[arg(long, conflicts_with_all = ["model", "hosts"])]
    list_targets: bool,
    /// Exit with 1 unless every target takes the whole model, at shapes that you or the file give, and can hold its values
    #[arg(long)]
    require_accelerator: bool,
    /// Also find where accuracy is lost, on each chip's emulator against the original model on the CPU
    #[arg(long)]
    accuracy: bool,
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
    fn scrutiny(&self) -> Scrutiny {
        match (self.accuracy, &self.goals.all()[..]) {
            (true, _) => Scrutiny::InnerTensors,
            (false, []) => Scrutiny::Usual,
            (false, _) => Scrutiny::Outputs,
        }
    }

    fn request(&self) -> Result<Request> {
        let chips = Some(self.target.clone());
        let hosts = self.on.hosts.clone();
        Ok(Request {
            model: self.model.clone().ok_or_else(|| Error::usage("name a model with -m"))?,
            source: ModelOptions { is_judged: self.scrutiny() != Scrutiny::Usual, ..self.source.options() },
            inputs: self.inputs.options(),
            places: PlaceOptions { chips, hosts, options: self.options.clone(), ..PlaceOptions::default() },
        })
    }
}

pub fn run(arguments: &Arguments, environment: Environment) -> Result<()> {
    let environment = &arguments.limits.apply(environment).with_hosts(&arguments.on.hosts);
    let output = &arguments.output;
    if arguments.list_targets {
        return print_targets(&targets::list(environment), output.format());
    }
    let request = arguments.request()?;
    let guard = |files| output.check_paths(files);
    let mut resolver = Resolver::new(environment, &guard);
    let places = resolver.places(&request.places)?.places;
    if request.source.is_judged && !places.is_empty() && places.iter().all(|it| it.emulator().is_none()) {
        return Err(Error::unavailable(
            "--accuracy, --min-sqnr and --min-agreement need an emulator, and none of these chips has one",
        )
        .advise("On the device itself, use `wmk perf --accuracy` or `wmk diff --min-sqnr`."));
    }
    let mut report = arguments.tags.new_report();
    let (variants, chosen) = resolver.resolve(&request)?;
    note_failures(chosen, &variants, &mut report)?;

    let report_path = output.output.as_deref().unwrap_or(Path::new(DEFAULT_CHECK_REPORT));
    let artifacts = Artifacts::begin(report_path, report.created.unwrap_or_default(), RawFiles::Kept)?;
    let mut importer = Importer::new(environment, output.import_options())?;
    let orders = Orders { run_folder: artifacts.run_folder(), scrutiny: arguments.scrutiny(), ..Orders::default() };
    runner::run(environment, &variants, orders, &mut importer, &mut report)?;

    report.gates.extend(arguments.require_accelerator.then(|| require_accelerator(&report.profiles)));
    let gate = |goal: Goal| GateResult::of_all(goal.flag(), judged_at_each(goal, &report.profiles, &variants));
    report.gates.extend(arguments.goals.all().into_iter().map(gate));
    output.publish(&mut report, artifacts, &importer)?;
    exit_by(&report.failures, &report.gates)
}

/// A chip without an emulator can't be judged, beside those that can.
pub fn judged_at_each(goal: Goal, profiles: &[Profile], variants: &[Variant]) -> Vec<(GateStatus, String)> {
    let has_emulator = |label: &str| variants.iter().any(|it| it.label == label && it.place.can_compute());
    let judged = |Profile { label, accuracy, .. }: &Profile| match has_emulator(label) {
        true => goal.gate(label, accuracy.as_ref()),
        false => (GateStatus::NotJudged, format!("{label} has no emulator")),
    };
    profiles.iter().filter(|profile| !profile.is_judged_elsewhere()).map(judged).collect()
}

fn print_targets(targets: &[Listed], format: Format) -> Result<()> {
    let mut table =
        Table::new([Column::text("Target"), Column::text("Here"), Column::name("Chip"), Column::name("Also called")]);
    table.has_equal_names = true;
    for it in targets {
        let name = format!("{}{}", it.name, if it.default { " (default)" } else { "" });
        table.row([name, if it.available { "yes" } else { "no" }.to_owned(), it.title.clone(), it.aliases.join(", ")]);
    }
    let mut document = Document::default();
    document.table(table);
    for alike in targets.chunk_by(|a, b| a.missing == b.missing) {
        let names: Vec<_> = alike.iter().map(|it| &*it.name).collect();
        if let Some(missing) = &alike[0].missing {
            document.finding(Severity::Info, format!("Not here: {}.", names.join(", ")), sentences(missing));
        }
    }
    print_as(format, |out| match format {
        Format::Text => text::write(&document, out),
        Format::Markdown => markdown::write(&document, out),
        _ => write_json(&serde_json::json!({ "targets": targets }), out),
    })
}
