// The detail of a node of the graph, and the way from an operator's detail to its node.

import { navigate } from "../address.js";
import { h } from "../dom.js";
import { decibels, deviceName, title, words } from "../format.js";
import { defineDetail, openDetail } from "../panel.js";
import { operatorsById } from "../report.js";
import { facts, part, prose } from "../widgets.js";
import { showTensor } from "./accuracy.js";
import { describeOperator } from "./detail.js";

export function graphButton(profile, { id }) {
  const node = profile.page.graph?.parts.findIndex((it) => it.operators?.includes(id)) ?? -1;
  const state = { profile: profile.index || null, node, unfold: null, centre: null, open: null, at: "graph" };
  return node >= 0 && h("button.in-graph", { onclick: () => navigate(state) }, "In the graph");
}

const sentence = (text) => text && h("p", prose(text));

function whyOnCpu(profile, leaf, marks) {
  const { fallbacks = [], causes = [] } = profile.placement ?? {};
  const fallback = fallbacks[leaf.fallback];
  const own = marks.find((mark) => mark.kind === "cause")?.index;
  const index = own ?? causes.findIndex((cause) => cause.members.includes(fallback?.name));
  const cause = causes[index];
  if (!cause) return null;
  const link = h("button.link", { onclick: () => openDetail("cause", profile.index, index) }, title(cause.code));
  const advice = cause.advice && h("p.advice", prose(cause.advice));
  return part(own == null ? "It follows from" : "A root cause", link, sentence(cause.message), own != null && advice);
}

function changeByFix({ steps }, mark) {
  const step = steps[mark.index];
  return part(
    `Changed by wmk fix: ${mark.title.replaceAll("_", " ")}`,
    sentence(step?.message ?? "It kept more bits."),
  );
}

function accuracyOf(profile, name) {
  const tensors = profile.accuracy?.tensors.filter((tensor) => tensor.node === name) ?? [];
  const link = (tensor) =>
    h("button.link", { onclick: () => showTensor(profile, tensor.name) }, decibels(tensor.sqnr_db));
  return part("SQNR", facts(tensors.map((tensor) => [tensor.name, link(tensor)])));
}

/** A node has its operator's detail, after what only the graph knows. */
function describeNode(report, profile, leaf) {
  const { sha256 } = profile.model ?? report.model;
  const node = report.graphs.find((graph) => graph.model_sha256 === sha256).nodes[leaf.node];
  const marks = (leaf.marks ?? []).map((index) => profile.page.graph.marks[index]);
  const own = [
    whyOnCpu(profile, leaf, marks),
    marks.filter((mark) => mark.kind === "change").map((mark) => changeByFix(report.fix, mark)),
    accuracyOf(profile, node.name),
  ];
  const operator = operatorsById(profile).get(leaf.operators?.[0] ?? leaf.fused_into);
  if (operator) {
    const detail = describeOperator(profile, operator, [!leaf.operators && `holds ${node.name}`]);
    return { ...detail, parts: [detail.parts[0], own, detail.parts.slice(1)] };
  }
  const fallback = profile.placement?.fallbacks[leaf.fallback];
  const reason = part("Why it is on the CPU", fallback && sentence(fallback.reason ?? words(fallback.cause)));
  return { title: node.name, chips: [node.op_type, deviceName(leaf.device), leaf.precision], parts: [own, reason] };
}

export function defineNodeDetails(report) {
  defineDetail("node", (index, id) => {
    const leaf = report.profiles[index]?.page.graph?.parts[Number(id)];
    return leaf?.node != null && describeNode(report, report.profiles[index], leaf);
  });
}
