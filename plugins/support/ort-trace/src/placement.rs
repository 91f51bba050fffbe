//! Which device each provider stands for, and which nodes stayed on the CPU.

use std::collections::BTreeSet;

use wmk_plugin_api::{Class, Device, DeviceKind, Fallback, FallbackCause, Operator, Placement, Profile, Role};

use crate::variants::Variants;

/// The kind of device that a provider runs on. `None` for providers such as OpenVINO, QNN and Core ML, whose name
/// doesn't say.
pub fn device_of(provider: &str) -> Option<DeviceKind> {
    Some(match &*provider.trim_end_matches("ExecutionProvider").to_ascii_lowercase() {
        "cpu" | "xnnpack" | "dnnl" | "acl" | "armnn" => DeviceKind::Cpu,
        "cuda" | "tensorrt" | "nvtensorrtrtx" | "rocm" | "migraphx" | "dml" | "webgpu" | "js" => DeviceKind::Gpu,
        "vitisai" | "cann" | "vsinpu" | "rknpu" => DeviceKind::Npu,
        _ => return None,
    })
}

pub(crate) fn is_on_cpu(provider: &str) -> bool {
    device_of(provider) == Some(DeviceKind::Cpu)
}

pub(crate) fn has_gpu(variants: &Variants) -> bool {
    providers(variants).any(|provider| device_of(provider) == Some(DeviceKind::Gpu))
}

pub(crate) fn has_accelerator(variants: &Variants) -> bool {
    providers(variants).any(|provider| !is_on_cpu(provider))
}

/// Neighbours mostly share theirs, so that few repeats are left.
fn providers(variants: &Variants) -> impl Iterator<Item = &str> {
    let mut previous = "";
    let named = variants.labels().map(|label| &*label.provider).filter(|provider| !provider.is_empty());
    named.filter(move |&provider| std::mem::replace(&mut previous, provider) != provider)
}

/// Marks the conversions that open and close a run as transfers. `nodes` are in the order that they first ran.
pub(crate) fn mark_boundary<'a>(nodes: impl Iterator<Item = &'a mut Operator>) {
    fn mark<'a>(nodes: impl Iterator<Item = &'a mut Operator>, op_type: &str) {
        let is_layout =
            |node: &Operator| node.role.is_some() && node.origin.inserted || node.role == Some(Role::Layout);
        let at_edge = nodes.take_while(|node| node.op_type == op_type || is_layout(node));
        at_edge.filter(|node| node.op_type == op_type).for_each(|node| node.class = Class::Transfer);
    }
    let mut nodes: Vec<_> = nodes.collect();
    mark(nodes.iter_mut().map(|node| &mut **node), "QuantizeLinear");
    mark(nodes.into_iter().rev(), "DequantizeLinear");
}

/// Fills in the profile's device, and its placement if an accelerator took part.
///
/// `nodes` holds the provider of every node, and whether the node is a fused partition.
pub(crate) fn place(profile: &mut Profile, nodes: &BTreeSet<(&str, &str, bool)>) {
    let accelerated = || nodes.iter().filter(|(provider, ..)| !provider.is_empty() && !is_on_cpu(provider));
    let providers: BTreeSet<&str> = accelerated().map(|(provider, ..)| *provider).collect();
    if providers.is_empty() {
        if nodes.iter().any(|(provider, ..)| is_on_cpu(provider)) {
            profile.device = Device::new(DeviceKind::Cpu, None);
        }
        return;
    }
    let mut kinds = profile.operators.iter().filter_map(|operator| operator.device);
    profile.device.kind = kinds.find(|&kind| kind != DeviceKind::Cpu);

    let mut placement = Placement::default();
    let partitions = accelerated().filter(|(.., is_fused)| *is_fused).count();
    placement.partitions = partitions.try_into().ok().filter(|&count| count > 0);
    // How many nodes a partition swallowed is not in the file.
    placement.accelerator_nodes = (partitions == 0).then(|| accelerated().count() as u64);
    let mut listed = BTreeSet::new();
    for operator in profile.operators.iter().filter(|operator| operator.device == Some(DeviceKind::Cpu)) {
        if !operator.origin.inserted && listed.insert((&operator.name, &operator.op_type)) {
            let mut fallback = Fallback::new(&operator.name, &operator.op_type);
            if operator.class == Class::Transfer {
                fallback.cause = FallbackCause::Boundary;
            }
            placement.fallbacks.push(fallback);
        }
    }
    profile.placement = Some(placement);
}
