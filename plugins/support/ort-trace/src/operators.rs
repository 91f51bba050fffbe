//! Turns the labels of nodes and kernels into operators.

use std::collections::BTreeMap;

use wmk_input::kernel::collective;
use wmk_plugin_api::{Class, DeviceKind, Operator, Role, Shape, TimeBasis};

use crate::event::{Label, Shapes};
use crate::placement::{device_of, is_on_cpu};
use crate::{naming, origin, precision, vitis_layer};

/// Whether a node is a partition that a provider compiled. The runtime names those after the provider.
pub(crate) fn is_fused(node: &Label) -> bool {
    let is_named_after_provider = node.name.strip_prefix(&node.provider).is_some_and(|rest| rest.starts_with('_'));
    (!node.provider.is_empty() && is_named_after_provider)
        || node.op_name == "EPContext"
        || ["DmlFusedNode", "vitis_ai_ep_"].iter().any(|prefix| node.op_name.starts_with(prefix))
}

/// A node. If it `has_kernels`, they take most of its time.
pub(crate) fn node(label: &Label, shapes: &Shapes, has_kernels: bool) -> Operator {
    // The oldest versions write no name for a node that the model leaves unnamed.
    let name = if label.name.is_empty() { &label.op_name } else { &label.name };
    let mut operator = Operator::new(name, &label.op_name);
    operator.role = naming::role(&label.op_name);
    operator.device = device_of(&label.provider);
    (operator.inputs, operator.outputs) = (parse_shapes(&shapes.inputs), parse_shapes(&shapes.outputs));
    if !label.provider.is_empty() && !is_on_cpu(&label.provider) {
        operator.time_basis = TimeBasis::Host;
    }
    if is_fused(label) {
        operator.graph_level = !has_kernels;
        operator.class = if has_kernels { Class::Other } else { Class::Compute };
        operator.origin.inserted = has_kernels;
        return operator;
    }
    operator.origin = origin(&label.name, &label.op_name);
    operator.precision = precision::of_node(&operator).map(str::to_owned);
    if collective(&label.op_name).is_some() {
        operator.class = Class::Communication;
    }
    if matches!(operator.role, Some(Role::Input | Role::Output)) {
        operator.class = Class::Transfer;
    }
    // VitisAI also claims nodes that it then runs on the CPU.
    if label.provider.starts_with("VitisAI") {
        operator.device = None;
    }
    operator
}

/// A kernel or layer, which was done for the node `owner`.
pub(crate) fn kernel(label: &Label, owner: Option<&Label>) -> Operator {
    let provider = owner.map_or(&label.provider, |owner| &owner.provider);
    if provider.starts_with("VitisAI") {
        return vitis_layer(&label.name, &label.layer_type);
    }
    let mut operator = Operator::new(&label.name, &label.layer_type);
    operator.device = device_of(provider);
    // A layer is named by the model's author, so only a kernel's name says what it does.
    let is_gpu_kernel = !label.name.starts_with("OV::");
    if let Some(layer) = label.name.strip_prefix("OV::") {
        operator.name = layer.to_owned();
        operator.origin.names.push(layer.to_owned());
        operator.implementation = Some(label.engine.clone()).filter(|engine| !engine.is_empty());
        if ["DPU", "Shave", "DMA"].iter().any(|engine| engine.eq_ignore_ascii_case(&label.engine)) {
            operator.device = Some(DeviceKind::Npu);
        } else {
            // OpenVINO's CPU and GPU counters are running means.
            operator.time_basis = TimeBasis::Averaged;
        }
        operator.role = match &*label.layer_type {
            "Reorder" => Some(Role::Layout),
            "Convert" => Some(Role::Cast),
            other => naming::role(other),
        };
    } else {
        let owner = owner.filter(|owner| !is_fused(owner));
        if operator.op_type.is_empty() {
            operator.op_type.clone_from(owner.map_or(&label.op_name, |owner| &owner.op_name));
        }
        operator.origin = owner.map(|owner| origin(&owner.name, &owner.op_name)).unwrap_or_default();
        operator.role = match &*label.name {
            "MemcpyHostToDevice" => Some(Role::Input),
            "MemcpyDeviceToHost" => Some(Role::Output),
            name if name.starts_with("Memcpy") || name.starts_with("Memset") => Some(Role::Copy),
            _ => naming::role(&operator.op_type),
        };
    }
    if matches!(operator.role, Some(Role::Input | Role::Output | Role::Copy)) {
        operator.class = Class::Transfer;
    } else if collective(&operator.op_type).is_some() || (is_gpu_kernel && collective(&label.name).is_some()) {
        operator.class = Class::Communication;
    }
    operator
}

/// `[{"float":[1,128]},{"int64":[]}]`
fn parse_shapes(json: &str) -> Vec<Shape> {
    let tensors: Vec<BTreeMap<String, Vec<i64>>> = serde_json::from_str(json).unwrap_or_default();
    let shape = |mut tensor: BTreeMap<_, _>| tensor.pop_first().map(|(element, dims)| Shape::new(dims, Some(element)));
    tensors.into_iter().map(|tensor| shape(tensor).unwrap_or_default()).collect()
}
