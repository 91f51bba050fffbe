// The first screen: each profile's latency, where its time goes, and the verdict.

import { h, label } from "../dom.js";
import { cost, deviceName, percent, plural, time, words } from "../format.js";
import { costOf, deviceText, groupBy, isAccelerated, most, operatorTone, sum, typicalLatency } from "../report.js";
import { legend, section, stackedBar } from "../widgets.js";

const BUDGET = {
  accelerator_operators: ["Accelerator", "work"],
  operators: ["Operators", "work"],
  cpu_fallback: ["CPU fallback", "fallback"],
  transfers: ["Transfers", "transfer"],
  communication: ["Communication", "communication"],
  dispatch_overhead: ["Dispatch", "dispatch"],
  waiting: ["Waiting", "waiting"],
  unaccounted: ["[unaccounted]", "idle"],
};
const VERDICTS = {
  host_bound: ["Host-bound", ({ free }) => `idle ${free}% of the time`],
  compute_bound: ["Compute-bound", ({ computing }) => `computing ${computing}% of the time`],
  communication_bound: ["Communication-bound", ({ communication }) => `${communication}% is not hidden by compute`],
  none: ["No bottleneck", () => "no share is over its threshold"],
};
const PROFILES_SHOWN = 5;
const SMALLEST_PIECE = 0.16;

export const verdictName = (verdict) => VERDICTS[verdict]?.[0];

export function shareParts({ computing, communication, free }) {
  return [
    { title: "Computing", tone: "work", share: computing / 100 },
    { title: "Communication", tone: "communication", share: communication / 100 },
    { title: "Idle", tone: "idle", share: free / 100 },
  ];
}

/** Cuts a part that is most of its bar by type, or by name where the operators are all of one type. */
function piecesOf(operators, share, weightOf) {
  const byType = groupBy(operators, (operator) => operator.op_type);
  const groups = byType.size > 1 ? byType : groupBy(operators, (operator) => operator.name);
  const scale = share / sum(operators, weightOf);
  const all = [...groups].map(([title, alike]) => ({ title, tone: "work", share: scale * sum(alike, weightOf) }));
  const named = all.filter((piece) => piece.title && piece.share >= SMALLEST_PIECE).sort((a, b) => b.share - a.share);
  const rest = { title: "Others", tone: "work", share: share - sum(named, (piece) => piece.share) };
  return share > 0.5 && named.length > 0 ? [...named, ...(named.length < all.length ? [rest] : [])] : null;
}

/** The operators' part of a budget can be cut only where their own times add up to it. */
function budgetPieces(profile, partNs, share) {
  const timeOf = (operator) => operator.time_ns?.total;
  const work = profile.operators.filter((operator) => operatorTone(profile, operator) === "work");
  return Math.abs(sum(work, timeOf) - partNs) <= partNs / 1000 ? piecesOf(work, share, timeOf) : null;
}

function budgetParts(profile) {
  const runs = profile.runs.measured || 1;
  return profile.budget.parts.map(({ kind, share, time_ns }) => {
    const [title, tone] = BUDGET[kind] ?? BUDGET.unaccounted;
    return {
      title,
      tone,
      share,
      detail: time(time_ns / runs),
      pieces: tone === "work" ? budgetPieces(profile, time_ns, share) : null,
    };
  });
}

/** For a capture that has operators but no whole to hold them against. */
function classParts(profile) {
  const alike = profile.operators.filter((row) => row.measure === profile.operators[0].measure && costOf(row));
  const kindOf = (row) =>
    ({ transfer: "transfers", communication: "communication" })[row.class] ??
    (row.device === "cpu" && isAccelerated(profile) ? "cpu_fallback" : "operators");
  const whole = sum(alike, (row) => costOf(row).per_run) || 1;
  return [...groupBy(alike, kindOf)].map(([kind, rows]) => {
    const part = sum(rows, (row) => costOf(row).per_run);
    const [[title, tone], share] = [BUDGET[kind], part / whole];
    const pieces = tone === "work" ? piecesOf(rows, share, (row) => costOf(row).per_run) : null;
    return { title, tone, share, detail: cost(part, rows[0].measure), pieces };
  });
}

function division(profile) {
  if (profile.budget?.total_ns) {
    const { total_ns, overlap_ns } = profile.budget;
    const runs = profile.runs.measured || 1;
    const overlap = overlap_ns > 0 && { title: "less overlap", detail: time(overlap_ns / runs) };
    const title = `Time budget of ${profile.runs.measured ? "a profiled run" : "the capture"}, ${time(total_ns / runs)}`;
    return { title, parts: budgetParts(profile), overlap };
  }
  if (profile.shares) return { title: "The device's time", parts: shareParts(profile.shares) };
  return { title: "The operators' cost", parts: classParts(profile) };
}

function divisionCell({ title, parts, overlap }) {
  const keyed = parts
    .filter((part) => part.share > 0)
    .map((part) => ({ ...part, detail: part.detail ?? percent(part.share) }));
  const content = [
    h("div.caption", title),
    stackedBar(parts.flatMap((part) => part.pieces ?? part)),
    legend(overlap ? [...keyed, overlap] : keyed),
  ];
  return parts.length > 0 && h("div.division", content);
}

export function figure(kind, caption, value, detail) {
  return h(`div.figure.${kind}`, h("div.caption", caption), h("div.value", value), h("div.note", detail));
}

function latencyCell(profile) {
  const latency = profile.latency_ns;
  if (typicalLatency(profile) == null) return costCell(profile);
  const caption = `${latency.p50 == null ? "Mean" : "Median"} latency${profile.device.emulated ? ", emulated" : ""}`;
  const runs = latency.samples.length;
  const detail = [runs > 1 && `p90 ${time(latency.p90)}`, runs ? plural(runs, "run") : "the vendor's summary"];
  return figure("latency", caption, time(typicalLatency(profile)), detail.filter(Boolean).join(" · "));
}

function costCell({ operators, runs, steps }) {
  const measure = operators[0]?.measure;
  if (measure) {
    const total = cost(
      sum(operators, (row) => (row.measure === measure ? costOf(row).per_run : 0)),
      measure,
    );
    return figure("total", runs.measured ? "Operators, per run" : "All operators", total, "no latency recorded");
  }
  const stepTime = sum(steps, (step) => step.computing_ns + step.communication_ns + step.free_ns) / steps.length;
  return steps.length > 0 && figure("total", "Mean step", time(stepTime), plural(steps.length, "step"));
}

function verdictCell({ verdict, shares, op_types = [], operators = [] }) {
  if (verdict) {
    const [title, reason] = VERDICTS[verdict] ?? [words(verdict), () => ""];
    return figure("verdict", "Verdict", title, reason(shares));
  }
  const [caption, [first]] = op_types.length > 1 ? ["Costliest type", op_types] : ["Costliest operator", operators];
  const of = first?.measure === "cycles" ? "cycles" : "time";
  return first?.name && figure("verdict", caption, label(first.name), `${percent(first.share)} of operator ${of}`);
}

function profileRow(profile, _, { length }) {
  // A lone capture's label is the page's title already.
  const names =
    length > 1 || profile.live
      ? [profile.label, deviceText(profile)]
      : [deviceName(profile.device.kind) ?? "Capture", profile.device.name];
  const who = h("div.who", h("h3", label(names[0])), h("div.note", names[1] || profile.plugin));
  return h("div.summary", who, latencyCell(profile), divisionCell(division(profile)), verdictCell(profile));
}

function overallRow({ overall, profiles }) {
  const who = h("div.who", h("h3", plural(profiles.length, "rank")), h("div.note", deviceText(profiles[0])));
  const slow = overall.slow_ranks.map((rank) => (rank.rank == null ? rank.label : rank.rank));
  const waited = slow.length
    ? `others waited up to ${time(most(overall.slow_ranks, (rank) => rank.delay_ns))}`
    : "none stands out";
  const straggler = figure(
    "straggler",
    slow.length === 1 ? "Slow rank" : "Slow ranks",
    label(slow.join(", ") || "None"),
    waited,
  );
  const mean = divisionCell({ title: "The mean of all ranks", parts: shareParts(overall.shares) });
  return h("div.summary", who, straggler, mean, verdictCell(overall));
}

export const isCluster = ({ profiles }) => profiles.length > 1 && profiles.every((profile) => profile.rank != null);

export function overview(report) {
  const { profiles, overall } = report;
  const others = profiles.length - PROFILES_SHOWN;
  const rows =
    isCluster(report) && overall.shares
      ? overallRow(report)
      : [profiles.slice(0, PROFILES_SHOWN).map(profileRow), others > 0 && h("p.note", `and ${others} more, below`)];
  return profiles.length > 0 && section("overview", "Overview", null, rows);
}
