// How far the results are from a reference's: the outputs, SQNR along the graph, and the nodes that add the noise.
// `holder` is a profile or a comparison.

import { clickableMark, linearAxis, plot } from "../chart.js";
import { h, label, svg } from "../dom.js";
import { IDENTICAL_DB, UNKNOWN, decibels, exact, fixed, percent, plural, time, title } from "../format.js";
import { defineDetail, openDetail } from "../panel.js";
import { facts, hideTip, part, prose, section, showTip, simpleTable } from "../widgets.js";
import { operatorButton } from "./detail.js";

/** Beyond this many tensors the dots would merge into the line. */
const MAX_DOTS = 400;

export const showTensor = (holder, name) => openDetail("tensor", holder.index, name);
const atFault = ({ accuracy, page }) => accuracy.culprits.filter((it) => page.blame.at_fault.includes(it.tensor));
const sqnrOf = ({ accuracy }, tensor) => accuracy.tensors.find(({ name }) => name === tensor)?.sqnr_db;
const cosineText = ({ cosine_similarity: value }) => fixed(value, 6);
const errorText = ({ max_absolute_error: value }) => value?.toPrecision(3) ?? UNKNOWN;
const culpritCost = ({ time_ns, cost_share }) =>
  [time_ns != null && time(time_ns), cost_share != null && `${percent(cost_share)} of operator cost`]
    .filter(Boolean)
    .join(", ");

/** A fall from identical inputs, or to NaN, has no size: the report's figure then only reflects its stand-in of 200 dB. */
function dropText(holder, { tensor, drop_db }) {
  const db = sqnrOf(holder, tensor);
  // A node can add noise of its own while it damps that of its inputs.
  if (drop_db < 0.05) return "by nothing";
  if (db <= -IDENTICAL_DB) return "to NaN or infinite";
  return Math.round(db + drop_db) >= IDENTICAL_DB ? `from identical to ${decibels(db)}` : `by ${fixed(drop_db, 1)} dB`;
}

/** Identical and non-finite tensors lie on the chart's top and bottom edges, so that they don't flatten the rest. */
function sqnrChart(holder, tensors) {
  const finite = tensors.map((tensor) => tensor.sqnr_db).filter((db) => Math.abs(db) < IDENTICAL_DB);
  const low = Math.floor(finite.reduce((a, b) => Math.min(a, b), 1) / 10 - 0.2) * 10;
  const high = Math.ceil(finite.reduce((a, b) => Math.max(a, b), 30) / 10 + 0.5) * 10;
  const places = new Map(tensors.map((tensor, index) => [tensor.name, index]));
  function marks(x, y, { left, right, top, bottom }) {
    const at = (index) => ({ cx: x(index + 1), cy: y(Math.max(low, Math.min(high, tensors[index].sqnr_db))) });
    const points = tensors.map((_, index) => at(index));
    function under(event) {
      const across = event.clientX - event.target.ownerSVGElement.getBoundingClientRect().left;
      return tensors[
        Math.max(0, Math.min(tensors.length - 1, Math.floor(((across - left) / (right - left)) * tensors.length)))
      ];
    }
    const culprit = ({ tensor, node, drop_db }, rank) => {
      if (!places.has(tensor)) return null;
      const centre = at(places.get(tensor));
      const mark = [
        svg("circle.culprit", { ...centre, r: 9 }),
        svg("text.rank.middle", { x: centre.cx, y: centre.cy }, rank + 1),
      ];
      return clickableMark(
        [node, `SQNR falls ${dropText(holder, { tensor, drop_db })}`],
        () => showTensor(holder, tensor),
        mark,
      );
    };
    const edge = (db, level, text) =>
      tensors.some((tensor) => tensor.sqnr_db === db) && svg("text.end", { x: right, y: level }, text);
    return [
      edge(IDENTICAL_DB, top - 6, "on the top edge: identical"),
      edge(-IDENTICAL_DB, bottom - 14, "on the bottom edge: NaN or infinite"),
      svg("polyline.series", { points: points.map(({ cx, cy }) => `${cx},${cy}`).join(" ") }),
      points.length <= MAX_DOTS && points.map((point) => svg("circle.dot", { ...point, r: 2 })),
      svg("rect.catcher", {
        ...{ x: left, y: top, width: right - left, height: bottom - top },
        onpointermove: (event) => showTip(event, under(event).name, decibels(under(event).sqnr_db)),
        onpointerleave: hideTip,
        onclick: (event) => showTensor(holder, under(event).name),
      }),
      atFault(holder).map(culprit).reverse(),
    ];
  }
  return plot({
    description: "The SQNR of each tensor in graph order, with any node at fault numbered as in the table below",
    height: 260,
    across: linearAxis(0.5, tensors.length + 0.5, 8, () => exact),
    up: linearAxis(low, high, 5, () => String),
    acrossTitle: "tensors, in graph order",
    upTitle: "SQNR, dB (higher is closer)",
    marks,
  });
}

function culpritTable(holder) {
  const [{ culprits }, faulty] = [holder.accuracy, atFault(holder)];
  const columns = [
    faulty.length > 0 && ["At fault", (it) => faulty.indexOf(it) + 1 || null, "number"],
    [
      "Adds the most noise",
      (it) => h("button.link", { onclick: () => showTensor(holder, it.tensor) }, label(it.node)),
      "wide",
    ],
    ["Type", (it) => label(it.op_type), "text"],
    culprits.some((it) => it.cause) && ["Cause", (it) => (it.cause ? title(it.cause) : UNKNOWN), "text"],
    ["Of its signal", (it) => percent(it.added_noise), "number"],
    ["SQNR", (it) => decibels(sqnrOf(holder, it.tensor)), "number"],
    culprits.some(culpritCost) && ["Costs", (it) => culpritCost(it) || UNKNOWN, "number"],
  ];
  return simpleTable(columns.filter(Boolean), culprits, 5);
}

function outputTable({ outputs }) {
  const columns = [
    ["Output", (it) => [label(it.name), it.part && h("span.note", `at its worst part, ${it.part}`)], "wide"],
    ["SQNR", (it) => prose(it.problem) ?? decibels(it.sqnr_db), "number"],
    outputs.some((it) => it.unpadded_sqnr_db != null) && [
      "Without padding",
      (it) => decibels(it.unpadded_sqnr_db),
      "number",
    ],
    ["Cosine", cosineText, "number"],
    ["Largest error", errorText, "number"],
    outputs.some((it) => it.equal_share != null) && ["Equal elements", (it) => percent(it.equal_share), "number"],
    outputs.some((it) => it.top1_agreement != null) && ["Same top class", (it) => percent(it.top1_agreement), "number"],
  ];
  return simpleTable(columns.filter(Boolean), outputs, 5);
}

function nextTokens({ count, agreement, kl_divergence, texts }) {
  const columns = [
    ["Prompt", (it) => it.prompt, "remarks"],
    ["The reference goes on", (it) => it.reference, "remarks"],
    ["This side's pick at each token", (it) => it.candidate, "remarks"],
  ];
  const figures = facts([
    ["Same next token", `${percent(agreement)} of ${exact(count)}`],
    ["KL divergence", kl_divergence != null && `${kl_divergence.toPrecision(3)} nats`],
  ]);
  return h("div", figures, texts.length > 0 && simpleTable(columns, texts, 4));
}

export function accuracyView(holder) {
  const { accuracy } = holder;
  if (!accuracy) return null;
  const tensors = accuracy.tensors.filter((tensor) => tensor.sqnr_db != null);
  const inputs = plural(accuracy.samples, accuracy.seeded ? "generated sample" : "sample");
  const skipped = accuracy.tensors.length - tensors.length;
  return section(
    "accuracy",
    "Accuracy",
    `Against ${accuracy.reference}, on ${inputs}${skipped ? `; ${plural(skipped, "tensor")} couldn't be compared` : ""}`,
    outputTable(accuracy),
    accuracy.next_tokens && nextTokens(accuracy.next_tokens),
    tensors.length > 0 && sqnrChart(holder, tensors),
    holder.page.blame.acquittal && h("p.acquittal", prose(holder.page.blame.acquittal)),
    culpritTable(holder),
  );
}

export function defineAccuracyDetails(holders) {
  defineDetail("tensor", (index, name) => {
    const { accuracy, operators } = holders[index] ?? {};
    const tensor = accuracy && [...accuracy.tensors, ...accuracy.outputs].find((it) => it.name === name);
    const culprit = accuracy?.culprits.find((it) => it.tensor === name);
    if (!tensor && !culprit) return null;
    const node = culprit?.node ?? tensor.node;
    const operator = operators.find((row) => row.source_nodes?.includes(node));
    const figures = facts([
      ["Name", name],
      ["SQNR", tensor && decibels(tensor.sqnr_db)],
      ["Falls from its worst input", culprit && dropText(holders[index], culprit)],
      ["Cosine", tensor && cosineText(tensor)],
      ["Largest error", tensor && errorText(tensor)],
      ["NaN or infinite", tensor?.non_finite > 0 && plural(tensor.non_finite, "element")],
    ]);
    const parts = [
      part("What was seen", culprit && h("p", prose(culprit.message))),
      part("What to do", culprit?.advice && h("p", prose(culprit.advice))),
      part("Its tensor", figures),
      part(
        "Its operator",
        operator && operatorButton(holders[index], operator),
        culprit && culpritCost(culprit) && h("p.note", culpritCost(culprit)),
      ),
    ];
    return { title: node ?? name, chips: [culprit?.op_type, culprit?.cause && title(culprit.cause)], parts };
  });
}
