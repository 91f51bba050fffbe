// What `wmk fix` saved, the remedies that it tried, and the trade between bits and accuracy.

import { clickableMark, linearAxis, plot } from "../chart.js";
import { h, label, svg } from "../dom.js";
import { IDENTICAL_DB, UNKNOWN, decibels, exact, percent, plural, words } from "../format.js";
import { defineDetail, openDetail } from "../panel.js";
import { facts, nameList, part, prose, section, simpleTable } from "../widgets.js";

const STEPS_SHOWN = 16;

const inPart = ({ component }) => (component ? ` in ${component}` : "");
const stepTitle = (step) => words(step.code) + inPart(step);

function stepTable(steps) {
  const show = (step) => openDetail("step", steps.indexOf(step), "");
  const columns = [
    ["Remedy", (it) => h("button.link", { onclick: () => show(it) }, stepTitle(it)), "text"],
    [
      "",
      (it) => [h("span.chip", it.kept ? "kept" : "dropped"), it.changes_results && h("span.chip", "changes results")],
      "text",
    ],
    ["Nodes", (it) => (it.nodes.length ? exact(it.nodes.length) : UNKNOWN), "number"],
    ["Outputs", (it) => decibels(it.sqnr_db), "number"],
    [
      "Result",
      (it) => [prose(it.message), it.kept && it.changes_results && h("p.aside", prose(it.changes_results))],
      "remarks",
    ],
  ];
  return steps.length > 0 ? simpleTable(columns, steps, STEPS_SHOWN) : h("p", "No remedy was tried.");
}

function tradeChart(trials) {
  const drawn = trials.filter(({ sqnr_db }) => sqnr_db != null && Math.abs(sqnr_db) < IDENTICAL_DB);
  if (drawn.length < 2) return null;
  const levels = drawn.map((trial) => trial.sqnr_db);
  function marks(x, y) {
    const at = (trial) => ({ cx: x(trial.raised_macs_share * 100), cy: y(trial.sqnr_db) });
    const mark = (trial) =>
      clickableMark(
        [trial.title, `${decibels(trial.sqnr_db)}, with ${percent(trial.raised_macs_share)} at more bits`],
        () => {},
        trial.kept && svg("circle.ring", { ...at(trial), r: 10 }),
        svg("circle.dot", { ...at(trial), r: 4 }),
      );
    return drawn.map(mark);
  }
  return plot({
    description: "Each trial's SQNR against its share of work at more bits; the table below has the same figures",
    height: 260,
    across: linearAxis(-2, 100, 5, () => (value) => `${value}%`),
    up: linearAxis(Math.floor(Math.min(...levels)) - 1, Math.ceil(Math.max(...levels)) + 1, 5, () => String),
    acrossTitle: "multiply-accumulates at more bits",
    upTitle: "SQNR, dB (higher is closer)",
    marks,
  });
}

function tradeView(quantized, index) {
  const { trials, held_out, calibration_samples, search_samples } = quantized;
  const columns = [
    ["Trial", (it) => [label(it.title), it.kept && h("span.chip", "saved")], "wide"],
    ["Work at more bits", (it) => percent(it.raised_macs_share), "number"],
    ["SQNR", (it) => decibels(it.sqnr_db), "number"],
    trials.some((it) => it.agreement != null) && ["Same answer", (it) => percent(it.agreement), "number"],
  ];
  const judged = (output) => [
    output.name,
    decibels(output.sqnr_db) +
      (output.top1_agreement == null ? "" : `, ${percent(output.top1_agreement)} of answers kept`),
  ];
  return section(
    index ? `trade-${index}` : "trade",
    `Accuracy against bits${inPart(quantized)}`,
    `Calibrated on ${plural(calibration_samples, "sample")}, and each trial measured on ${exact(search_samples)}; the saved one is ringed`,
    tradeChart(trials),
    simpleTable(columns.filter(Boolean), trials, STEPS_SHOWN),
    held_out &&
      part(`On ${plural(held_out.samples, "held-out sample")}, on the CPU`, facts(held_out.outputs.map(judged))),
  );
}

export function fixViews({ fix }) {
  if (!fix) return null;
  defineDetail("step", (index) => {
    const step = fix.steps[index];
    if (!step) return null;
    const parts = [
      part("Result", h("p", prose(step.message))),
      part("It changes results on purpose", step.changes_results && h("p", prose(step.changes_results))),
      part("Nodes", nameList(step.nodes)),
    ];
    return { title: stepTitle(step), chips: [step.kept ? "kept" : "dropped"], parts };
  });
  const settings = ([place, options]) => [
    place,
    Object.entries(options)
      .map((pair) => pair.join("="))
      .join(", "),
  ];
  const options = Object.entries(fix.options).map(settings);
  return [
    section(
      "fix",
      "Remedies",
      null,
      stepTable(fix.steps),
      part(
        "What is left",
        fix.left.map((text) => h("p", prose(text))),
      ),
      part("Saved", nameList(fix.saved)),
      part("Options that your application must set", options.length > 0 && facts(options)),
    ),
    fix.quantized.map(tradeView),
  ];
}
