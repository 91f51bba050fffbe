// The first screen: each profile's latency, where its time goes, and the verdict.

import { fill, h, label } from "../dom.js";
import { cost, decimal, deviceName, percent, plural, time, title, words } from "../format.js";
import {
  costOf,
  costedAlike,
  deviceText,
  groupBy,
  isAccelerated,
  meanStep,
  most,
  operatorTone,
  rankText,
  rankingMetric,
  runName,
  shownName,
  sum,
  typicalLatency,
  wholeName,
} from "../report.js";
import { figure, legend, moreButton, prose, section, stackedBar } from "../widgets.js";
import { fitCell } from "./placement.js";

const BUDGET = {
  accelerator_operators: ["Accelerator", "work"],
  operators: ["Operators", "work"],
  cpu_fallback: ["CPU fallback", "fallback"],
  transfers: ["Transfers", "transfer"],
  communication: ["Communication", "communication"],
  dispatch_overhead: ["Dispatch", "dispatch"],
  waiting: ["Waiting", "waiting"],
  profiling: ["Profiling", "grey"],
  unaccounted: ["[unaccounted]", "idle"],
};
const VERDICTS = {
  host_bound: ["Host-bound", ({ free }) => `idle ${free}% of the time`],
  compute_bound: ["Compute-bound", ({ computing }) => `computing ${computing}% of the time`],
  communication_bound: ["Communication-bound", ({ communication }) => `${communication}% is not hidden by compute`],
  transfer_bound: ["Transfer-bound", ({ copying }) => `only copying ${copying}% of the time`],
  none: ["No bottleneck", () => "no share is over its threshold"],
};
const PROFILES_SHOWN = 8;
const SMALLEST_PIECE = 0.16;

export const verdictName = (verdict) => VERDICTS[verdict]?.[0];

/** The shares of a profile or of all, with the time in which only copies ran taken out of computing. */
function splitCopies({ shares, copying_share }) {
  const copying = Math.round(shares?.computing * (copying_share ?? 0) * 100) / 100;
  if (!(copying >= 1)) return { ...shares };
  return { ...shares, copying, computing: Math.round((shares.computing - copying) * 100) / 100 };
}

export function shareParts(judged) {
  const { computing, copying, communication, free } = splitCopies(judged);
  return [
    { title: "Computing", tone: "work", share: computing / 100 },
    copying && { title: "Copying", tone: "transfer", share: copying / 100 },
    { title: "Communication", tone: "communication", share: communication / 100 },
    { title: "Idle", tone: "idle", share: free / 100 },
  ].filter(Boolean);
}

/**
 * Cuts a part that is most of its bar by type, or by name where the operators are all of one type. A piece shows its
 * cost, so that a type has one share on the page: that of all operators.
 */
function piecesOf(operators, share, measure) {
  const costIn = (some) => sum(some, (operator) => operator[measure]?.per_run);
  const byType = groupBy(operators, (operator) => operator.op_type);
  const groups = byType.size > 1 ? byType : groupBy(operators, shownName);
  const whole = costIn(operators);
  const piece = (title, value) => ({
    title,
    value,
    tone: "work",
    share: (share * value) / whole,
    text: cost(value, measure),
  });
  const all = [...groups].map(([title, alike]) => piece(title, costIn(alike)));
  const named = all.filter((it) => it.title && it.share >= SMALLEST_PIECE).sort((a, b) => b.share - a.share);
  const rest = piece("Others", whole - sum(named, (it) => it.value));
  return share > 0.5 && named.length > 0 ? [...named, ...(named.length < all.length ? [rest] : [])] : null;
}

/** The operators' part of a budget can be cut only where their own times add up to it. */
function budgetPieces(profile, partNs, share) {
  const work = profile.operators.filter((operator) => operatorTone(profile, operator) === "work");
  const workNs = sum(work, (operator) => operator.time_ns?.total);
  return Math.abs(workNs - partNs) <= partNs / 1000 ? piecesOf(work, share, "time_ns") : null;
}

function budgetParts(profile) {
  const runs = profile.runs.measured || 1;
  return profile.budget.parts.map(({ kind, share, time_ns }) => {
    const [title, tone] = BUDGET[kind] ?? BUDGET.unaccounted;
    return {
      title,
      tone,
      share,
      text: time(time_ns / runs),
      detail: `${time(time_ns / runs)} (${percent(share)})`,
      pieces: tone === "work" ? budgetPieces(profile, time_ns, share) : null,
    };
  });
}

/** For a capture that has operators but no whole to hold them against. */
function classParts(profile) {
  const alike = costedAlike(profile);
  const kindOf = (row) =>
    ({ transfer: "transfers", communication: "communication" })[row.class] ??
    (row.device === "cpu" && isAccelerated(profile) ? "cpu_fallback" : "operators");
  const whole = sum(alike, (row) => costOf(row).per_run) || 1;
  return [...groupBy(alike, kindOf)].map(([kind, rows]) => {
    const part = sum(rows, (row) => costOf(row).per_run);
    const [[title, tone], share] = [BUDGET[kind], part / whole];
    const pieces = tone === "work" ? piecesOf(rows, share, rows[0].measure) : null;
    const text = cost(part, rows[0].measure);
    return { title, tone, share, text, detail: `${text} (${percent(share)})`, pieces };
  });
}

function division(profile) {
  if (profile.budget?.total_ns) {
    const { total_ns, overlap_ns } = profile.budget;
    const runs = profile.runs.measured || 1;
    const overlap = overlap_ns > 0 && { title: "less overlap", detail: time(overlap_ns / runs) };
    const title = `Time budget of ${runName(profile)}, ${time(total_ns / runs)}`;
    return { title, parts: budgetParts(profile), overlap };
  }
  if (profile.shares) return { title: "The device's time", parts: shareParts(profile) };
  return { title: `The ${profile.unlisted_share ? "listed " : ""}operators' cost`, parts: classParts(profile) };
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

function rateText({ tokens_per_s, live, device }) {
  if (device.emulated) return null;
  if (tokens_per_s != null) return `${decimal(tokens_per_s)} tokens/s`;
  return live?.samples_per_s != null && `${decimal(live.samples_per_s)} samples/s`;
}

function latencyCell(profile) {
  const { latency_ns: latency, device } = profile;
  if (typicalLatency(profile) == null) return !profile.compiled && costCell(profile);
  if (device.simulated)
    return figure(
      "latency",
      "Estimated latency",
      `≈ ${time(typicalLatency(profile))}`,
      rateText(profile) || "by the vendor's cost model",
    );
  const caption = `${latency.p50 == null ? "Mean" : "Median"} latency${device.emulated ? ", emulated" : ""}`;
  const runs = latency.samples.length;
  const detail = [runs > 1 && `p90 ${time(latency.p90)}`, runs ? plural(runs, "run") : "the vendor's summary"];
  const notes = [detail.filter(Boolean).join(" · "), h("div.rate", rateText(profile))];
  return figure("latency", caption, time(typicalLatency(profile)), notes);
}

function costCell(profile) {
  const { runs, steps } = profile;
  const alike = costedAlike(profile);
  if (alike.length > 0) {
    const total = cost(
      sum(alike, (row) => costOf(row).per_run),
      alike[0].measure,
    );
    const caption = profile.unlisted_share
      ? "The listed operators"
      : runs.measured
        ? "Operators, per run"
        : "All operators";
    return figure("total", caption, total, "no latency recorded");
  }
  return steps.length > 0 && figure("total", "Mean step", time(meanStep(profile)), plural(steps.length, "step"));
}

/** For a profile, or for all of them together. */
function verdictCell(judged) {
  const { verdict, verdict_note } = judged;
  if (verdict === "none" && verdict_note) return figure("verdict", "Verdict", "Unknown", verdict_note);
  const [name, reason] = VERDICTS[verdict] ?? [words(verdict), () => ""];
  return figure("verdict", "Verdict", name, [
    reason(splitCopies(judged)),
    verdict_note && h("p.aside", prose(verdict_note)),
  ]);
}

function firstRowCell(profile) {
  const [noun, [first]] = profile.op_types.length > 1 ? ["type", profile.op_types] : ["operator", profile.operators];
  if (!first?.name) return null;
  const metric = rankingMetric(profile);
  const caption = metric ? `The ${noun} highest in ${metric.name}` : `Costliest ${noun}`;
  const note = metric ? rankText(profile, first) : `${percent(first.share)} of ${wholeName(profile, first)}`;
  return figure("verdict", caption, label(shownName(first)), note);
}

/** What `wmk check` has to show in place of times: the largest cause, if anything keeps nodes off the chip. */
function causeCell({ placement }) {
  const [cause, ...others] = placement?.causes ?? [];
  const more = others.length > 0 ? `; ${plural(others.length, "more cause")}` : "";
  return cause && figure("division", "Largest cause", title(cause.code), `${plural(cause.nodes, "node")}${more}`);
}

function profileRow(profile, showInDepth) {
  // A lone capture's label is the page's title already.
  const [name, device] =
    showInDepth || profile.live || profile.compiled
      ? [profile.label, deviceText(profile)]
      : [deviceName(profile.device.kind) ?? "Capture", profile.device.name];
  const heading = showInDepth ? h("button.link", { onclick: () => showInDepth(profile) }, label(name)) : label(name);
  const note = [device || profile.plugin, profile.precision].filter(Boolean).join(" · ");
  const who = h("div.who", h("h3", heading), h("div.note", note));
  if (profile.compiled)
    return h(
      "div.summary.target",
      who,
      fitCell(profile),
      causeCell(profile) || divisionCell(division(profile)),
      latencyCell(profile),
    );
  const verdict = profile.verdict ? verdictCell(profile) : firstRowCell(profile);
  return h("div.summary", who, latencyCell(profile), divisionCell(division(profile)), verdict);
}

function overallRow({ overall, profiles }) {
  const who = h("div.who", h("h3", plural(profiles.length, "rank")), h("div.note", deviceText(profiles[0])));
  const slow = overall.slow_ranks.map((rank) => (rank.rank == null ? rank.label : `Rank ${rank.rank}`));
  const waited = slow.length
    ? `up to ${time(most(overall.slow_ranks, (rank) => rank.delay_ns))} in all`
    : "none stands out";
  const straggler = figure("straggler", "The others wait for", label(slow.join(", ") || "No rank"), waited);
  const mean = divisionCell({ title: "The mean of all ranks", parts: shareParts(overall) });
  return h("div.summary", who, straggler, mean, verdictCell(overall));
}

export const isCluster = ({ profiles }) => profiles.length > 1 && profiles.every((profile) => profile.rank != null);

const isAveraged = (report) => isCluster(report) && report.overall.shares;

export function overview(report, showInDepth) {
  const { profiles } = report;
  if (profiles.length === 0) return null;
  if (isAveraged(report)) return section("overview", "Overview", null, overallRow(report));
  const rows = h("div");
  const more = moreButton("rows.profiles", PROFILES_SHOWN, rows, show);
  function show(count) {
    fill(
      rows,
      profiles.slice(0, count).map((profile) => profileRow(profile, profiles.length > 1 && showInDepth)),
    );
    more.button.hidden = profiles.length <= count;
  }
  show(more.length());
  return section("overview", "Overview", null, rows, more.button);
}

/** The summary of the profile in depth, where the overview doesn't have it. */
export function ownSummary(report, profile) {
  return (
    (isAveraged(report) || profile.index >= PROFILES_SHOWN) && section("summary", "Summary", null, profileRow(profile))
  );
}
