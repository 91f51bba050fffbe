//! The GPU's own times from the WebGPU provider, which writes them at the end of the file:
//!
//! ```text
//! {"cat" : "Api","pid" :-1,"tid" :-1,"dur" :4398,"ts" :765805,"ph" : "X","name" :"conv1&Conv&Conv2dMM","args" : {…}}
//! ```
//!
//! The name is the node, its type and the shader program. The clock starts at the process's first dispatch, which
//! may be another session's, so times say nothing about which call of the node a dispatch belongs to. Their order does.

use rustc_hash::FxHashMap;
use wmk_plugin_api::Span;

use crate::kernels::NodeCalls;
use crate::nesting::{Runs, is_within};
use crate::variants::Variants;

/// The node, its type and the program, if this is the name of a dispatch.
pub(crate) fn split_name(name: &str) -> Option<[&str; 3]> {
    let (rest, program) = name.rsplit_once('&')?;
    let (node, op_type) = rest.rsplit_once('&')?;
    Some([node, op_type, program])
}

/// One node's dispatches.
#[derive(Default)]
struct Dispatches {
    /// Each one's position among all dispatches, and the number of its burst.
    members: Vec<(usize, usize)>,
    /// How often the node's dispatches began after another node's. A call's dispatches are one such burst.
    bursts: usize,
}

/// Moves the dispatches to the host's clock, and returns the call that launched each.
pub(crate) fn align<'a>(
    mut dispatches: Vec<&mut Span>,
    calls: &NodeCalls<'a>,
    variants: &'a Variants,
    runs: &Runs,
) -> Vec<Option<Span>> {
    let mut order: Vec<usize> = (0..dispatches.len()).collect();
    order.sort_by_key(|&position| dispatches[position].start);
    let (mut by_node, mut previous) = (FxHashMap::<_, Dispatches>::default(), None);
    for position in order {
        let label = variants.label(dispatches[position]);
        let node = (&*label.node, &*label.op_name);
        let of_node = by_node.entry(node).or_default();
        of_node.bursts += usize::from(previous.replace(node) != Some(node));
        of_node.members.push((position, of_node.bursts - 1));
    }

    let mut launches = vec![None; dispatches.len()];
    for Dispatches { members, bursts } in by_node.values() {
        let calls = calls.named_by(variants.label(dispatches[members[0].0]));
        // Where no other node comes between two calls, their bursts run together.
        let is_even = *bursts < calls.len() && members.len().is_multiple_of(calls.len());
        for (number, &(position, burst)) in members.iter().enumerate() {
            let call = if is_even { number / (members.len() / calls.len()) } else { burst };
            // The runs after the last call replay a captured graph, and each launches what that call did.
            let replay = || {
                let last = calls.last()?;
                let mut run = *runs.spans.get((last.run as usize).checked_add(call + 1 - calls.len())?)?;
                run.subject = last.subject;
                Some(run)
            };
            launches[position] = calls.get(call).copied().or_else(replay);
        }
    }

    // Later versions write the host's clock already.
    let is_in_its_run = |(dispatch, launch): (&&mut Span, &Option<Span>)| {
        let run = launch.and_then(|launch| runs.spans.get(launch.run as usize));
        launch.is_none_or(|launch| dispatch.start >= launch.start) && run.is_none_or(|run| is_within(dispatch, run))
    };
    if dispatches.iter().zip(&launches).all(is_in_its_run) {
        return launches;
    }
    // The least shift after which no dispatch starts before its launch.
    let leads = dispatches.iter().zip(&launches).filter_map(|(it, launch)| Some(launch.as_ref()?.start - it.start));
    let shift = leads.max().unwrap_or(0);
    dispatches.iter_mut().for_each(|dispatch| dispatch.start = (dispatch.start + shift).clamp(0, i64::MAX / 2));
    launches
}
