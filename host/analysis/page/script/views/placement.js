// How much of the model the accelerator takes, and the root causes that keep the rest off it.

import { h, label } from "../dom.js";
import { bytes, deviceName, exact, percent, plural, time, title } from "../format.js";
import { defineDetail, openDetail } from "../panel.js";
import { sum } from "../report.js";
import { facts, figure, nameList, part, prose, section } from "../widgets.js";
import { savingOf } from "./findings.js";

const NAMES_IN_A_CELL = 3;

/** The nodes on the CPU, less those that only convert the model's inputs and outputs. */
export const unplannedFallbacks = ({ placement }) => placement?.fallbacks.filter((it) => it.cause !== "boundary") ?? [];

const acceleratorNodes = ({ placement }) =>
  sum(placement?.devices ?? [], (used) => (used.device === "cpu" ? 0 : used.nodes));

const partitionsText = ({ placement }) => placement?.partitions > 0 && plural(placement.partitions, "partition");

/** The answer of `wmk check` for one target. */
export function fitCell(profile) {
  const { fit } = profile.compiled;
  const [device, taken] = [deviceName(profile.device.kind) ?? "NPU", acceleratorNodes(profile)];
  const [verdict, nodes] = {
    whole: [`✓ Whole on the ${device}`, taken > 0 && `all ${plural(taken, "node")}`],
    split: ["◐ Split", `${plural(unplannedFallbacks(profile).length, "node")} on the CPU`],
  }[fit] ?? ["✕ Refused", `no node on the ${device}`];
  const counts = [nodes, partitionsText(profile)].filter(Boolean).join(", ");
  const caveats = (profile.caveats ?? []).map((caveat) => h("span.caveat", prose(caveat.summary)));
  if (fit === "whole" && caveats.length > 0) {
    return figure("fit", "Fit", h("span.split", `◐ Whole on the ${device}, but`), [caveats, counts]);
  }
  return figure("fit", "Fit", h(`span.${fit}`, verdict), [caveats, counts]);
}

export function compilationFacts({ compile_ns, cached, binary_bytes, spill_bytes, precision, options }) {
  return facts([
    ["Compile", compile_ns != null && time(compile_ns) + (cached ? ", in an earlier check" : "")],
    ["Compiled size", binary_bytes != null && bytes(binary_bytes)],
    ["Spill buffer", spill_bytes != null && bytes(spill_bytes)],
    ["Floats run as", precision],
    ...Object.entries(options ?? {}),
  ]);
}

function firstFew(names = []) {
  const others = names.length - NAMES_IN_A_CELL;
  return [names.slice(0, NAMES_IN_A_CELL).map(label), others > 0 && h("span.note", `and ${exact(others)} more`)];
}

function causesTable(profile, causes) {
  const causeCell = (cause, index) => [
    h("button.link", { onclick: () => openDetail("cause", profile.index, index) }, h("b", title(cause.code))),
    h("p", prose(cause.message)),
    cause.advice && h("p.advice", prose(cause.advice)),
  ];
  const columns = [
    ["Cause", causeCell, "cause"],
    causes.some((it) => it.op_types?.length) && ["Types", (it) => firstFew(it.op_types), "text"],
    ["Nodes", (it) => exact(it.nodes), "number"],
    causes.some((it) => it.macs_share != null) && ["Of the model's MACs", (it) => percent(it.macs_share), "number"],
    causes.some((it) => it.modules?.length) && ["Modules", (it) => firstFew(it.modules), "text"],
  ].filter(Boolean);
  const head = columns.map(([heading, , kind]) => h(`th.${kind}`, heading));
  const line = (cause, index) =>
    h(
      "tr",
      columns.map(([, cell, kind]) => h(`td.${kind}`, cell(cause, index))),
    );
  return h("div.scroll", h("table.causes", h("thead", h("tr", head)), h("tbody", causes.map(line))));
}

export function placementView(profile) {
  const { causes = [], cut } = profile.placement ?? {};
  const refusal = profile.compiled?.refusal;
  if (causes.length === 0 && !refusal) return null;
  const [taken, left] = [acceleratorNodes(profile), unplannedFallbacks(profile).length];
  const counts = [taken > 0 && `${plural(taken, "node")} on the accelerator`, partitionsText(profile)];
  return section(
    "placement",
    "Why nodes are off the accelerator",
    [
      [...counts, left > 0 && `${plural(left, "node")} on the CPU`].filter(Boolean).join(", "),
      " ",
      savingOf({ recoverable_ns: profile.page.placement_gain_ns }),
    ],
    causes.length > 0 && causesTable(profile, causes),
    part("The compiler's words", refusal && h("p.lines.refusal", refusal)),
    cut && part("Where to cut", h("p", profile.page.cut_advice.join(" ")), nameList(cut.tensors)),
  );
}

export function defineCauseDetails(profiles) {
  defineDetail("cause", (index, place) => {
    const cause = profiles[index]?.placement?.causes?.[Number(place)];
    if (!cause) return null;
    const fallbacks = new Map(profiles[index].placement.fallbacks.map((fallback) => [fallback.name, fallback]));
    const typeOf = (name) => fallbacks.get(name)?.op_type;
    const parts = [
      part("What was seen", h("p", prose(cause.message))),
      part("What to do", cause.advice && h("p", prose(cause.advice))),
      part("Where it starts", nameList(cause.roots, typeOf)),
      part("Nodes that it keeps off", nameList(cause.members, typeOf)),
      part("Modules", nameList(cause.modules)),
    ];
    return { title: title(cause.code), chips: [profiles[index].label, plural(cause.nodes, "node")], parts };
  });
}
