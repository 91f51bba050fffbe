//! Compares the tensors inside two models, by running copies of their graphs that have those as outputs.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use wmk_analysis::accuracy::{self, Fusion, Inner, Outputs, Side, judge};
use wmk_analysis::error::{Error, Result};
use wmk_analysis::graph::Topology;
use wmk_analysis::report::{Accuracy, Precision};
use wmk_onnx::Edit;
use wmk_plugin_api::{DeviceKind, Tensor};

use super::outputs::{self, PlainOutputs};
use super::sessions::{self, Sides};
use crate::run::{Variant, reveal};
use crate::store::derived::DerivedModel;
use crate::store::model::inputs::Inputs;

/// A runtime keeps every output in memory until the run ends, so one copy exposes no more than this.
const MOST_EXPOSED_BYTES: u64 = 256 << 20;
/// A group that fails is tried in smaller ones, this often in all and while this time lasts. Each is another compile.
const MOST_RETRIES: u32 = 32;
const RETRYING_TIME: Duration = Duration::from_secs(600);
const SIDES: [Side; 2] = [Side::Reference, Side::Candidate];

/// Fills in the tensors and the culprits. If some can't be had, the others' figures stand, and the error is returned.
pub fn compare(sides: &Sides, plain: &PlainOutputs, accuracy: &mut Accuracy) -> Result<()> {
    let _span = tracing::info_span!("compare inner tensors").entered();
    let [reference, candidate] = sides.variants.map(|variant| Topology::new(&variant.workload.model.onnx));
    let unshared = Error::usage("the models share no tensor")
        .advise("Tensors are paired by name, in ONNX graphs. Compare a model with the one that it was converted from.");
    if reference.nodes.is_empty() || candidate.nodes.is_empty() {
        return Err(unshared);
    }
    let (shapes, _) = reveal::shapes(sides.environment, &sides.variants[0].workload, &reference);
    let mut inner = Inner::new(&reference, &shapes, &candidate, fusion(sides.variants[1]));
    let groups = inner.groups(MOST_EXPOSED_BYTES / growth(sides));
    let mut outcome = if groups.is_empty() { Err(unshared) } else { Ok(()) };
    let mut pending: Vec<Vec<usize>> = groups.into_iter().rev().map(Vec::from_iter).collect();
    let mut suspect_types = HashSet::<String>::new();
    let (started, mut retries) = (Instant::now(), 0);
    while let Some(mut pairs) = pending.pop() {
        let error = match compare_group(sides, &pairs, &mut inner, plain, accuracy) {
            Ok(sqnr) => {
                accuracy.exposed_sqnr_db = accuracy.exposed_sqnr_db.into_iter().chain(sqnr).reduce(f64::min);
                continue;
            }
            Err(error) => error,
        };
        tracing::info!("{} tensors can't be exposed together: {error}", pairs.len());
        pairs.iter().for_each(|&pair| inner.forget(pair));
        retries += 1;
        if let [only] = pairs[..] {
            suspect_types.insert(inner.op_type(only).to_owned());
        } else if retries <= MOST_RETRIES && started.elapsed() < RETRYING_TIME {
            // A model repeats its layers, so what failed in one is left out of the others before they are halved.
            let (suspects, others): (Vec<_>, Vec<_>) =
                pairs.iter().partition(|&&pair| suspect_types.contains(inner.op_type(pair)));
            if suspects.is_empty() {
                let second_half = pairs.split_off(pairs.len() / 2);
                pending.extend([second_half, pairs]);
                continue;
            }
            pending.extend(Some(others).filter(|others| !others.is_empty()));
            pairs = suspects;
        }
        pairs.iter().for_each(|&pair| inner.refuse(pair, "the model doesn't run the same with it exposed".to_owned()));
        outcome = outcome.and(Err(error));
    }
    accuracy.tensors = inner.errors();
    accuracy.culprits = inner.culprits();
    accuracy::blame_erased_parts(accuracy);
    outcome
}

fn fusion(candidate: &Variant) -> Fusion {
    let is_float = candidate.workload.model.describe().precision.is_none_or(|precision| precision == Precision::Fp(32));
    if is_float && candidate.place.device != DeviceKind::Cpu { Fusion::Widens } else { Fusion::Harmless }
}

/// How many times larger the largest sample is than the one whose inner shapes are known.
fn growth(sides: &Sides) -> u64 {
    let elements =
        |inputs: &Inputs| inputs.tensors.iter().map(|it| it.shape.iter().product::<u64>()).sum::<u64>().max(1);
    let largest = sides.samples.iter().map(|[inputs, _]| elements(inputs)).max().unwrap_or(1);
    largest.div_ceil(elements(&sides.variants[0].workload.inputs))
}

/// Returns the lowest SQNR of an output against its plain run's. `of_outputs` are the plain runs' figures.
fn compare_group(
    sides: &Sides,
    pairs: &[usize],
    inner: &mut Inner,
    plain: &PlainOutputs,
    of_outputs: &Accuracy,
) -> Result<Option<f64>> {
    let [reference, candidate] = SIDES.map(|side| {
        let model = &sides.variants[side as usize].workload.model;
        let is_input = |name: &str| model.onnx.graph.inputs.iter().any(|input| input.name == name);
        let names = pairs.iter().map(|&pair| inner.tensor(pair, side)).filter(|name| !is_input(name));
        DerivedModel::write(model, Edit { extra_outputs: names.map(str::to_owned).collect(), ..Edit::default() })
    });
    let (reference, candidate, mut changes) = (reference?, candidate?, Vec::new());
    sides.run([&reference.path, &candidate.path], |sample, given| {
        let by_name = [0, 1].map(|side| -> HashMap<&str, &Tensor> {
            sides.samples[sample][side].tensors.iter().chain(given[side]).map(|it| (&*it.name, it)).collect()
        });
        for &pair in pairs {
            let outcome = match SIDES.map(|side| by_name[side as usize].get(inner.tensor(pair, side))) {
                [Some(expected), Some(found)] => sessions::read(expected, found, |a, b| inner.add(pair, a, b)),
                _ => Err("the runtime didn't give it".to_owned()),
            };
            outcome.unwrap_or_else(|problem| inner.refuse(pair, problem));
        }
        for (plain, exposed) in plain.tensors.iter().zip(given).filter(|_| sample == 0) {
            let mut change = Outputs::default();
            outputs::add_sample(&mut change, plain, exposed);
            changes.extend(change.errors().into_iter().filter(|it| it.sqnr_db.is_some()));
        }
        Ok(())
    })?;
    let exposed = Accuracy { outputs: changes, quantized: of_outputs.quantized, seeded: true, ..Accuracy::default() };
    // Figures from a run that exposing has broken would blame a node that is sound.
    if let Some(breakage) =
        judge::breakage(&exposed).filter(|_| judge::breakage(of_outputs).is_none() && !exposed.quantized)
    {
        return Err(Error::failed(format!("exposing some of them breaks the results, as {breakage}"))
            .advise("The runtime then fuses less. The outputs' own figures are from a plain run, and stand."));
    }
    Ok(accuracy::worst(&exposed.outputs).and_then(|worst| worst.sqnr_db))
}
