//! Where the runs' time went.

use std::collections::BTreeMap;

use wmk_plugin_api::{Class, DeviceKind, Operator, Profile, ScopeKind};

use super::placement::{has_accelerator, is_accelerator};
use super::tree::Tree;
use super::view::{CYCLES, TIME, View};
use crate::report::{Budget, BudgetKind, BudgetPart};
use crate::stats;

/// Divides the time of the run scopes by the self time of everything in them.
pub fn budget(view: &View, tree: &Tree) -> Option<Budget> {
    let holders = holders_of_cycles(view, tree);
    let mut parts = BTreeMap::from([(BudgetKind::Unaccounted, 0_u64)]);
    let mut is_in_run = Vec::with_capacity(tree.nodes.len());
    let (mut total_ns, mut unattached) = (0_u64, 0_u64);
    for (node, holder) in tree.nodes.iter().zip(holders) {
        let scope = view.scope_kind(node.subject);
        let is_nested = node.parent.is_some_and(|parent| is_in_run[parent]);
        let is_run = !is_nested && !node.is_load && scope == Some(ScopeKind::Run) && node.is_given[TIME];
        is_in_run.push(is_nested || is_run);
        if is_run {
            total_ns = total_ns.saturating_add(node.totals[TIME].unwrap_or(0));
        }
        let kind = match (view.operator(node.subject), scope) {
            (Some(operator), _) => kind_of(view.profile, operator),
            (_, Some(ScopeKind::Task)) => continue,
            (_, Some(ScopeKind::Dispatch)) => BudgetKind::DispatchOverhead,
            (_, Some(ScopeKind::Wait)) => BudgetKind::Waiting,
            _ => holder.unwrap_or(BudgetKind::Unaccounted),
        };
        let mut time = node.own_ns();
        if !is_nested && !is_run {
            if node.is_load || (scope.is_some() && holder.is_none()) {
                continue;
            }
            // An operator with no run above it still took part of some run's time.
            time = time.saturating_sub(node.outside_runs_ns);
            unattached = unattached.saturating_add(time);
        }
        let part = parts.entry(kind).or_default();
        *part = part.saturating_add(time);
    }

    let idle = parts.remove(&BudgetKind::Unaccounted).unwrap_or(0).saturating_sub(unattached);
    parts.retain(|_, time| *time > 0);
    let explained = stats::sum(parts.values().copied());
    let unaccounted = idle.max(total_ns.saturating_sub(explained));
    parts.insert(BudgetKind::Unaccounted, unaccounted);
    let part = |(kind, time_ns)| BudgetPart { kind, time_ns, share: time_ns as f64 / total_ns as f64 };
    (total_ns > 0).then(|| Budget {
        total_ns,
        parts: parts.into_iter().map(part).collect(),
        overlap_ns: explained.saturating_add(unaccounted) - total_ns,
    })
}

/// For each executing scope that is the nearest timed ancestor of operators with only cycles, their kind.
fn holders_of_cycles(view: &View, tree: &Tree) -> Vec<Option<BudgetKind>> {
    let mut kinds = vec![None; tree.nodes.len()];
    for (index, node) in tree.nodes.iter().enumerate().rev() {
        let rising = match view.operator(node.subject) {
            Some(operator) if node.totals[TIME].is_none() && node.totals[CYCLES].is_some() => {
                Some(kind_of(view.profile, operator))
            }
            None if !node.is_given[TIME] => kinds[index].take(),
            _ => None,
        };
        if view.scope_kind(node.subject) != Some(ScopeKind::Execute) {
            kinds[index] = None;
        }
        // One time can't be divided among kinds, and the first kind is the operators' own.
        if let Some((parent, kind)) = node.parent.zip(rising) {
            kinds[parent] = Some(kinds[parent].map_or(kind, |other: BudgetKind| other.min(kind)));
        }
    }
    kinds
}

fn kind_of(profile: &Profile, operator: &Operator) -> BudgetKind {
    match (operator.class, operator.device.or(profile.device.kind)) {
        (Class::Transfer, _) => BudgetKind::Transfers,
        (Class::Communication, _) => BudgetKind::Communication,
        (_, Some(device)) if is_accelerator(device) => BudgetKind::AcceleratorOperators,
        (_, Some(DeviceKind::Cpu)) if has_accelerator(profile) => BudgetKind::CpuFallback,
        _ => BudgetKind::Operators,
    }
}
