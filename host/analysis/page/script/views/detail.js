// The panel that a click on an operator or a group opens.

import { fill, h, label } from "../dom.js";
import { bytes, cost, count, decimal, deviceName, exact, metric, percent, shape, words } from "../format.js";
import { costOf, costText, moduleOf, perRunTitle } from "../report.js";
import { facts, hideTip, simpleTable } from "../widgets.js";
import { findingCard, findingsOf } from "./findings.js";

const panel = h("aside.detail", { id: "detail", role: "dialog", "aria-labelledby": "detail-title", tabindex: -1 });
let opener = null;

export function closeDetail() {
  if (!panel.isConnected) return;
  const hadFocus = panel.contains(document.activeElement);
  panel.remove();
  if (hadFocus) opener?.focus({ preventScroll: true });
}

export function openDetail(title, chips, ...parts) {
  if (!panel.contains(document.activeElement)) opener = document.activeElement;
  const close = h("button.close", { "aria-label": "Close", onclick: closeDetail }, "×");
  const heading = h(
    "header",
    h(
      "h2",
      { id: "detail-title" },
      h(
        "bdi",
        { dir: "ltr" },
        title.split(/(?<=[/_])/).map((piece) => [piece, h("wbr")]),
      ),
    ),
    close,
  );
  const tags = h(
    "div.chips",
    chips.filter(Boolean).map((chip) => h("span.chip", chip)),
  );
  document.body.append(fill(panel, heading, tags, parts));
  panel.scrollTop = 0;
  panel.focus({ preventScroll: true });
  hideTip();
}

export const part = (title, ...content) => content.flat().some(Boolean) && h("div.part", h("h3", title), content);

export const nameList = (names) =>
  names?.length > 0 &&
  h(
    "ul.names",
    names.map((name) => h("li", h("bdi", name))),
  );

export function operatorButton(profile, operator) {
  return h("button.link", { onclick: () => showOperator(profile, operator) }, label(operator.name));
}

function headline(profile, row) {
  const tile = (caption, value) => h("div", h("div.caption", caption), h("div.value", value));
  const tiles = [tile(perRunTitle(profile), costText(row)), tile("Share", percent(row.share))];
  return h("div.tiles", tiles, tile("Calls", exact(row.calls)));
}

/** From the quickest call to the slowest, with the median and the 90th percentile. */
function distribution(row) {
  const spread = costOf(row);
  if (!spread) return null;
  const at = (value) => `${(value / (spread.max || 1)) * 100}%`;
  const span = (kind, from, to) => h(`span.${kind}`, { style: { left: at(from), width: at(to - from) } });
  const picture =
    spread.p50 != null &&
    spread.max > spread.min &&
    h(
      "div.spread",
      { "aria-hidden": "true" },
      h("div", span("whisker", spread.min, spread.max), span("box", spread.p50, spread.p90 ?? spread.p50)),
      h("p.note", h("span", "0"), h("span", "box: p50 to p90"), h("span", cost(spread.max, row.measure))),
    );
  const figures = ["mean", "min", "p50", "p90", "p99", "max", "std"].filter((key) => spread[key] != null);
  const other = row.measure === "cycles" ? "time_ns" : "cycles";
  const inOther = row[other] && [other === "cycles" ? "mean cycles" : "mean time", cost(row[other].mean, other)];
  return part("One call", picture, facts([...figures.map((key) => [key, costText(row, key)]), inOther]));
}

export function metricFacts(profile, values) {
  const described = ([name, value]) => {
    const declared = profile.metrics.find((it) => it.name === name);
    return [h("span", { title: declared?.description }, name), metric(value, declared?.unit)];
  };
  return facts(Object.entries(values ?? {}).map(described));
}

function work({ macs, efficiency = {} }) {
  const given = (value, format) => value != null && format(value);
  return facts([
    ["Multiply-accumulates", given(macs, count)],
    ["Bytes", given(efficiency.bytes, bytes)],
    ["Intensity", given(efficiency.intensity, (value) => `${decimal(value)} FLOP/B`)],
    ["Rate", given(efficiency.gflops, (value) => `${decimal(value)} GFLOP/s`)],
    ["Of the best in this run", given(efficiency.share_of_best, percent)],
  ]);
}

function shapes({ inputs = [], outputs = [] }) {
  const list = (tensors) => tensors.length > 0 && tensors.map((tensor) => h("div", shape(tensor)));
  return part(
    "Shapes",
    facts([
      ["In", list(inputs)],
      ["Out", list(outputs)],
    ]),
  );
}

function findingsAbout(profile, { id, name }) {
  // A short name would turn up in sentences that aren't about it.
  const isAbout = ({ operators, message }) => operators?.includes(id) ?? (name.length > 8 && message.includes(name));
  return findingsOf(profile)
    .filter(isAbout)
    .map((finding) => findingCard(finding));
}

function sourceNodes({ source_nodes, matched_by = [] }) {
  const entry = (node, index) =>
    h("li", h("bdi", node), matched_by[index] && h("span.note", `by ${matched_by[index].replace("_", " ")}`));
  return source_nodes.length > 0 && h("ul.names", source_nodes.map(entry));
}

export function showOperator(profile, operator) {
  const { op_type, device, role, time_basis, inserted, graph_level } = operator;
  const fallback = profile.placement?.fallbacks.find(({ name }) => name === operator.name);
  const chips = [op_type, deviceName(device), operator.class !== "compute" && operator.class, role];
  openDetail(
    operator.name,
    [
      ...chips,
      profile.device.emulated && "emulated",
      inserted && "inserted by the runtime",
      graph_level && "whole graph",
    ],
    headline(profile, operator),
    part("Findings", findingsAbout(profile, operator)),
    part("Why it is on the CPU", fallback && h("p", fallback.reason ?? words(fallback.cause))),
    part("Source nodes", sourceNodes(operator)),
    shapes(operator),
    distribution(operator),
    part("Work", work(operator)),
    part("Vendor metrics", metricFacts(profile, operator.metrics)),
    part(
      "About",
      facts([
        ["Module", moduleOf(operator).join("/")],
        ["Kernel", operator.implementation],
        ["Time", time_basis],
      ]),
    ),
  );
}

export function showGroup(profile, group, members) {
  const columns = [
    ["Operator", (operator) => operatorButton(profile, operator), "wide"],
    [perRunTitle(profile), (operator) => costText(operator), "number"],
  ];
  const rate = group.gflops != null && `${decimal(group.gflops)} GFLOP/s`;
  openDetail(
    group.name || "(no type)",
    [profile.device.emulated && "emulated"],
    headline(profile, group),
    shapes(group),
    part(
      "Work",
      facts([
        ["Rate", rate],
        ["Busiest pipe", group.busiest_pipe],
      ]),
    ),
    part("Vendor metrics", metricFacts(profile, group.metrics)),
    part("Operators", simpleTable(columns, members)),
  );
}
