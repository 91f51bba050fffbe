// A diff's verdicts with their intervals, and one comparison's rounds and set-up.

import { linearAxis, plot } from "../chart.js";
import { h, label, svg } from "../dom.js";
import { UNKNOWN, bytes, cost, exact, fixed, plural, signed, tickFormat, time, words } from "../format.js";
import { groupBy, most } from "../report.js";
import { figure, section, simpleTable } from "../widgets.js";

const QUANTITIES = { profiled_latency: "Latency with profiling on", step: "Median step", operators: "All operators" };
const OUTCOME_MARKS = { slower: "▲", worse_fit: "▲", faster: "▼", better_fit: "▼", unchanged: "=", same_fit: "=" };

const signedPercent = (value) => signed(value, (size) => `${fixed(size, 1)}%`);

/** The interval on an axis with no change in its middle. */
function intervalBar({ percent: change, low_percent: low, high_percent: high }, threshold) {
  const reach = 1.2 * Math.max(Math.abs(low), Math.abs(high), threshold ?? 0, 5);
  const at = (value) => `${50 + (50 * value) / reach}%`;
  const band = { left: at(low), width: `${(50 * (high - low)) / reach}%` };
  const tone = low > 0 ? "fallback" : high < 0 ? "work" : "grey";
  const marks = [
    h(`span.band.fill.${tone}`, { style: band }),
    h("span.zero", { style: { left: at(0) } }),
    threshold != null && h("span.limit", { style: { left: at(threshold) } }),
    h("span.point", { style: { left: at(change) } }),
  ];
  const ends = [
    h("span", "← faster"),
    h("span", "0"),
    h("span", `${threshold == null ? "" : `dashed: the gate, ${threshold}% · `}slower →`),
  ];
  return h(
    "div.division",
    h("div.caption", `95% interval: ${signedPercent(low)} to ${signedPercent(high)}`),
    h("div.interval", { "aria-hidden": "true" }, marks),
    h("div.ends.note", { "aria-hidden": "true" }, ends),
  );
}

const outcomeText = (verdict) => h(`span.${verdict}`, `${OUTCOME_MARKS[verdict] ?? "?"} ${words(verdict)}`);

export const isBroken = ({ page }) => page.blame?.is_broken;

/** Speed is of no use with wrong outputs. */
function verdictFigure(kind, caption, verdict, comparisons, note) {
  if (!comparisons.some(isBroken)) return figure(kind, caption, outcomeText(verdict), note);
  return figure(kind, caption, h("span.failed", "✕ Wrong outputs"), `${words(verdict)} · ${note}`);
}

function methodText({ after, verdict, change, rounds_ns }) {
  if (!change) return verdict.endsWith("_fit") ? "compiled, and not timed" : "no figure in common";
  if (after.device.simulated) return "simulated, so without noise";
  return change.drift_measured ? plural(rounds_ns.length, "interleaved round") : "drift not measured";
}

function sizeChange({ binary_bytes: before }, { binary_bytes: after }) {
  if (!before || !after) return null;
  return figure(
    "change",
    "Compiled size",
    signedPercent(100 * (after / before - 1)),
    `${bytes(before)} → ${bytes(after)}`,
  );
}

function comparisonRow(comparison, gate, showInDepth) {
  const { before, after, verdict, change } = comparison;
  const name = before.label === after.label ? after.label : `${before.label} → ${after.label}`;
  const link = showInDepth && h("button.link", { onclick: () => showInDepth(comparison) }, label(name));
  const sustained = [before, after].map((side) => side.sustained_ns);
  const pace = sustained.every(Boolean) && h("div.note", `sustained: ${sustained.map(time).join(" → ")}`);
  const who = h("div.who", h("h3", link || label(name)), pace);
  const outcome = verdictFigure("verdict", "Verdict", verdict, [comparison], methodText(comparison));
  if (!change) return h("div.summary", who, sizeChange(before, after), outcome);
  const costs = `${cost(change.before, change.measure)} → ${cost(change.after, change.measure)}`;
  const headline = figure("change", QUANTITIES[change.of] ?? "Latency", signedPercent(change.percent), costs);
  return h("div.summary", who, headline, intervalBar(change, gate?.threshold_percent), outcome);
}

export function comparisonsView({ comparisons, verdict, gate }, showInDepth) {
  const isSeveral = comparisons.length > 1;
  const counts = [...groupBy(comparisons, (it) => it.verdict)].map(
    ([outcome, { length }]) => `${length} ${words(outcome)}`,
  );
  const who = h("div.who", h("h3", plural(comparisons.length, "comparison")));
  const overall = h(
    "div.summary",
    who,
    verdictFigure("overall", "Overall verdict", verdict, comparisons, counts.join(", ")),
  );
  const rows = comparisons.map((comparison) => comparisonRow(comparison, gate, isSeveral && showInDepth));
  return section("overview", "Overview", null, isSeveral && overall, rows);
}

export function roundsView({ rounds_ns: rounds }) {
  if (rounds.length === 0) return null;
  const series = (x, y, side) => [
    svg(side ? "polyline.series.after" : "polyline.series", {
      points: rounds.map((it, index) => `${x(index + 1)},${y(it[side])}`).join(" "),
    }),
    rounds.map((it, index) => {
      const box = { x: x(index + 1) - 3, y: y(it[side]) - 3, width: 6, height: 6, rx: side ? 0 : 3 };
      return svg(side ? "rect.dot.after" : "rect.dot", box, svg("title", time(it[side])));
    }),
  ];
  const chart = plot({
    description: "Both sides' median latency in each round",
    across: linearAxis(0.5, rounds.length + 0.5, 8, () => exact),
    up: linearAxis(0, most(rounds.flat(), (median) => median) * 1.08, 4, tickFormat),
    acrossTitle: "round",
    marks: (x, y) => [series(x, y, 0), series(x, y, 1)],
  });
  const key = [h("span.key", "● before"), h("span.key.after", "■ after"), "the median of a fresh process each"];
  return section("latency", "Rounds", key, chart);
}

export function differencesView({ setup }) {
  const value = (key) => (difference) => label(difference[key] ?? UNKNOWN);
  const columns = [
    ["Differs in", value("name"), "text"],
    ["Before", value("before"), "half"],
    ["After", value("after"), "half"],
  ];
  return setup.length > 0 && section("setup", "Set-up", null, simpleTable(columns, setup));
}
