// The memory in use along a run, operator by operator.

import { clickableMark, linearAxis, plot } from "../chart.js";
import { svg } from "../dom.js";
import { bytes, exact } from "../format.js";
import { operatorsById, shownName } from "../report.js";
import { facts, section } from "../widgets.js";
import { operatorButton, showOperator } from "./detail.js";

/** With more operators, a bar is the fullest of several. */
const MAX_MEMORY_BARS = 400;

function fullestOfEach(operators) {
  const size = Math.ceil(operators.length / MAX_MEMORY_BARS);
  return Array.from({ length: Math.ceil(operators.length / size) }, (_, index) => {
    const stretch = operators.slice(index * size, (index + 1) * size);
    const operator = stretch.reduce((best, row) => (row.memory_bytes > best.memory_bytes ? row : best));
    return { from: index * size, to: index * size + stretch.length, operator };
  });
}

function memoryChart(profile, operators) {
  const peak = profile.memory_peak;
  const bar = (x, y, { from, to, operator }) => {
    const top = y(operator.memory_bytes);
    const box = { x: x(from), y: top, width: Math.max(1, x(to) - x(from) - 1), height: y(0) - top };
    const tip = [shownName(operator), `${bytes(operator.memory_bytes)} in use`];
    const mark = clickableMark(tip, () => showOperator(profile, operator), svg("rect.bin", box));
    // Hundreds of stops would trap the keyboard. The table reaches every operator.
    if (operator.id !== peak.operator) mark.setAttribute("tabindex", -1);
    return mark;
  };
  return plot({
    description: `The memory in use at each operator, up to ${bytes(peak.bytes)}`,
    across: linearAxis(0, operators.length, 8, () => exact),
    up: linearAxis(0, peak.bytes * 1.08, 4, () => bytes),
    acrossTitle: "operators, in the order that they first ran",
    marks: (x, y, { left, right }) => [
      fullestOfEach(operators).map((stretch) => bar(x, y, stretch)),
      svg("line.guide", { x1: left, x2: right, y1: y(peak.bytes), y2: y(peak.bytes) }),
    ],
  });
}

export function memoryView(profile) {
  const peak = profile.memory_peak;
  if (!peak) return null;
  const operators = profile.operators.filter((row) => row.memory_bytes != null).sort((a, b) => a.order - b.order);
  const named = (id, key) => {
    const operator = operatorsById(profile).get(id);
    return operator && [`${bytes(operator[key])}, in `, operatorButton(profile, operator)];
  };
  const figures = facts([
    ["Peak", named(peak.operator, "memory_bytes")],
    ["Largest allocation", named(peak.largest_allocator, "allocated_bytes")],
  ]);
  const note = "What the runtime had in use. An operator with several calls stands once, at its highest";
  return section("memory", "Memory along a run", note, memoryChart(profile, operators), figures);
}
