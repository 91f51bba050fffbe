//! `wmk fix --llm`.

use std::path::Path;
use std::sync::Arc;

use wmk_analysis::accuracy::Goal;
use wmk_analysis::error::{Error, Result};
use wmk_analysis::prose::word;
use wmk_analysis::report::{Accuracy, Fix, GateResult, GateStatus, Phase, Report};
use wmk_plugin_api::{DeviceKind, Finding};

use super::{Arguments, conclude, save};
use crate::command::output::exit_by;
use crate::run::accuracy::Scrutiny;
use crate::run::fix::Fixer;
use crate::run::fix::llm::Staged;
use crate::run::import::Importer;
use crate::run::runner::{self, Orders};
use crate::run::{Request, feed, llm};
use crate::store::artifacts::{Artifacts, RawFiles};
use crate::store::model::Model;
use crate::store::model::inputs::config;
use crate::store::saved::Destination;

const PHASES: [Phase; 2] = [Phase::Prefill, Phase::Decode];

/// `left_out` is said of the chips that can't be checked.
pub fn run(
    arguments: &Arguments,
    fixer: &Fixer,
    request: &Request,
    models: &[Arc<Model>],
    mut destination: Destination,
    left_out: Vec<Finding>,
) -> Result<()> {
    let (environment, output) = (fixer.environment, &arguments.output);
    if arguments.save.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("onnx")) {
        return Err(Error::usage("with --llm, --save takes a folder").advise("The result is several files."));
    }
    destination.check(config::GENAI)?;
    let mut report = arguments.tags.new_report();
    report.overall.findings.extend(left_out);
    let artifacts = Artifacts::begin(arguments.report_path(), report.created.unwrap_or_default(), RawFiles::Kept)?;
    let mut staged = fixer.stage(models, &feed::options_of(environment, request, models)?[0], &request.model)?;

    // An emulator takes many seconds for each token, so it gets no more prompts than the goals need.
    let answers = fixer.goals.iter().map(|goal| goal.fewest_answers() as usize).max().unwrap_or(1);
    staged.inputs.selection = Some((0..answers.div_ceil(llm::DECODE_STEPS)).collect());
    let mut variants = Vec::new();
    for place in fixer.places {
        variants.extend(fixer.stages_at(&staged.folder.stages, &staged.inputs, place)?);
    }
    let can_judge = fixer.places.iter().any(|place| place.can_compute() && place.device != DeviceKind::Cpu);
    let is_judged = can_judge && !(fixer.goals.is_empty() && staged.inputs.is_seeded());
    let scrutiny = if is_judged { Scrutiny::Outputs } else { Scrutiny::Usual };
    let mut importer = Importer::new(environment, output.import_options())?;
    let orders = Orders { run_folder: artifacts.run_folder(), scrutiny, ..Orders::default() };
    runner::run(environment, &variants, orders, &mut importer, &mut report)?;
    // The CPU is the others' reference, so it has only the original to be held against.
    let on_cpu = report.profiles.iter_mut().filter(|it| it.device.kind == Some(DeviceKind::Cpu));
    for profile in on_cpu.filter(|it| !it.is_judged_elsewhere()) {
        let of_phase = PHASES.iter().zip(&staged.against_original).find(|(phase, _)| profile.phase == Some(**phase));
        profile.accuracy =
            of_phase.map(|(_, it)| Accuracy { reference: format!("the original on {}", it.reference), ..it.clone() });
    }
    wmk_analysis::rebuild(&mut report);

    let mut fix = Fix { steps: staged.steps.clone(), ..conclude(fixer.goals, &[], &variants, &mut report) };
    hold_against_original(fixer.goals, &staged, &mut fix, &mut report);
    for file in staged.folder.files()? {
        let name = file.file_name().unwrap_or_default();
        destination.add_copy(name, &file)?;
        let naming_it = fix.options.values_mut().flat_map(|options| options.values_mut());
        for value in naming_it.filter(|value| Path::new(value) == file) {
            let saved = arguments.save.join(name);
            *value = std::path::absolute(&saved).unwrap_or(saved).to_string_lossy().into_owned();
        }
    }
    fix.saved = save(arguments, environment, &variants, &report, destination)?;
    report.fix = Some(fix);
    output.publish(&mut report, artifacts, &importer)?;
    exit_by(&report.failures, &report.gates)
}

/// A place is held against the saved folder on the CPU. What that folder has lost must meet the goals too.
fn hold_against_original(goals: &[Goal], staged: &Staged, fix: &mut Fix, report: &mut Report) {
    for (goal, gate) in goals.iter().zip(&mut report.gates[1..]) {
        let of_phase =
            |(phase, accuracy)| goal.gate(&format!("the CPU's {} against the original", word(phase)), Some(accuracy));
        let on_cpu = GateResult::of_all(goal.flag(), PHASES.iter().zip(&staged.against_original).map(of_phase));
        if on_cpu.status == GateStatus::Failed {
            fix.left.push(format!("{}: {}. Try `--precision int8`, or `--keep`.", on_cpu.name, on_cpu.message));
            fix.reached = false;
        }
        *gate = GateResult::of_all(goal.flag(), [(on_cpu.status, on_cpu.message), (gate.status, gate.message.clone())]);
    }
}
