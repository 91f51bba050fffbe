// Axes, scales and canvases.

import { h, onWidth, plain, svg } from "./dom.js";
import { shorten } from "./format.js";
import { hideTip, showTip } from "./widgets.js";

/** Round values from `low` to `high`, about `wanted` of them. */
export function ticks(low, high, wanted, smallest = 0) {
  const rough = Math.max((high - low) / Math.max(wanted, 1), smallest) || 1;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power * 1.3 >= rough);
  const first = Math.ceil(low / step);
  const length = Math.max(0, Math.floor(high / step) - first + 1);
  return { step, values: Array.from({ length }, (_, index) => (first + index) * step) };
}

export function linearAxis(low, high, wanted, formatFor, smallestStep = 1) {
  const { step, values } = ticks(low, high, wanted, smallestStep);
  return { at: (value) => (value - low) / (high - low || 1), values, format: formatFor(step, high) };
}

export function logAxis(low, high) {
  const [from, to] = [Math.log10(low) - 0.15, Math.log10(high) + 0.15];
  const values = [];
  for (let power = Math.floor(from); power <= to; power++) {
    for (const factor of to - from > 3 ? [1] : [1, 2, 5]) values.push(Number(`${factor}e${power}`));
  }
  const at = (value) => (Math.log10(value) - from) / (to - from);
  return { at, values: values.filter((value) => at(value) >= 0 && at(value) <= 1), format: String };
}

/** A chart with a grid, as wide as its place. `marks(x, y)` draws with the two functions from values to pixels. */
export function plot({ description, height = 210, across, up, acrossTitle, upTitle, marks }) {
  const holder = h("div.plot", { tabindex: -1, style: { height: `${height}px` } });
  return onWidth(holder, (full) => {
    const [left, right, top, bottom] = [60, full - 24, 24, height - 40];
    const x = (value) => left + across.at(value) * (right - left);
    const y = (value) => bottom - up.at(value) * (bottom - top);
    const picture = svg(
      "svg",
      { width: full, height, role: "group", "aria-label": description },
      up.values.map((value) => [
        svg("line.grid", { x1: left, x2: right, y1: y(value), y2: y(value) }),
        svg("text.end", { x: left - 8, y: y(value) + 4 }, up.format(value)),
      ]),
      across.values.map((value) => [
        svg("line.axis", { x1: x(value), x2: x(value), y1: bottom, y2: bottom + 4 }),
        svg("text.middle", { x: x(value), y: bottom + 17 }, across.format(value)),
      ]),
      svg("line.axis", { x1: left, x2: right, y1: bottom, y2: bottom }),
      svg("text.title.middle", { x: (left + right) / 2, y: height - 4 }, acrossTitle),
      svg("text.title", { x: 0, y: 11 }, upTitle),
      marks(x, y, { left, right, top, bottom }),
    );
    holder.replaceChildren(picture);
  });
}

/** Shapes in a chart that show `tip`, a title and lines, and that a click or Enter opens. */
export function clickableMark(tip, open, ...shapes) {
  function activate(event) {
    // The detail changes the page's width, which replaces the marks, so the chart is what takes the focus back.
    event.target.closest(".plot").focus({ preventScroll: true });
    open();
  }
  const attributes = {
    tabindex: 0,
    role: "button",
    "aria-label": tip.join(", "),
    onclick: activate,
    onkeydown: (event) => event.key === "Enter" && activate(event),
    onpointermove: (event) => showTip(event, ...tip),
    onpointerleave: hideTip,
  };
  return svg("g.target", attributes, shapes);
}

const painters = new WeakMap();

export function repaintCanvases() {
  for (const canvas of document.querySelectorAll("canvas")) painters.get(canvas)?.();
}

/**
 * A canvas that calls `paint(pen)` when its size or the theme changes, and on `repaint()`.
 * The pen is the 2D context, the width, and the page's colours and fills.
 */
export function surface(height, attributes, paint) {
  const canvas = h("canvas", { tabindex: 0, role: "application", style: { height: `${height}px` }, ...attributes });
  const context = canvas.getContext("2d");
  function repaint() {
    const [full, scale] = [canvas.clientWidth, devicePixelRatio];
    if (!full) return;
    [canvas.width, canvas.height] = [Math.round(full * scale), Math.round(height * scale)];
    context.scale(scale, scale);
    const style = getComputedStyle(canvas);
    Object.assign(context, { font: `11px ${style.fontFamily}`, textBaseline: "middle" });
    paint({ context, full, ...palette(context, style) });
  }
  painters.set(canvas, repaint);
  return { canvas: onWidth(canvas, repaint), repaint };
}

function palette(context, style) {
  const remember =
    (make, made = new Map()) =>
    (name) =>
      made.get(name) ?? made.set(name, make(name)).get(name);
  const colour = remember((name) => style.getPropertyValue(`--${name}`));
  // The same stripes as in fills.css, so that no fill is told by its hue alone.
  const slopes = { fallback: 1, idle: 1, communication: -1, transfer: 0 };
  const fillOf = remember((tone) => {
    if (!(tone in slopes)) return colour(tone);
    const tile = new OffscreenCanvas(7, 7).getContext("2d");
    tile.fillStyle = colour(tone);
    tile.fillRect(0, 0, 7, 7);
    tile.fillStyle = colour(tone === "idle" ? "idle-stripe" : "stripe");
    for (let row = 0; row < 7; row++) tile.fillRect((13 - row * slopes[tone]) % 7, row, 1.5, 1);
    return context.createPattern(tile.canvas, "repeat");
  });
  return { colour, fillOf };
}

/** Writes as much of a text as fits in `room` pixels. */
export function fitText(context, text, x, y, room) {
  const full = plain(shorten(text, 200));
  const needed = context.measureText(full).width;
  const length = Math.floor((full.length * room) / needed) - 1;
  if (needed <= room) context.fillText(full, x, y);
  else if (length > 3) context.fillText(shorten(full, length), x, y, room);
}
