// Questions that several views ask of a report.

import { UNKNOWN, cost, deviceName, metric, percent } from "./format.js";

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

export const shownName = (row) => row.label ?? row.name;

/** What a row's times are worth. */
export function timesAre({ device }, row) {
  if (device.emulated || device.simulated) return device.emulated ? "emulated" : "simulated";
  return row.time_basis ?? (row.measure && "measured");
}

const MEMORY_METRICS = ["memory_bytes", "allocated_bytes"].map((name) => ({ name, unit: "bytes", isHighest: true }));

/** The vendor's metric or the figure of memory that `--rank-by` named, if it did. */
export const rankingMetric = (profile) =>
  [...profile.metrics, ...MEMORY_METRICS].find(({ name }) => name === profile.ranked_by);

/** Whether rows are ranked by a metric's sum over calls. Their shares are then shares of that metric. */
const isRankedBySum = (profile) =>
  ["ns", "cycles", "bytes", "count"].includes(rankingMetric(profile)?.unit) && !rankingMetric(profile).isHighest;

export function rankingTitle(profile) {
  const ofOneCall = rankingMetric(profile)?.isHighest ? "highest call" : "mean call";
  return `${profile.ranked_by}, ${isRankedBySum(profile) ? "all calls" : ofOneCall}`;
}

export function rankedValue(profile, row) {
  const mean = (rankingMetric(profile)?.isHighest ? row : row.metrics)?.[profile.ranked_by];
  return mean == null ? null : mean * (isRankedBySum(profile) ? Math.max(row.calls, 1) : 1);
}

/** What the row was ranked by: its cost, or a vendor's metric. */
export function rankText(profile, row) {
  const declared = rankingMetric(profile);
  return declared ? metric(rankedValue(profile, row), declared.unit) : costText(row);
}

/** Whether time and cycles are ranked apart, each with shares of its own. */
export const isMixed = (profile) =>
  !isRankedBySum(profile) && new Set(profile.operators.map((row) => row.measure).filter(Boolean)).size > 1;

/** What a row's `share` is a share of. */
export function wholeName(profile, { measure } = profile.operators[0]) {
  return isRankedBySum(profile) ? profile.ranked_by : `operator ${measure === "cycles" ? "cycles" : "time"}`;
}

/** The operators in the measure that most of the ranking is in, whatever metric ranks them. */
export function costedAlike({ operators, ranked_by }) {
  const costed = operators.filter(costOf);
  const isLeading = (row) => row.measure === ranked_by;
  const { measure } = costed.find(isLeading) ?? costed.find((row) => row.measure === "cycles") ?? costed[0] ?? {};
  return costed.filter((row) => row.measure === measure);
}

/** What the time budget divides. */
export const runName = ({ device, runs }) =>
  device.simulated ? "the simulated run" : runs.measured ? "a profiled run" : "the capture";

/** A row without a cost has no share, which is not a share of zero. */
export const shareText = (row) => (row.measure || row.share > 0 ? percent(row.share) : UNKNOWN);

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

export const providerOf = (profile) => profile.stage?.place ?? profile.target ?? profile.live?.provider;

export function deviceText({ device }) {
  return [deviceName(device.kind), device.name].filter(Boolean).join(" · ");
}

/** The median, or the mean where a vendor's summary has no median. */
export const typicalLatency = (profile) => profile.latency_ns?.p50 ?? profile.latency_ns?.mean;

export const meanStep = ({ steps }) =>
  steps.length > 0
    ? sum(steps, (step) => step.computing_ns + step.communication_ns + step.free_ns) / steps.length
    : null;

export function operatorsById(profile) {
  return (profile.byId ??= new Map(profile.operators.map((operator) => [operator.id, operator])));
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

/** An operator's cost in each module that it runs in. Most run in one. */
export function moduleParts(operator) {
  const { measure, module, module_group, calls, share, module_costs = [] } = operator;
  if (module_costs.length === 0)
    return [{ operator, measure, module, module_group, calls, share, [measure]: costOf(operator) }];
  const shareOf = (part) => (share * (part[measure]?.total ?? 0)) / (costOf(operator)?.total || 1);
  return module_costs.map((part) => ({ ...part, operator, measure, share: shareOf(part) }));
}

export const hasModules = ({ operators }) =>
  operators.filter((row) => row.module).length > 1 || operators.some((row) => row.module_costs?.length > 0);
