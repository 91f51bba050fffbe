// The rows of the operators' table at each grouping, each with its operators in `members`.

import { costOf, groupBy, hasModules, moduleParts, operatorsById, sum } from "./report.js";

function typeGroups({ op_types, operators }) {
  const byType = groupBy(operators, (row) => row.op_type);
  // Time and cycles make separate groups. Operators with neither go with the first group of their type.
  const isFirst = (group) => op_types.find((other) => other.op_type === group.op_type) === group;
  const holds = (group) => (row) => (row.measure ? row.measure === group.measure : isFirst(group));
  return op_types.map((group) => ({ ...group, members: (byType.get(group.op_type) ?? []).filter(holds(group)) }));
}

/** Adds up the parts of operators that the report puts in one module. They share a measure. */
function moduleGroup(parts) {
  const [{ module_group: name, measure }] = parts;
  const members = [...new Set(parts.map((part) => part.operator))];
  const [calls, total] = [sum(parts, (part) => part.calls), sum(parts, (part) => costOf(part)?.total)];
  const cost = { total, per_run: sum(parts, (part) => costOf(part)?.per_run), mean: total / (calls || 1) };
  const share = sum(parts, (part) => part.share);
  return { name, measure, calls, share, members, operators: members.length, ...(measure && { [measure]: cost }) };
}

function moduleGroups({ operators }) {
  const parts = groupBy(operators.flatMap(moduleParts), (part) => `${part.measure} ${part.module_group}`);
  const measures = [...new Set(operators.map((row) => row.measure))];
  const byCost = (a, b) => measures.indexOf(a.measure) - measures.indexOf(b.measure) || b.share - a.share;
  return [...parts.values()].map(moduleGroup).sort(byCost);
}

function shapeGroups(profile) {
  const byId = operatorsById(profile);
  // A report from wmk 1.0 lists no members, and knows only the shapes of each operator's costliest calls.
  const signature = (row) => JSON.stringify([row.op_type, row.inputs]);
  const alike = groupBy(profile.shapes[0]?.members ? [] : profile.operators, signature);
  const membersOf = (group) => group.members?.map((id) => byId.get(id)) ?? alike.get(signature(group)) ?? [];
  const byShare = (a, b) => b.share - a.share;
  return profile.shapes.map((group) => ({ ...group, members: membersOf(group).filter(Boolean).sort(byShare) }));
}

export const GROUPINGS = {
  type: { groups: typeGroups, isOffered: (profile) => profile.op_types.some((row) => row.op_type) },
  module: { groups: moduleGroups, isOffered: hasModules },
  shape: { groups: shapeGroups, isOffered: (profile) => profile.shapes.length > 0 },
};

/** Each has a `key` for the address: its name, with a number where an earlier group has the same. */
export function groupsOf(profile, by) {
  const seen = new Map();
  return GROUPINGS[by].groups(profile).map((group) => {
    const number = seen.set(group.name, (seen.get(group.name) ?? 0) + 1).get(group.name);
    const time_basis = group.members.some((row) => row.time_basis === "estimated") ? "estimated" : null;
    return { ...group, time_basis, key: number > 1 ? `${group.name} (${number})` : group.name };
  });
}
