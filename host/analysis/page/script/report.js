// Questions that several views ask of a report.

import { UNKNOWN, cost, deviceName, metric } from "./format.js";

export const sum = (items, of) => items.reduce((total, item) => total + (of(item) ?? 0), 0);
export const most = (items, of) => items.reduce((best, item) => Math.max(best, of(item) ?? 0), 0);

/** An operator's or group's cost, in its own measure. */
export const costOf = (row) => (row.measure ? row[row.measure] : null);

/** One figure of that cost, marked where it is an estimate. */
export function costText(row, figure = "per_run") {
  const value = costOf(row)?.[figure];
  if (value == null) return UNKNOWN;
  return (row.measure === "time_ns" && row.time_basis === "estimated" ? "≈ " : "") + cost(value, row.measure);
}

/** What the row was ranked by: its cost, or a vendor's metric. */
export function rankText(profile, row) {
  const declared = profile.metrics.find(({ name }) => name === profile.ranked_by);
  if (declared) return metric(row.metrics?.[declared.name], declared.unit);
  return profile.ranked_by === "cycles" && row.cycles ? cost(row.cycles.per_run, "cycles") : costText(row);
}

/** Whether time and cycles are ranked apart, each with shares of its own. */
export const isMixed = (profile) => new Set(profile.operators.map((row) => row.measure).filter(Boolean)).size > 1;

export const perRunTitle = (profile) => (profile.runs.measured ? "Per run" : "Total");

export const isAccelerated = (profile) => ["npu", "gpu", "emulator"].includes(profile.device.kind);

/** The fill for work on a device. The CPU stands out only where an accelerator was asked for. */
export function deviceTone(profile, device) {
  return device === "cpu" && isAccelerated(profile) ? "fallback" : "work";
}

export function operatorTone(profile, row) {
  if (row.class === "transfer" || row.class === "communication") return row.class;
  return deviceTone(profile, row.device);
}

export function deviceText({ device }) {
  return [deviceName(device.kind), device.name].filter(Boolean).join(" · ");
}

/** The median, or the mean where a vendor's summary has no median. */
export const typicalLatency = (profile) => profile.latency_ns?.p50 ?? profile.latency_ns?.mean;

export function operatorsById(profile) {
  return new Map(profile.operators.map((operator) => [operator.id, operator]));
}

export function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

/** An operator's place in the model's hierarchy, by the same rule as `--by module`. */
export function moduleOf({ module, source_nodes, name }) {
  const path = source_nodes[0] ?? name;
  const levels = module?.split("/") ?? (/[<(]/.test(path) ? [] : path.split("/").slice(0, -1));
  return levels.filter(Boolean);
}

export const hasModules = ({ operators }) => {
  const isInside = (operator) => moduleOf(operator).length > 0;
  return operators.findIndex(isInside) !== operators.findLastIndex(isInside);
};
