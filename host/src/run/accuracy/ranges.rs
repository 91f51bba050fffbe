//! Runs a model on the CPU, to see which of its tensors a narrower number format couldn't hold.

use std::sync::Arc;

use wmk_analysis::accuracy::range::{Escape, Hazard, Watch, is_probe};
use wmk_analysis::error::Result;
use wmk_analysis::graph::{self, Topology};
use wmk_analysis::inputs::Variety;
use wmk_analysis::report::Precision;
use wmk_onnx::Edit;
use wmk_plugin_api::DeviceKind;

use super::sessions::{Sampler, Sides};
use crate::run::key::key_of_run;
use crate::run::{Environment, Variant, Workload, reveal};
use crate::store::cache::Kind;
use crate::store::derived::DerivedModel;
use crate::store::model::inputs::{Inputs, samples};
use crate::system::cleanup::Scratch;

/// On the sample that is timed.
pub fn of_float_model(environment: &Environment, workload: &Arc<Workload>) -> Result<Vec<Escape>> {
    if !has_ranges(workload) {
        return Ok(Vec::new());
    }
    let variant = reveal::as_written(environment, workload)?;
    let key = key_of_run(environment, Kind::Ranges, &[&variant])?;
    environment.cache.answer(&key, || escapes(environment, &variant, &[&workload.inputs]))
}

/// On each of the user's samples, or on seeded ones of every kind.
pub fn on_all_samples(environment: &Environment, workload: &Arc<Workload>) -> Result<Vec<Escape>> {
    if !has_ranges(workload) {
        return Ok(Vec::new());
    }
    let scratch = Scratch::new()?;
    let all = samples::prepare(&workload.model, &workload.options, Variety::JUDGED, scratch.path())?;
    let usable = super::usable_samples(environment, workload, &all);
    escapes(environment, &reveal::as_written(environment, workload)?, &Vec::from_iter(&usable))
}

/// A statically quantised model has scales in place of a range.
fn has_ranges(Workload { model, .. }: &Workload) -> bool {
    let is_static = model.describe().precision.is_some_and(|it| it.has(Precision::Int(8)) || it.has(Precision::W8a16));
    let is_static = is_static && model.onnx.graph.nodes.iter().all(|node| node.op_type != "MatMulNBits");
    !(model.onnx.graph.nodes.is_empty() || is_static || graph::is_precompiled(&Topology::new(&model.onnx)))
}

/// A CPU computes most nodes of an fp16 model in fp32. This is where the candidate would overflow in true fp16.
pub fn hidden_overflow(sides: &Sides) -> Result<Option<Escape>> {
    let Variant { workload, place, .. } = sides.variants[1];
    let graphs = workload.model.onnx.graph.with_subgraphs();
    let half = wmk_onnx::ElementType::F16;
    let has_weights = graphs.iter().flat_map(|graph| &graph.initializers).any(|tensor| tensor.element == half);
    let has_casts = graphs.iter().flat_map(|graph| &graph.nodes).any(|node| node.int("to") == Some(half.0.into()));
    let has_inputs = workload.model.onnx.graph.inputs.iter().any(|input| input.element == half);
    if place.device != DeviceKind::Cpu || !(has_weights || has_casts || has_inputs) {
        return Ok(None);
    }
    let variant = reveal::as_written(sides.environment, workload)?;
    let samples: Vec<&Inputs> = sides.samples.iter().map(|[_, inputs]| inputs).collect();
    let mut found = escapes(sides.environment, &variant, &samples)?.into_iter();
    Ok(found.find(|escape| escape.hazard == Hazard::Fp16Overflow && escape.is_stored_narrow))
}

fn escapes(environment: &Environment, variant: &Variant, samples: &[&Inputs]) -> Result<Vec<Escape>> {
    let _span = tracing::info_span!("watch ranges").entered();
    let topology = Topology::new(&variant.workload.model.onnx);
    let mut watch = Watch::new(&topology);
    let mut extra_nodes = watch.nodes();
    if extra_nodes.is_empty() {
        return Ok(Vec::new());
    }
    let extra_outputs = extra_nodes.iter().map(|node| node.name.clone()).filter(|name| is_probe(name)).collect();
    // ONNX Runtime starts from the last node that nothing reads. In this order it frees each tensor soon after making it.
    extra_nodes.reverse();
    let edit = Edit { extra_nodes, extra_outputs, ..Edit::default() };
    let copy = DerivedModel::write(&variant.workload.model, edit)?;
    let sampler = Sampler { model: &copy.path, unoptimized: true, ..Sampler::new(environment, variant) };
    sampler.each(samples, |_, outputs| {
        for output in outputs.iter().filter(|output| is_probe(&output.name)) {
            samples::for_each_value(output, |value| watch.add(&output.name, output.element_type, value));
        }
    })?;
    Ok(watch.escapes())
}
