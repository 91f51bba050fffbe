//! Collectives, with ids that let the host find each one again on the other ranks.
//!
//! Every rank of a process group starts the same collectives in the same order, so the fifth all-reduce of a step on
//! one rank is the fifth on all.

use rustc_hash::FxHashMap;
use wmk_input::kernel::{self, CollectiveType};
use wmk_plugin_api::Collective;

use crate::recording::Kernel;

/// What the calls of one kernel have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct CollectiveKind {
    pub op_type: String,
    group: String,
    point_to_point: bool,
}

impl CollectiveKind {
    fn new(found: CollectiveType, group: &str) -> Self {
        let point_to_point = found == CollectiveType::SendReceive;
        Self { op_type: found.name().to_owned(), group: group.to_owned(), point_to_point }
    }
}

/// PyTorch's name for the collective comes first: NCCL runs an all-to-all as sends and receives, and RCCL runs
/// everything in one generic kernel.
pub fn of_kernel(work: &Kernel) -> Option<CollectiveKind> {
    let name = if work.collective.is_empty() { &work.name } else { &format!("nccl:{}", work.collective) };
    kernel::collective(name).filter(|_| !work.is_transfer).map(|found| CollectiveKind::new(found, &work.group))
}

/// Gloo runs a collective on a thread of its own, inside an annotation such as `gloo:all_reduce`.
pub fn of_annotation(name: &str) -> Option<CollectiveKind> {
    name.starts_with("gloo:").then(|| kernel::collective(name)).flatten().map(|found| CollectiveKind::new(found, ""))
}

#[derive(Default)]
pub struct Collectives<'a> {
    pub list: Vec<Collective>,
    counts: FxHashMap<(Option<u64>, &'a CollectiveKind), u64>,
}

impl<'a> Collectives<'a> {
    /// Calls must come in order of time.
    pub fn add(&mut self, kind: &'a CollectiveKind, step: Option<u64>, duration: i64) {
        let count = self.counts.entry((step, kind)).or_default();
        *count += 1;
        let mut collective = Collective::default();
        collective.step = step.map(|number| number.to_string());
        let step = collective.step.as_deref().unwrap_or_default();
        collective.id = format!("step{step}/{}#{count}@{}", kind.op_type, kind.group);
        collective.op_type = kind.op_type.clone();
        collective.point_to_point = kind.point_to_point;
        collective.elapsed_ns = duration.unsigned_abs();
        self.list.push(collective);
    }
}
