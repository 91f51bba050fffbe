//! Cuts a model into parts, pads what depends on values, and proves that the parts together give the model's outputs.

use std::collections::BTreeMap;
use std::sync::Arc;

use wmk_analysis::accuracy::judge::{self, Standing};
use wmk_analysis::accuracy::{Outputs, describe, worst};
use wmk_analysis::error::{Error, Result};
use wmk_analysis::inputs::{InputOptions, Variety, onnx_element};
use wmk_analysis::mend::parts::{self, Part};
use wmk_analysis::report::{Accuracy, FixStep};
use wmk_analysis::units::percent;
use wmk_onnx::{Dim, Edit, Value};
use wmk_plugin_api::Tensor;

use super::drafts::Drafts;
use super::joint::{Growth, JoinedPart, Joint, Padding};
use super::{File, Fixed, Fixer};
use crate::run::accuracy::{Sampler, add_sample};
use crate::run::feed::{self, Pool};
use crate::run::reveal;
use crate::store::derived::DerivedModel;
use crate::store::model::Model;
use crate::store::model::inputs::{self, samples};
use crate::system::cleanup::Scratch;

/// A padded length is a multiple of this, which NPUs work in.
const PADDING_STEP: u64 = 32;

/// One way to cut a draft.
struct Cutting<'a> {
    drafts: &'a Drafts<'a>,
    parts: Vec<Part>,
    /// Each tensor that goes into or out of a part, on each sample. Its file is gone.
    seen: BTreeMap<String, Vec<Tensor>>,
    /// For each part.
    paddings: Vec<Vec<Padding>>,
}

/// The parts, each fixed in its turn. None if cutting is of no use, and then `step` says why.
pub fn cut(
    fixer: &Fixer,
    drafts: &Drafts,
    draft: &Arc<Model>,
    stem: &str,
    step: &mut FixStep,
) -> Result<Option<Fixed>> {
    let mut unpaddable = Vec::new();
    step.message = "no part with a fixed shape has enough of the work".to_owned();
    while let Some(parts) = drafts.study(draft, |subject, _| Ok(parts::plan(subject, &unpaddable)))? {
        let padded = parts.iter().filter(|part| part.needs_padding()).flat_map(|part| part.varying_inputs.clone());
        let padded: Vec<String> = padded.collect();
        let cutting = Cutting::new(drafts, draft, parts, fixer.pad_to)?;
        match cutting.prove(draft) {
            Ok(accuracy)
                if judge::standing(&accuracy) <= if padded.is_empty() { Standing::Same } else { Standing::Coarser } =>
            {
                step.sqnr_db = worst(&accuracy.outputs).and_then(|output| output.sqnr_db);
                return cutting.fix_parts(fixer, draft, stem, step);
            }
            Ok(accuracy) => {
                let how =
                    worst(&accuracy.outputs).map(|it| format!("`{}`, {}", it.name, describe(it))).unwrap_or_default();
                step.message = format!("the parts don't give the model's results: {how}");
            }
            Err(error) if padded.is_empty() => return Err(error),
            Err(error) => step.message = format!("the padded parts don't run: {:.300}", error.message),
        }
        if padded.is_empty() {
            break;
        }
        tracing::info!("{}", step.message);
        unpaddable.extend(padded);
    }
    Ok(None)
}

impl<'a> Cutting<'a> {
    fn new(drafts: &'a Drafts<'a>, draft: &Arc<Model>, parts: Vec<Part>, pad_to: Option<u64>) -> Result<Self> {
        let crossing = parts.iter().flat_map(|part| part.inputs.iter().chain(&part.outputs)).cloned().collect();
        let seen = observe(drafts, draft, crossing)?;
        let mut cutting = Self { drafts, parts, seen, paddings: Vec::new() };
        cutting.paddings = cutting.parts.iter().map(|part| cutting.padding_of(part, pad_to)).collect();
        Ok(cutting)
    }

    /// The size of an axis on each sample.
    fn sizes(&self, tensor: &str, axis: usize) -> Vec<u64> {
        self.seen[tensor].iter().filter_map(|seen| seen.shape.get(axis).copied()).collect()
    }

    fn varying_axes(&self, tensor: &str) -> Vec<usize> {
        let varies = |&axis: &usize| self.sizes(tensor, axis).windows(2).any(|pair| pair[0] != pair[1]);
        (0..self.seen[tensor][0].shape.len()).filter(varies).collect()
    }

    /// Axes that have the same size on every sample are one length.
    fn padding_of(&self, part: &Part, pad_to: Option<u64>) -> Vec<Padding> {
        let mut by_sizes = BTreeMap::<Vec<u64>, Padding>::new();
        for input in part.varying_inputs.iter().filter(|_| part.needs_padding()) {
            for axis in self.varying_axes(input) {
                by_sizes.entry(self.sizes(input, axis)).or_default().inputs.insert(input.clone(), axis);
            }
        }
        for (sizes, padding) in &mut by_sizes {
            let longest = sizes.iter().copied().max().unwrap_or(1);
            padding.size = pad_to.unwrap_or(longest.next_multiple_of(PADDING_STEP));
            for (output, axis) in
                part.outputs.iter().flat_map(|it| self.varying_axes(it).into_iter().map(move |axis| (it, axis)))
            {
                let ratios: Vec<f64> =
                    self.sizes(output, axis).iter().zip(sizes).map(|(&out, &it)| out as f64 / it as f64).collect();
                if ratios.iter().all(|ratio| *ratio == ratios[0]) {
                    padding.outputs.insert(output.clone(), Growth { axis, per_place: ratios[0] });
                }
            }
        }
        by_sizes.into_values().collect()
    }

    /// The parts of `draft`, whose lengths are still open, with the options that pad them.
    fn models(&self, draft: &Model, stem: &str) -> Result<(Vec<Arc<Model>>, Vec<InputOptions>)> {
        let mut models = Vec::new();
        let mut each = Vec::new();
        for (index, (part, paddings)) in self.parts.iter().zip(&self.paddings).enumerate() {
            let edit = Edit {
                only_inputs: Some(part.inputs.iter().map(|name| self.declared(name, part, paddings)).collect()),
                outputs: Some(part.outputs.clone()),
                values: part.outputs.iter().map(|name| self.declared_output(name, part)).collect(),
                prune: true,
                ..Edit::default()
            };
            let name = format!("part{}", index + 1);
            let mut model = draft.edited(&edit, &format!("{stem}_{name}.onnx"), &self.drafts.environment.cache)?;
            model.component = Some(draft.component.iter().chain([&name]).cloned().collect::<Vec<_>>().join(" "));
            model.derived_from = None;
            model.fixed_dims.clear();
            let lengths = paddings.iter().enumerate().map(|(index, padding)| (length_name(index), padding.size));
            each.push(InputOptions { dims: lengths.collect(), ..InputOptions::default() });
            models.push(Arc::new(model));
        }
        Ok((models, each))
    }

    fn declared(&self, name: &str, part: &Part, paddings: &[Padding]) -> Value {
        let seen = &self.seen[name][0];
        let mut value = Value::fixed(name, onnx_element(seen.element_type), &seen.shape);
        for (axis, dim) in value.shape.iter_mut().flatten().enumerate() {
            match paddings.iter().position(|padding| padding.inputs.get(name) == Some(&axis)) {
                Some(length) => *dim = Dim::Named(length_name(length)),
                None if !part.is_for_accelerator && part.varying_inputs.iter().any(|it| it == name) => {
                    *dim = Dim::Unknown
                }
                None => {}
            }
        }
        value
    }

    /// Its sizes are left open unless the part is for an accelerator and has none that depend on values.
    fn declared_output(&self, name: &str, part: &Part) -> Value {
        let seen = &self.seen[name][0];
        let mut value = Value::fixed(name, onnx_element(seen.element_type), &seen.shape);
        if part.needs_padding() || !part.is_for_accelerator {
            value.shape.iter_mut().flatten().for_each(|dim| *dim = Dim::Unknown);
        }
        value
    }

    /// The parts behind a model that passes the whole model's inputs on, so that each finds those it needs. That model
    /// keeps its nodes, since seeded values follow from them.
    fn pipeline(
        &self,
        draft: &Arc<Model>,
        stem: &str,
        inputs: &InputOptions,
    ) -> Result<(Vec<Arc<Model>>, Vec<InputOptions>)> {
        let (mut models, mut each) = self.models(draft, stem)?;
        let outputs = Some(draft.onnx.graph.inputs.iter().map(|input| input.name.clone()).collect());
        models.insert(0, self.drafts.edited(draft, &Edit { outputs, ..Edit::default() })?);
        each.insert(0, inputs.clone());
        Ok((models, each))
    }

    fn prove(&self, draft: &Arc<Model>) -> Result<Accuracy> {
        let environment = self.drafts.environment;
        let whole = self.drafts.repeatable(draft)?;
        let inputs = &self.drafts.workload(&whole)?.options;
        let (models, each) = self.pipeline(&whole, "proof", inputs)?;
        let (of_whole, of_parts) = (Scratch::new()?, Scratch::new()?);
        let expected = feed::run_in_turn(environment, std::slice::from_ref(&whole), &each[..1], &of_whole, None)?;
        let found = feed::run_in_turn(environment, &models, &each, &of_parts, None)?;
        let mut outputs = Outputs::default();
        for (expected, found) in expected.iter().zip(&found) {
            for output in &draft.onnx.graph.outputs {
                let [expected, found] = self.without_padding(&output.name, [expected, found])?;
                add_sample(&mut outputs, &[expected], &[found]);
            }
        }
        // Padding reaches into the last real places of a result, as rounding to few bits reaches into all.
        let quantized = self.paddings.iter().any(|paddings| !paddings.is_empty());
        Ok(Accuracy { outputs: outputs.errors(), seeded: true, quantized, ..Accuracy::default() })
    }

    fn without_padding(&self, output: &str, pools: [&Pool; 2]) -> Result<[Tensor; 2]> {
        let missing = || Error::failed(format!("no part gives `{output}` as a tensor"));
        let [expected, found] = pools.map(|pool| pool.get(output).cloned().ok_or_else(missing));
        let mut pair = [expected?, found?];
        for growth in self.paddings.iter().flatten().filter_map(|padding| padding.outputs.get(output)) {
            let shorter = pair.iter().filter_map(|tensor| tensor.shape.get(growth.axis)).min().copied().unwrap_or(0);
            for tensor in &mut pair {
                let mut shape = tensor.shape.clone();
                shape.get_mut(growth.axis).into_iter().for_each(|size| *size = shorter);
                inputs::crop(tensor, &shape).map_err(|error| Error::unwritable(&tensor.path, error))?;
            }
        }
        Ok(pair)
    }

    fn fix_parts(&self, fixer: &Fixer, draft: &Arc<Model>, stem: &str, step: &mut FixStep) -> Result<Option<Fixed>> {
        let (models, each) = self.pipeline(draft, stem, &self.drafts.inputs)?;
        let each = feed::passed_on(fixer.environment, &models, each)?;
        let names = |values: &[Value]| values.iter().map(|value| value.name.clone()).collect();
        let graph = &draft.onnx.graph;
        let mut joint = Joint { inputs: names(&graph.inputs), outputs: names(&graph.outputs), parts: Vec::new() };
        let mut fixed = Fixed::default();
        let mut whole_share = 0.0;
        for (index, part) in self.parts.iter().enumerate() {
            let model = &models[index + 1];
            joint.parts.push(JoinedPart {
                file: model.name.clone(),
                device: if part.is_for_accelerator { "accelerator" } else { "cpu" },
                inputs: part.inputs.clone(),
                outputs: part.outputs.clone(),
                padding: self.paddings[index].clone(),
            });
            if !part.is_for_accelerator {
                fixed.files.push(File::for_cpu(model));
                continue;
            }
            let own = fixer.fix_uncut(model, &each[index + 1], model.name.trim_end_matches(".onnx"))?;
            whole_share += if own.files.iter().flat_map(|file| &file.checked).all(|it| it.is_whole()) {
                part.macs_share
            } else {
                0.0
            };
            fixed.files.extend(own.files);
            fixed.steps.extend(own.steps);
        }
        step.kept = whole_share > 0.0;
        step.message = match step.kept {
            true => format!(
                "{} parts, and those that are whole have {} of the work",
                self.parts.len(),
                percent(whole_share)
            ),
            false => "none of the parts is whole".to_owned(),
        };
        let sizes: Vec<String> = self.paddings.iter().flatten().map(|padding| padding.size.to_string()).collect();
        step.changes_results = (!sizes.is_empty()).then(|| {
            format!("A length that depends on values is padded to {}, which can change the end of a result. --pad-to sets it.", sizes.join(" and "))
        });
        Ok(step.kept.then_some(Fixed { joint: Some(joint), ..fixed }))
    }
}

fn length_name(index: usize) -> String {
    format!("length_{}", index + 1)
}

/// The tensors of these names on each sample. One sample can't show which axes vary, so seeded ones are added to it.
fn observe(drafts: &Drafts, draft: &Arc<Model>, names: Vec<String>) -> Result<BTreeMap<String, Vec<Tensor>>> {
    let repeatable = drafts.repeatable(draft)?;
    let scratch = Scratch::new()?;
    let mut all = samples::prepare(draft, &drafts.inputs, Variety::JUDGED, &scratch.folder("given")?)?;
    if all.len() == 1 {
        let seeded = InputOptions { data: None, ..drafts.inputs.clone() };
        all.extend(samples::prepare(draft, &seeded, Variety::JUDGED, &scratch.folder("seeded")?)?);
    }
    let probe = DerivedModel::write(&repeatable, Edit { outputs: Some(names.clone()), ..Edit::default() })?;
    let variant = reveal::as_written(drafts.environment, &drafts.workload(draft)?)?;
    let mut seen = BTreeMap::<String, Vec<Tensor>>::new();
    let sampler = Sampler { model: &probe.path, ..Sampler::new(drafts.environment, &variant) };
    sampler.each(&Vec::from_iter(&all), |_, tensors| {
        tensors.iter().for_each(|tensor| seen.entry(tensor.name.clone()).or_default().push(tensor.clone()));
    })?;
    match names.iter().find(|name| !seen.contains_key(*name)) {
        Some(name) => Err(Error::failed(format!("`{name}` would pass between parts, and is not a tensor"))),
        None => Ok(seen),
    }
}
