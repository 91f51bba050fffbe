// A sweep's latency and throughput along one varied key, with a line for each combination of the others.

import { clickableMark, linearAxis, plot } from "../chart.js";
import { h, svg } from "../dom.js";
import { count, decimal, plural, shorten, tickFormat, time } from "../format.js";
import { groupBy, most } from "../report.js";
import { pair, section } from "../widgets.js";

/** Each line has a mark as well as a colour of its own, in charts.css. */
const LINE_MARKS = ["●", "■", "▲", "◆", "▼", "★"];

const areNumbers = (values) => values.every((value) => Number.isFinite(Number(value)));

function sweepChart({ key, values, lines }, { valueOf, format, upAxis, rangeOf, winners }, showSetting) {
  const place = (setting) => values.indexOf(setting.values[key]);
  const highest = most(lines.flat(), (setting) => rangeOf?.(setting)?.high ?? valueOf(setting));
  function draw(x, y, line, index) {
    const left = (setting) => x(place(setting)) + (index - (lines.length - 1) / 2) * 10;
    const mark = (setting) => {
      const [at, range] = [{ x: left(setting), y: y(valueOf(setting)) }, rangeOf?.(setting)];
      return clickableMark(
        [setting.name, format(valueOf(setting))],
        () => showSetting(setting),
        range?.low != null && svg("line.whisker", { x1: at.x, x2: at.x, y1: y(range.low), y2: y(range.high) }),
        winners.includes(setting.index) && svg("circle.ring", { cx: at.x, cy: at.y, r: 10 }),
        svg("text.glyph.middle", at, LINE_MARKS[index]),
      );
    };
    const ordered = line.toSorted((a, b) => place(a) - place(b));
    const points = ordered.map((setting) => `${left(setting)},${y(valueOf(setting))}`).join(" ");
    // Only numbers have anything between them for a line to stand for.
    return svg(`g.line-${index}`, areNumbers(values) && svg("polyline.trend", { points }), ordered.map(mark));
  }
  return plot({
    description: `Each setting by ${key}; the table below has the same figures`,
    height: 260,
    across: {
      at: (index) => (index + 0.5) / values.length,
      values: values.map((_, index) => index),
      format: (index) => shorten(values[index], Math.max(6, Math.floor(64 / values.length))),
    },
    up: upAxis(highest * 1.1),
    acrossTitle: key,
    marks: (x, y) => lines.map((line, index) => draw(x, y, line, index)),
  });
}

export function sweepCharts({ settings, varied, best, best_throughput }, showSetting) {
  function valuesOf(key) {
    const typed = [...new Set(settings.map((setting) => setting.values[key]))];
    return areNumbers(typed) ? typed.toSorted((a, b) => a - b) : typed;
  }
  const [key] = varied.toSorted((a, b) => valuesOf(b).length - valuesOf(a).length);
  const lineName = (setting) => varied.flatMap((it) => (it === key ? [] : `${it}=${setting.values[it]}`)).join(" ");
  const timed = settings.filter((setting) => setting.latency_ns && !setting.device.emulated);
  const all = [...groupBy(timed, lineName).values()];
  if (all.length === 0) return null;
  const hasWinner = (line) => line.some(({ index }) => best.includes(index) || best_throughput.includes(index));
  const ranked = all.length > LINE_MARKS.length ? all.toSorted((a, b) => hasWinner(b) - hasWinner(a)) : all;
  const lines = ranked.slice(0, LINE_MARKS.length);
  const entry = (line, index) => h(`li.line-${index}`, h("span.glyph", LINE_MARKS[index]), lineName(line[0]));
  const omitted =
    all.length > lines.length && h("li", `${plural(all.length - lines.length, "more line")} in the table`);
  const card = (id, title, note, quantity) => {
    const drawn = lines.map((line) => line.filter((setting) => quantity.valueOf(setting) != null));
    const chart = sweepChart({ key, values: valuesOf(key), lines: drawn }, quantity, showSetting);
    const legend = all.length > 1 && h("ul.legend", lines.map(entry), omitted);
    return drawn.flat().length > 0 && section(id, title, note, chart, legend);
  };
  return pair(
    card(
      "latency",
      timed[0].device.simulated ? "Estimated latency" : "Latency",
      "Whiskers are 95% intervals; the best are ringed",
      {
        valueOf: (setting) => setting.latency_ns.p50,
        rangeOf: (setting) => setting.latency_ns,
        format: time,
        upAxis: (top) => linearAxis(0, top, 5, tickFormat),
        winners: best,
      },
    ),
    card("throughput", "Samples a second", null, {
      valueOf: (setting) => setting.samples_per_s,
      format: (rate) => `${decimal(rate)} samples/s`,
      upAxis: (top) => linearAxis(0, top, 5, () => (rate) => count(Number(rate.toPrecision(6))), 0),
      winners: best_throughput,
    }),
  );
}
