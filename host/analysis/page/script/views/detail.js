// The detail of an operator or a group.

import { h, label } from "../dom.js";
import { bytes, cost, count, decimal, deviceName, exact, metric, percent, shape, words } from "../format.js";
import { GROUPINGS, groupsOf } from "../groups.js";
import { defineDetail, openDetail } from "../panel.js";
import {
  costOf,
  costText,
  moduleParts,
  operatorsById,
  perRunTitle,
  shareText,
  shownName,
  timesAre,
  wholeName,
} from "../report.js";
import { facts, nameList, part, prose, simpleTable } from "../widgets.js";
import { findingCard } from "./findings.js";
import { graphButton } from "./graph-detail.js";
import { showInTimeline } from "./timeline.js";

export const showOperator = (profile, operator) => openDetail("operator", profile.index, operator.id);

/** `group` is one of `groupsOf(profile, by)`. */
export const showGroup = (profile, by, group) => openDetail(by, profile.index, group.key);

export function operatorButton(profile, operator) {
  return h("button.link", { onclick: () => showOperator(profile, operator) }, label(shownName(operator)));
}

export function defineOperatorDetails(profiles) {
  // Among several profiles, the panel may show one that is not in depth.
  const chipsOf = ({ label: name, device }) => [
    profiles.length > 1 && name,
    device.emulated && "emulated",
    device.simulated && "simulated",
  ];
  const define = (kind, find, describe) =>
    defineDetail(kind, (index, name) => {
      const row = profiles[index] && find(profiles[index], name);
      return row && describe(profiles[index], row, chipsOf(profiles[index]));
    });
  define("operator", (profile, id) => operatorsById(profile).get(Number(id)), describeOperator);
  for (const by of Object.keys(GROUPINGS))
    define(by, (profile, key) => groupsOf(profile, by).find((group) => group.key === key), describeGroup);
}

function headline(profile, row) {
  const tile = (caption, value) => h("div", h("div.caption", caption), h("div.value", value));
  const tiles = [tile(perRunTitle(profile), costText(row)), tile(`Of ${wholeName(profile, row)}`, shareText(row))];
  return h("div.tiles", tiles, tile("Calls", exact(row.calls)));
}

/** The timeline keeps the slowest calls of the costliest operators. Of the others it has only some. */
function slowestCallButton(profile, operator) {
  const calls = profile.timeline?.events.filter((event) => event.operator === operator.id) ?? [];
  const call = calls.reduce((best, event) => (event.duration > best.duration ? event : best), calls[0]);
  if (!call) return null;
  const text = call.duration >= costOf(operator)?.max ? "Its slowest call" : "Its slowest call that the timeline holds";
  return h("button.slowest", { onclick: () => showInTimeline(profile, call, operator.measure) }, text);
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

function work({ macs, memory_bytes, allocated_bytes, efficiency = {} }) {
  const given = (value, format) => value != null && format(value);
  return facts([
    ["Multiply-accumulates", given(macs, count)],
    ["Bytes", given(efficiency.bytes, bytes)],
    ["Intensity", given(efficiency.intensity, (value) => `${decimal(value)} FLOP/B`)],
    ["Rate", given(efficiency.gflops, (value) => `${decimal(value)} GFLOP/s`)],
    ["Of the best in this run", given(efficiency.share_of_best, percent)],
    ["Memory in use", given(memory_bytes, bytes)],
    ["Allocates", given(allocated_bytes, bytes)],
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

function findingsAbout(profile, operator) {
  const [id, name] = [operator.id, shownName(operator)];
  // A short name would turn up in sentences that aren't about it.
  const isAbout = ({ operators, message }) => operators?.includes(id) ?? (name.length > 8 && message.includes(name));
  return profile.page.findings
    .filter((card) => card.profile != null)
    .filter(isAbout)
    .map((finding) => findingCard(finding));
}

function sourceCode({ module, code }) {
  const place = code?.file && [code.file, code.line].filter((it) => it != null).join(":");
  return facts([
    ["Module", module],
    ["Class", code?.class],
    ["Code", place],
  ]);
}

export function describeOperator(profile, operator, chips) {
  const { op_type, device, role, precision, inserted, graph_level, matched_by = [] } = operator;
  const fallback = profile.placement?.fallbacks.find(({ name }) => name === operator.name);
  const matchOf = (_, index) => matched_by[index] && `by ${matched_by[index].replace("_", " ")}`;
  const modules = moduleParts(operator).toSorted((a, b) => b.share - a.share);
  const moduleColumns = [
    ["Module", (it) => label(it.module || "[top level]"), "wide"],
    [perRunTitle(profile), (it) => costText({ ...it, time_basis: operator.time_basis }), "number"],
  ];
  const about = facts([
    ["The vendor's name", operator.label && operator.name],
    ["Kernel", operator.implementation],
    ["Time", operator.time_ns && timesAre(profile, operator)],
  ]);
  const kinds = [op_type, deviceName(device), precision, operator.class !== "compute" && operator.class, role];
  return {
    title: shownName(operator),
    chips: [...kinds, inserted && "inserted by the runtime", graph_level && "whole graph", ...chips],
    parts: [
      headline(profile, operator),
      h("div.leads", slowestCallButton(profile, operator), graphButton(profile, operator)),
      part("Findings", findingsAbout(profile, operator)),
      part("Why it is on the CPU", fallback && h("p", prose(fallback.reason ?? words(fallback.cause)))),
      part("Source nodes", nameList(operator.source_nodes, matchOf)),
      part("In the model's code", sourceCode(operator), modules.length > 1 && simpleTable(moduleColumns, modules, 6)),
      shapes(operator),
      distribution(operator),
      part("Work", work(operator)),
      part("Vendor metrics", metricFacts(profile, operator.metrics)),
      part("About", about),
    ],
  };
}

function describeGroup(profile, group, chips) {
  // An operator that is called with several shapes, or from several modules, is only partly in the group.
  const isPartial = group.members.reduce((calls, operator) => calls + operator.calls, 0) > group.calls;
  const columns = [
    ["Operator", (operator) => operatorButton(profile, operator), "wide"],
    [isPartial ? "With its calls elsewhere" : perRunTitle(profile), (operator) => costText(operator), "number"],
  ];
  const rate = group.gflops != null && `${decimal(group.gflops)} GFLOP/s`;
  return {
    title: group.name,
    chips,
    parts: [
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
      part("Operators", simpleTable(columns, group.members)),
    ],
  };
}
