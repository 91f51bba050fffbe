//! One rank's traffic with the others.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use wmk_plugin_api::{Class, Profile, Step};

use crate::report::{CollectiveType, Communication, LinkUse, Nanos, Operator};
use crate::stats::ratio;

/// From the vendor's list of operations, or else from the operators of that class.
pub fn traffic(profile: &Profile, warmup: &[Step], rows: &[Operator]) -> Option<Communication> {
    let warmup: BTreeSet<_> = warmup.iter().filter_map(|step| step.name.as_ref()).collect();
    let measured = profile.collectives.iter().filter(|it| it.step.as_ref().is_none_or(|step| !warmup.contains(step)));
    let mut operations: Vec<_> = measured.clone().cloned().collect();
    operations.sort_by(|a, b| (&a.id, a.elapsed_ns).cmp(&(&b.id, b.elapsed_ns)));

    let mut types = BTreeMap::<&str, CollectiveType>::new();
    let mut add = |op_type, calls: u64, elapsed_ns: Nanos, [transit_ns, wait_ns]: [Option<Nanos>; 2]| {
        let all = types.entry(op_type).or_default();
        all.calls = all.calls.saturating_add(calls);
        all.elapsed_ns += elapsed_ns;
        all.transit_ns = Nanos::sum_known([all.transit_ns, transit_ns]);
        all.wait_ns = Nanos::sum_known([all.wait_ns, wait_ns]);
    };
    for operation in measured {
        let parts = [operation.transit_ns, operation.wait_ns].map(|part| part.map(Nanos));
        add(&*operation.op_type, 1, Nanos(operation.elapsed_ns), parts);
    }
    for row in rows.iter().filter(|row| operations.is_empty() && row.class == Class::Communication) {
        if let Some(time) = &row.time_ns {
            add(if row.op_type.is_empty() { &row.name } else { &row.op_type }, row.calls, Nanos(time.total), [None; 2]);
        }
    }
    let named = |(op_type, all): (&str, _)| CollectiveType { op_type: op_type.to_owned(), ..all };
    let mut types: Vec<_> = types.into_iter().map(named).collect();
    types.sort_by_key(|all| Reverse(all.elapsed_ns));

    let mut links: Vec<_> = (profile.links.iter())
        .map(|link| LinkUse {
            name: link.name.clone(),
            bytes: link.bytes,
            transit_ns: Nanos(link.transit_ns),
            gb_per_s: ratio(link.bytes as f64, link.transit_ns as f64),
        })
        .collect();
    links.sort_by(|a, b| (b.bytes, &a.name).cmp(&(a.bytes, &b.name)));

    (!types.is_empty() || !links.is_empty()).then(|| Communication {
        elapsed_ns: types.iter().map(|all| all.elapsed_ns).sum(),
        transit_ns: Nanos::sum_known(types.iter().map(|all| all.transit_ns)),
        wait_ns: Nanos::sum_known(types.iter().map(|all| all.wait_ns)),
        types,
        links,
        operations,
    })
}
