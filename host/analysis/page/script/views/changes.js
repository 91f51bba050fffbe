// The views of one comparison: the verdict with its interval, bars of change, the rounds and the set-up.

import { linearAxis, plot } from "../chart.js";
import { fill, h, label, svg } from "../dom.js";
import { UNKNOWN, cost, deviceName, exact, percent, plural, signed, tickFormat, time, words } from "../format.js";
import { most, sum } from "../report.js";
import { choice, facts, meter, section, simpleTable } from "../widgets.js";
import { nameList, openDetail, part } from "./detail.js";
import { figure } from "./overview.js";
import { partCost } from "./providers.js";

const QUANTITIES = { profiled_latency: "Latency with profiling on", step: "Median step", operators: "All operators" };
const OUTCOME_MARKS = { slower: "▲", faster: "▼", unchanged: "=", inconclusive: "?" };

const signedPercent = (value) => signed(value, (size) => `${size.toFixed(1)}%`);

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

export function comparisonRow({ before, after, verdict, change, rounds_ns }, gate) {
  const name = before.label === after.label ? after.label : `${before.label} → ${after.label}`;
  const who = h("div.who", h("h3", label(name)));
  const method = !change
    ? "no figure in common"
    : change.drift_measured
      ? plural(rounds_ns.length, "interleaved round")
      : "drift not measured";
  const outcome = figure(
    "verdict",
    "Verdict",
    h(`span.${verdict}`, `${OUTCOME_MARKS[verdict]} ${words(verdict)}`),
    method,
  );
  if (!change) return h("div.summary", who, outcome);
  const costs = `${cost(change.before, change.measure)} → ${cost(change.after, change.measure)}`;
  const headline = figure("change", QUANTITIES[change.of] ?? "Latency", signedPercent(change.percent), costs);
  return h("div.summary", who, headline, intervalBar(change, gate?.threshold_percent), outcome);
}

const devicesOf = ({ devices }) => devices.map(deviceName).join("+");

function remark({ status, changed_device, before, after }) {
  if (status !== "aligned") return status;
  if (changed_device) return `${devicesOf(before)} → ${devicesOf(after)}`;
  return (
    before.operators.length + after.operators.length > 2 &&
    `${before.operators.length} → ${after.operators.length} kernels`
  );
}

function showChange(row) {
  const about = (it) => [
    ["Cost", partCost(it)],
    ["Share", percent(it.share)],
    ["Type", it.op_type],
    ["Device", devicesOf(it)],
  ];
  const side = (title, it) => it && part(title, facts(about(it)), nameList(it.operators));
  openDetail(row.name, [remark(row)], side("Before", row.before), side("After", row.after));
}

export function changesView({ operators, operators_in: measure, before, after }) {
  if (operators.length === 0) return null;
  const changeOf = (row) => (measure ? row.change : row.share_change);
  const spell = (value) =>
    signed(value, (size) => (measure ? cost(size, measure) : `${(size * 100).toFixed(1)} points`));
  const side = (it) => (measure || it?.share == null ? partCost(it) : percent(it.share));
  const largest = most(operators, (row) => Math.abs(changeOf(row))) || 1;
  const bars = (row) => {
    const length = changeOf(row) / largest;
    return h(
      "div.diverging",
      h("span", length < 0 && meter(-length)),
      h("span", length > 0 && meter(length, "fallback")),
    );
  };
  const columns = [
    ["Operator", (row) => h("button.link", { onclick: () => showChange(row) }, label(row.name)), "wide"],
    operators.some(remark) && ["", (row) => remark(row) && h("span.chip", remark(row)), "text"],
    ["Type", (row) => label(row.after?.op_type || row.before?.op_type || UNKNOWN), "text"],
    ["Before", (row) => side(row.before), "number"],
    ["After", (row) => side(row.after), "number"],
    [h("div.diverging", h("span", "less"), h("span", "more")), bars],
    ["Change", (row) => h("b", spell(changeOf(row))), "number"],
  ];
  const filters = {
    All: operators,
    Added: operators.filter((row) => row.status === "added"),
    Removed: operators.filter((row) => row.status === "removed"),
    Moved: operators.filter((row) => row.changed_device),
  };
  const holder = h("div");
  const aligned = `Aligned: ${percent(before.aligned_share)} of the cost before, ${percent(after.aligned_share)} after`;
  function show(name) {
    const total = measure && h("span.note", `${name} together: ${spell(sum(filters[name], changeOf))}`);
    fill(holder, simpleTable(columns.filter(Boolean), filters[name], 15), h("footer", h("span.note", aligned), total));
  }
  const offered = Object.entries(filters).filter(([, rows]) => rows.length > 0);
  const picker = choice(
    "Operators",
    offered.map(([name, rows]) => [name, `${name} ${exact(rows.length)}`]),
    show,
  );
  const note = measure ? "Self cost, largest change first" : "Shares of each side's cost, largest change first";
  return section("changes", "Changes", note, picker && h("div.tools", picker), holder);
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
