// Each run's latency in order, and their histogram.

import { linearAxis, plot } from "../chart.js";
import { svg } from "../dom.js";
import { exact, percent, plural, tickFormat, time } from "../format.js";
import { most } from "../report.js";
import { pair, section } from "../widgets.js";

/** Longer series are drawn as the quickest and slowest of each stretch, which keeps every outlier. */
const MAX_POINTS = 1000;

function seriesPoints(samples) {
  const size = Math.ceil(samples.length / MAX_POINTS);
  if (size === 1) return samples.map((value, index) => [index + 1, value]);
  const points = [];
  for (let first = 0; first < samples.length; first += size) {
    const stretch = samples.slice(first, first + size);
    points.push([first + 1, Math.min(...stretch)], [first + 1, Math.max(...stretch)]);
  }
  return points;
}

function byRun({ samples, p50, max }) {
  const points = seriesPoints(samples);
  const dot = (x, y, [run, value]) =>
    svg("circle.dot", { cx: x(run), cy: y(value), r: 2.5 }, svg("title", `Run ${run}: ${time(value)}`));
  return plot({
    description: `The latency of ${plural(samples.length, "run")}, in order`,
    across: linearAxis(0.5, samples.length + 0.5, 6, () => exact),
    up: linearAxis(0, max * 1.08, 4, tickFormat),
    acrossTitle: "run",
    marks: (x, y, { left, right }) => [
      svg("line.guide", { x1: left, x2: right, y1: y(p50), y2: y(p50) }),
      svg("polyline.series", { points: points.map(([run, value]) => `${x(run)},${y(value)}`).join(" ") }),
      points.length <= 120 && points.map((point) => dot(x, y, point)),
    ],
  });
}

function histogram({ samples, min, max, p50 }) {
  const counts = Array(Math.min(40, Math.ceil(2 * Math.sqrt(samples.length)))).fill(0);
  const size = Math.max(1, (max - min) / counts.length);
  for (const value of samples) counts[Math.min(counts.length - 1, Math.floor((value - min) / size))]++;
  const edge = (index) => min + index * size;
  const bin = (x, y, runs, index) =>
    svg(
      "rect.bin",
      { x: x(edge(index)), y: y(runs), width: Math.max(1, x(edge(1)) - x(min) - 1), height: y(0) - y(runs) },
      svg("title", `${time(edge(index))} to ${time(edge(index + 1))}: ${plural(runs, "run")}`),
    );
  return plot({
    description: `A histogram of latency, from ${time(min)} to ${time(max)}`,
    across: linearAxis(min - size / 2, edge(counts.length + 0.5), 5, tickFormat),
    up: linearAxis(0, most(counts, (runs) => runs) * 1.08, 4, () => exact),
    acrossTitle: "latency",
    upTitle: "runs",
    marks: (x, y, { top, bottom }) => [
      counts.map((runs, index) => runs > 0 && bin(x, y, runs, index)),
      svg("line.guide", { x1: x(p50), x2: x(p50), y1: top - 4, y2: bottom }),
      svg("text.middle", { x: x(p50), y: top - 9 }, "median"),
    ],
  });
}

export function overheadText(live) {
  if (live?.profiling_overhead == null) return null;
  return live.overhead_within_noise ? "nothing beyond the noise" : percent(live.profiling_overhead);
}

export function latencyViews({ latency_ns: latency, live }) {
  if (!(latency?.samples.length > 1)) return null;
  const overhead = overheadText(live) ? `; profiling adds ${overheadText(live)}` : "";
  const figures = ["min", "p50", "p99", "max"].map((key) => `${key} ${time(latency[key])}`).join(" · ");
  return pair(
    section("latency", "Latency", live ? `Without profiling${overhead}` : "With profiling on", byRun(latency)),
    section("histogram", "Histogram", figures, histogram(latency)),
  );
}
