//! Exported models seldom record inner shapes. One unoptimised run on the CPU reveals them all, and is cached.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::sync::Arc;

use wmk_analysis::error::{Error, Result};
use wmk_analysis::graph::{self, Observed, Provenance, Shapes, Topology};
use wmk_analysis::judge::as_shipped;
use wmk_analysis::mend::{self, Subject};
use wmk_analysis::report::{self, Operator, Profile, Report};
use wmk_onnx::Data;
use wmk_plugin_api::{Capability, DeviceKind};

use super::import;
use super::key::key_of_run;
use super::session::{self, Pass};
use super::{Environment, Place, Variant, Workload, llm};
use crate::store::cache::Kind;
use crate::store::model::Model;
use crate::system::cleanup::Scratch;

/// Denormal weights matter only in layers that take time, and the start of a tensor shows them.
const LAYERS_READ: usize = 20;
const BYTES_READ: u64 = 1 << 18;

/// Ties each profile to its variant's graph. The report gets the first one's model, and the machine that all share.
/// Profiles get their machines, and their own models if those differ.
pub fn describe(environment: &Environment, variants: &[&Variant], report: &mut Report) {
    let mut models = vec![None; variants.len()];
    for (first, Variant { workload, .. }) in variants.iter().enumerate() {
        if models[first].is_some() {
            continue;
        }
        let is_its = |index: &usize| Arc::ptr_eq(&variants[*index].workload, workload);
        let profiles = report.profiles.iter_mut().enumerate().filter(|(index, _)| is_its(index));
        let model = annotate(environment, workload, profiles.map(|(_, profile)| profile).collect());
        report.add_graph(graph::outline(&Topology::new(&workload.model.onnx), &model.sha256));
        (0..variants.len()).filter(is_its).for_each(|index| models[index] = Some(model.clone()));
    }
    llm::describe(variants, report);
    for (variant, profile) in variants.iter().zip(&mut report.profiles) {
        profile.machine = Some(variant.place.machine.describe());
        for option in variant.place.provider().iter().flat_map(|provider| &provider.operator_options) {
            as_shipped::blame_missing_option(profile, option);
        }
    }
    let first = report.profiles.first().and_then(|profile| profile.machine.clone());
    let is_first_ones = |it: &&Variant| std::ptr::addr_eq(it.place.machine, variants[0].place.machine);
    report.machine = first.filter(|_| variants.iter().all(is_first_ones));
    report.model = models.first().cloned().flatten();
    if models.iter().any(|model| *model != report.model) {
        report.profiles.iter_mut().zip(models).for_each(|(profile, model)| profile.model = model);
    }
}

/// Ties the profiles of a workload to its graph, and describes its model.
fn annotate(environment: &Environment, workload: &Arc<Workload>, profiles: Vec<&mut Profile>) -> report::Model {
    let description = workload.describe();
    let has_fallbacks =
        |profile: &Profile| wmk_analysis::judge::fit(profile).is_some_and(|fit| fit != report::Fit::Whole);
    if workload.model.onnx.graph.nodes.is_empty()
        || profiles.iter().all(|it| it.operators.is_empty() && !has_fallbacks(it))
    {
        return description;
    }
    let _span = tracing::info_span!("source nodes").entered();
    let topology = Topology::new(&workload.model.onnx);
    let (shapes, fault) = shapes(environment, workload, &topology);
    for profile in profiles {
        graph::explain_placement(profile, &topology, &shapes, Provenance::OwnRun);
        fault.iter().for_each(|fault| graph::blame_shapes(profile, &topology, fault));
        if !profile.causes().is_empty() {
            mend::offer(profile, &Subject::new(&workload.model.onnx, &topology, &shapes));
        }
        if !profile.operators.is_empty() {
            graph::annotate(profile, &topology, &shapes, Provenance::OwnRun);
            profile.findings.extend(fault.as_ref().map(graph::no_shapes));
            let on_cpu =
                profile.operators.iter_mut().filter(|row| row.device == Some(DeviceKind::Cpu) && row.is_product());
            on_cpu
                .take(LAYERS_READ)
                .for_each(|row| row.denormal_share = denormal_share(&workload.model, &topology, row));
        }
    }
    report::Model { macs: graph::model_macs(&topology, &shapes), ..description }
}

fn denormal_share(model: &Model, topology: &Topology, operator: &Operator) -> Option<f64> {
    let weights = graph::float_weights(topology, operator)?;
    let length = weights.dims.iter().fold(4, |bytes: u64, &dim| bytes.saturating_mul(dim)).min(BYTES_READ);
    let (path, offset) = match &weights.data {
        Data::External { location, offset, .. } => (model.path.with_file_name(location), *offset),
        _ => (model.path.clone(), weights.span.as_ref()?.start),
    };
    let (mut file, mut bytes) = (File::open(path).ok()?, Vec::new());
    file.seek(SeekFrom::Start(offset)).and_then(|_| file.take(length).read_to_end(&mut bytes)).ok()?;
    graph::denormal_share(&bytes)
}

/// The shapes that can be had, and why no run could show the rest.
pub fn shapes(environment: &Environment, workload: &Arc<Workload>, topology: &Topology) -> (Shapes, Option<Error>) {
    let run = (!graph::is_precompiled(topology)).then(|| observe(environment, workload, topology)).transpose();
    let observed = run.as_ref().ok().and_then(Option::as_ref);
    (Shapes::new(topology, &workload.describe_inputs(), &workload.dims(), observed), run.err())
}

fn observe(environment: &Environment, workload: &Arc<Workload>, topology: &Topology) -> Result<Observed> {
    let _span = tracing::info_span!("inner shapes").entered();
    let variant = as_written(environment, workload)?;
    environment.cache.answer(&key_of_run(environment, Kind::Shapes, &[&variant])?, || {
        let profile = run_once(environment, &variant)?;
        Ok(Observed::of(topology, &profile.operators, |operator| has_steady_shapes(&profile, operator)))
    })
}

/// The workload on the CPU provider that can run a graph node for node.
pub fn as_written<'a>(environment: &'a Environment, workload: &Arc<Workload>) -> Result<Variant<'a>> {
    let plugin = environment.plugins.usable.iter().find(|plugin| plugin.manifest.can(Capability::Unoptimized));
    let plugin = plugin.ok_or_else(|| Error::unavailable("the CPU provider's plugin is not installed"))?;
    Ok(Variant::new(workload, &Place::of_provider(&*environment.machine, plugin, DeviceKind::Cpu)))
}

fn run_once(environment: &Environment, variant: &Variant) -> Result<Profile> {
    let variant = Variant { label: "inner shapes".into(), ..variant.clone() };
    let scratch = Scratch::new()?;
    let raw_dir = scratch.folder("raw")?;
    session::run(environment, &variant, &Pass { raw_dir: Some(raw_dir.clone()), unoptimized: true, ..Pass::once() })?;
    import::plain_reader(environment)(variant.place.plugin, &raw_dir)
}

/// A row has the shapes of its costliest calls. They are those of all its calls if the table by shape counts as many.
fn has_steady_shapes(profile: &Profile, operator: &Operator) -> bool {
    let is_alike = |op_type: &String, inputs: &Vec<_>| *op_type == operator.op_type && *inputs == operator.inputs;
    let in_rows = || profile.operators.iter().filter(|row| is_alike(&row.op_type, &row.inputs)).map(|row| row.calls);
    let in_table = || profile.shapes.iter().filter(|row| is_alike(&row.op_type, &row.inputs)).map(|row| row.calls);
    operator.calls == 1 || in_rows().sum::<u64>() == in_table().sum::<u64>()
}
