//! `--keep GLOB=PRECISION`.

use wmk_analysis::error::{Error, Result};
use wmk_analysis::graph::{Lineage, Topology};

use crate::store::model::Precision;
use crate::store::model::derivation::{Derivation, Plan};
use crate::store::model::precision::Keep;

/// Where several name one node, the last counts.
pub fn plan(derivation: &Derivation, all: &[Keep]) -> Result<Plan> {
    let mut plan = Plan::default();
    if all.is_empty() {
        return Ok(plan);
    }
    let prepared = derivation.prepared()?;
    let (source, copy) = (&Topology::new(&derivation.source.onnx), &Topology::new(&prepared.onnx));
    let is_quantized = derivation.recipe.precision.is_quantized();
    for Keep { glob, precision } in all {
        if precision.is_quantized() && !is_quantized {
            return Err(Error::usage(format!("--keep {glob}={precision}: an fp16 model has no quantised nodes"))
                .advise("Give it fp32, or make the whole model int8 or w8a16 with --precision."));
        }
        let nodes = Lineage { source, copy }.matching(glob);
        if nodes.is_empty() {
            return Err(no_match(glob, &prepared.name, copy));
        }
        for name in nodes.into_iter().map(|id| &copy.nodes[id].label) {
            let Plan { wide_nodes, narrow_nodes, float_nodes, .. } = &mut plan;
            [&mut *wide_nodes, narrow_nodes, float_nodes].into_iter().for_each(|nodes| drop(nodes.take(name)));
            let chosen = match precision {
                Precision::Int8 => narrow_nodes,
                Precision::W8a16 => wide_nodes,
                Precision::Int4 => {
                    return Err(Error::usage(format!("--keep {glob}=int4: only weights can have 4 bits")).advise(
                        "Make the whole model int4 with --precision, and keep more bits where it needs them.",
                    ));
                }
                Precision::Fp16 if !is_quantized => continue,
                Precision::Fp16 | Precision::Original => float_nodes,
            };
            chosen.insert(name.clone());
        }
    }
    Ok(plan)
}

fn no_match(glob: &str, model: &str, topology: &Topology) -> Error {
    let example = topology.nodes.iter().find(|node| node.is_product).or(topology.nodes.first());
    let example = example.map(|node| format!(", such as `{}`", node.label)).unwrap_or_default();
    Error::usage(format!("--keep: no node or module of {model} is named `{glob}`"))
        .advise(format!("Give a node's name{example}, or the start of one with a `*`."))
}
