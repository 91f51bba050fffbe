//! Where the runs' time went.

use std::collections::BTreeMap;

use wmk_plugin_api::{Class, DeviceKind, Operator, Profile, ScopeKind};

use super::exposure::Hidden;
use super::placement::{has_accelerator, is_accelerator};
use super::tree::Tree;
use super::view::{CYCLES, TIME, View};
use crate::report::{Budget, BudgetKind, BudgetPart, Nanos};

/// Where two kinds of work run at once, the time goes to the one that comes later here.
const GIVING_WAY: [BudgetKind; 8] = [
    BudgetKind::Waiting,
    BudgetKind::DispatchOverhead,
    BudgetKind::Communication,
    BudgetKind::Transfers,
    BudgetKind::CpuFallback,
    BudgetKind::Operators,
    BudgetKind::AcceleratorOperators,
    BudgetKind::Unaccounted,
];

/// Divides the time of the run scopes by the self time of everything in them. No moment counts twice.
pub fn budget(view: &View, tree: &Tree, on_device: &Hidden) -> Option<Budget> {
    let holders = holders_of_cycles(view, tree);
    let mut parts = BTreeMap::from([(BudgetKind::Unaccounted, Nanos::ZERO)]);
    let mut is_in_run = Vec::with_capacity(tree.nodes.len());
    let mut total_ns = Nanos::ZERO;
    let mut unattached = Nanos::ZERO;
    for (node, holder) in tree.nodes.iter().zip(holders) {
        let scope = view.scope_kind(node.subject);
        let is_nested = node.parent.is_some_and(|parent| is_in_run[parent]);
        let is_run = !is_nested && !node.is_load && scope == Some(ScopeKind::Run) && node.is_given[TIME];
        is_in_run.push(is_nested || is_run);
        if is_run {
            total_ns += Nanos(node.totals[TIME].unwrap_or(0));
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
            time -= node.outside_runs_ns;
            unattached += time;
        }
        *parts.entry(kind).or_default() += time;
    }

    let mut hidden_ns = take(&mut parts, &[BudgetKind::Transfers], Nanos(on_device.copies()));
    hidden_ns += take(&mut parts, &[BudgetKind::Communication], Nanos(on_device.communication()));
    hidden_ns += take(&mut parts, &[BudgetKind::AcceleratorOperators, BudgetKind::Operators], Nanos(on_device.work()));

    let between = parts.remove(&BudgetKind::Unaccounted).unwrap_or_default();
    let idle = between - (unattached - hidden_ns);
    let explained: Nanos = parts.values().copied().sum();
    let unaccounted = idle.max(total_ns - explained);
    parts.insert(BudgetKind::Unaccounted, unaccounted);
    hidden_ns += take(&mut parts, &GIVING_WAY, explained + unaccounted - total_ns);

    parts.retain(|kind, time| *time > Nanos::ZERO || *kind == BudgetKind::Unaccounted);
    let part = |(kind, time_ns): (_, Nanos)| Some(BudgetPart { kind, time_ns, share: time_ns.share_of(total_ns)? });
    let parts = parts.into_iter().map(part).collect::<Option<_>>()?;
    Some(Budget { total_ns, parts, overlap_ns: Nanos::ZERO, hidden_ns })
}

/// Takes up to `time` from the parts of these kinds, in their order. Returns how much it took.
fn take(parts: &mut BTreeMap<BudgetKind, Nanos>, kinds: &[BudgetKind], time: Nanos) -> Nanos {
    let mut left = time;
    for kind in kinds {
        if let Some(part) = parts.get_mut(kind) {
            let taken = left.min(*part);
            *part -= taken;
            left -= taken;
        }
    }
    time - left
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
