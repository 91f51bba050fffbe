//! Turns into constants what is the same in every run: dimensions, inputs with a given value, and nodes.

use std::collections::{BTreeSet, HashMap};

use wmk_onnx::{Attribute, Data, Edit, Model, Value};
use wmk_plugin_api::Tensor;

use super::site::product;
use super::{Mend, Subject};
use crate::graph::{NodeId, ValueId};
use crate::inputs::{onnx_element, values};
use crate::onnx_ops::{is_random, settings};
use crate::report::StepCode;

/// Writes the shapes of `fed` into the model's inputs, and those that follow from them into its outputs.
pub fn fix_shapes(subject: &Subject, fed: &[Tensor]) -> Mend {
    let fixed = |(input, fed): (&Value, &Tensor)| Value::fixed(&input.name, input.element, &fed.shape);
    let inputs = subject.model.graph.inputs.iter().zip(fed).map(fixed).collect();
    let made = subject.nodes().flat_map(|id| &subject.topology.nodes[id].outputs);
    let outputs = made.filter(|&&value| subject.topology.values[value].is_output);
    let values = outputs.filter_map(|&value| declaration(subject, value)).collect();
    Mend { code: StepCode::FixShapes, edit: Edit { inputs, values, ..Edit::default() }, ..Mend::default() }
}

fn declaration(subject: &Subject, value: ValueId) -> Option<Value> {
    Some(Value::fixed(subject.topology.values[value].name, subject.element(value)?, subject.dims(value)?))
}

/// Makes constants of those of the `typed` inputs that alone decide an operand of one of `nodes`.
///
/// Each comes with its value, as `--input` gives it.
pub fn fix_values(subject: &Subject, nodes: &[NodeId], typed: &[(&Tensor, &str)]) -> Option<Mend> {
    let Subject { model, topology, .. } = subject;
    let is_typed = |id: usize| {
        topology.values[id].producer.is_none() && typed.iter().any(|(it, _)| it.name == topology.values[id].name)
    };
    let mut is_decided: Vec<bool> = (0..topology.values.len()).map(|id| subject.is_fixed[id] || is_typed(id)).collect();
    for id in subject.nodes() {
        let reads_decided = topology.all_read_by(id).all(|value| is_decided[value]);
        topology.nodes[id].outputs.iter().for_each(|&value| is_decided[value] |= reads_decided);
    }
    let mut is_needed = vec![false; topology.values.len()];
    for id in subject.nodes().rev() {
        let node = &topology.nodes[id];
        let first_operand = match () {
            () if node.outputs.iter().any(|&value| is_needed[value]) => 0,
            () if nodes.binary_search(&id).is_err() => continue,
            // Most operators' first input is their data.
            () => usize::from(node.body.is_empty() && !settings(node.op_type()).contains(&0)),
        };
        let operands = node.inputs.iter().skip(first_operand).flatten();
        operands.for_each(|&value| is_needed[value] |= is_decided[value] && !subject.is_fixed[value]);
    }
    let needed: Vec<&str> =
        (0..is_needed.len()).filter(|&id| is_needed[id]).map(|id| topology.values[id].name).collect();
    let given: Vec<_> = typed.iter().filter(|(tensor, _)| needed.contains(&&*tensor.name)).collect();
    let names: Vec<&String> = given.iter().map(|(tensor, _)| &tensor.name).collect();
    let constant = |&&(tensor, text): &&(&Tensor, &str)| {
        as_constant(tensor, Data::Inline(values::encode(tensor.element_type, values::parse(text, tensor).ok()?)))
    };
    let others = model.graph.inputs.iter().filter(|input| !names.contains(&&input.name));
    let edit = Edit {
        only_inputs: Some(others.cloned().collect()),
        extra_constants: given.iter().map(constant).collect::<Option<_>>()?,
        ..Edit::default()
    };
    let change =
        format!("The model no longer takes {}, and has the value that --input gave.", crate::prose::listed(&names));
    (!given.is_empty()).then(|| Mend {
        code: StepCode::FixValues,
        edit,
        changes_results: Some(change),
        ..Mend::default()
    })
}

/// The model's small inputs that `nodes` read as settings. With a value, each could be a constant.
pub fn inputs_as_operands(subject: &Subject, nodes: &[NodeId]) -> BTreeSet<String> {
    const MOST_ELEMENTS: u64 = 16;
    let topology = subject.topology;
    let operands = |&id: &NodeId| {
        let node = &topology.nodes[id];
        let is_setting = move |&position: &usize| !node.body.is_empty() || settings(node.op_type()).contains(&position);
        (0..node.inputs.len()).filter(is_setting).filter_map(|position| node.input(position))
    };
    let is_small = |&value: &usize| subject.dims(value).is_some_and(|dims| product(dims) <= MOST_ELEMENTS);
    let values = nodes.iter().flat_map(operands).filter(is_small).map(|value| &topology.values[value]);
    values
        .filter(|value| value.producer.is_none() && value.tensor.is_none())
        .map(|value| value.name.to_owned())
        .collect()
}

pub fn unlist_weights(subject: &Subject) -> Option<Mend> {
    let edit = Edit { only_inputs: Some(subject.model.graph.inputs.clone()), ..Edit::default() };
    let reads_one = |&id: &usize| subject.topology.all_read_by(id).any(|it| subject.topology.values[it].is_replaceable);
    let nodes: Vec<_> = subject.nodes().filter(reads_one).map(|id| subject.topology.nodes[id].label.clone()).collect();
    (!nodes.is_empty()).then(|| Mend { code: StepCode::WeightsToConstants, nodes, edit, ..Mend::default() })
}

/// The tensors that a run must give for [`fold`]: those of constant nodes that some other node reads.
pub fn to_fold(subject: &Subject) -> Vec<String> {
    let topology = subject.topology;
    let readers = subject.readers();
    let is_needed =
        |&value: &usize| topology.values[value].is_output || readers[value].iter().any(|&it| !subject.is_foldable(it));
    let constant = subject.nodes().filter(|&id| subject.is_foldable(id)).map(|id| &topology.nodes[id].outputs);
    let last = constant.filter(|outputs| outputs.iter().any(is_needed));
    last.flatten().map(|&value| topology.values[value].name.to_owned()).collect()
}

/// Stores `results` in place of the nodes that make them, and declares every shape that is known. Their files must last
/// until the edit is written.
pub fn fold(subject: &Subject, results: &[Tensor]) -> Option<Mend> {
    let topology = subject.topology;
    let in_file =
        |it: &Tensor| as_constant(it, Data::External { location: it.path.to_str()?.into(), offset: 0, length: None });
    let constants: HashMap<&str, _> = results.iter().filter_map(|it| Some((&*it.name, in_file(it)?))).collect();
    let mut edit = Edit { prune: true, ..Edit::default() };
    for node in subject.nodes().map(|id| &topology.nodes[id]) {
        let stored = node.outputs.iter().map(|&value| constants.get(topology.values[value].name).cloned());
        let stored: Option<Vec<_>> = stored.collect();
        let is_declared = |&&value: &&usize| stored.is_none() || topology.values[value].is_output;
        edit.values.extend(node.outputs.iter().filter(is_declared).filter_map(|&value| declaration(subject, value)));
        edit.extra_constants.extend(stored.into_iter().flatten());
    }
    let folded = subject.nodes().filter(|&id| subject.is_foldable(id)).map(|id| &topology.nodes[id]);
    let nodes: Vec<String> =
        folded.filter(|node| node.op_type() != "Constant").map(|node| node.label.clone()).collect();
    let is_new = |value: &Value| topology.producing(&value.name).iter().any(|&id| !is_declared_so(subject, id, value));
    let changes_something = !edit.extra_constants.is_empty() || edit.values.iter().any(is_new);
    changes_something.then(|| Mend { code: StepCode::FoldConstants, nodes, edit, ..Mend::default() })
}

fn is_declared_so(subject: &Subject, id: usize, value: &Value) -> bool {
    subject.topology.nodes[id].outputs.iter().any(|&output| subject.topology.values[output].declared == Some(value))
}

fn as_constant(tensor: &Tensor, data: Data) -> Option<wmk_onnx::Tensor> {
    let element = Some(onnx_element(tensor.element_type)).filter(|element| element.bits().is_some())?;
    Some(wmk_onnx::Tensor::new(&tensor.name, element, &tensor.shape, data))
}

/// Gives each random node a seed that follows from its name, so that two forms of a model draw the same numbers.
/// None if it has no such node.
pub fn seed_random_nodes(model: &Model) -> Option<Edit> {
    let mut edit = Edit::default();
    for node in model.graph.nodes.iter().filter(|node| is_random(&node.op_type) && node.attribute("seed").is_none()) {
        let seed = node.name.bytes().fold(0_u16, |seed, byte| seed.wrapping_mul(31).wrapping_add(byte.into()));
        let mut seeded = node.clone();
        seeded.attributes.push(("seed".to_owned(), Attribute::Float(seed.into())));
        edit.removed_nodes.push(node.name.clone());
        edit.extra_nodes.push(seeded);
    }
    (!edit.extra_nodes.is_empty()).then_some(edit)
}
