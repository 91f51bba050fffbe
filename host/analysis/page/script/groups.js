// The rows of the operators' table at each grouping, each with its operators in `members`.

import { hasModules, operatorsById } from "./report.js";

export const GROUPINGS = {
  type: { groups: (profile) => profile.op_types, isOffered: (profile) => profile.op_types.some((row) => row.op_type) },
  module: { groups: (profile) => profile.page.modules, isOffered: hasModules },
  shape: { groups: (profile) => profile.shapes, isOffered: (profile) => profile.shapes.length > 0 },
};

/** Each has a `key` for the address: its name, with a number where an earlier group has the same. */
export function groupsOf(profile, by) {
  const byId = operatorsById(profile);
  const seen = new Map();
  return GROUPINGS[by].groups(profile).map((group) => {
    const number = seen.set(group.name, (seen.get(group.name) ?? 0) + 1).get(group.name);
    const members = (group.members ?? []).flatMap((id) => byId.get(id) ?? []).sort((a, b) => b.share - a.share);
    const time_basis = members.some((row) => row.time_basis === "estimated") ? "estimated" : null;
    return { ...group, members, time_basis, key: number > 1 ? `${group.name} (${number})` : group.name };
  });
}
