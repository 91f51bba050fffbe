// The operators in the order that they ran, with a lane for each device, so that a split graph shows at once.

import { fitText, surface } from "../chart.js";
import { h } from "../dom.js";
import { deviceName, plural } from "../format.js";
import { costOf, costText, costedAlike, deviceTone, groupBy, most, operatorTone, shownName } from "../report.js";
import { hideTip, section, showTip } from "../widgets.js";
import { showOperator } from "./detail.js";
import { unplannedFallbacks } from "./placement.js";

const [LANE_PIXELS, BAND_PIXELS] = [66, 16];
/** On one device, fewer than these make no picture. */
const FEWEST_OPERATORS = 5;

/** Stretches of consecutive operators on one device. */
function stretchesOf(ordered) {
  const stretches = [];
  ordered.forEach(({ device }, index) => {
    if (index > 0 && stretches.at(-1).device === device) stretches.at(-1).length++;
    else stretches.push({ device, first: index, length: 1 });
  });
  return stretches;
}

/**
 * The operators in order, with a stand-in for each node on the CPU that the capture has no operator for. Such a node
 * goes before the upload of its result, which is named after it. The rest are `unplaced`.
 */
function withUntimedFallbacks(profile) {
  const ordered = profile.operators.toSorted((a, b) => a.order - b.order);
  if (ordered.some((operator) => operator.device === "cpu")) return { ordered, unplaced: [] };
  const uploads = ordered.filter((operator) => operator.role === "input");
  const uploadOf = ({ name }) => uploads.find((upload) => upload.name.startsWith(name));
  const untimed = unplannedFallbacks(profile).map(({ name, op_type }) => ({
    name,
    op_type,
    device: "cpu",
    source_nodes: [],
  }));
  const known = [...new Set(untimed.map(uploadOf).filter(Boolean))];
  // Two partitions have one cut, so once one node shows where it is, the others belong there too.
  const onlyCut = profile.placement?.partitions === 2 && known.length === 1 ? known[0] : undefined;
  const before = groupBy(untimed, (node) => uploadOf(node) ?? onlyCut);
  return { ordered: ordered.flatMap((it) => [...(before.get(it) ?? []), it]), unplaced: before.get(undefined) ?? [] };
}

export function stripView(profile) {
  if (profile.operators.length === 0) return null;
  const { ordered, unplaced } = withUntimedFallbacks(profile);
  const byDevice = groupBy([...ordered, ...unplaced], (operator) => operator.device);
  // A table of totals may be sorted in any way, so its order says nothing.
  const hasOrder = ordered.some(
    (it) => costOf(it)?.p50 != null || it.time_basis === "averaged" || it.source_nodes.length > 0,
  );
  if (byDevice.size < 2 && (ordered.length < FEWEST_OPERATORS || !hasOrder)) return null;
  const lanes = [...byDevice.keys()].sort((a, b) => (a === "cpu") - (b === "cpu"));
  const stretches = stretchesOf(ordered);
  const measure = costedAlike(profile)[0]?.measure;
  const sizeOf = (operator) => (measure && operator.measure === measure ? costOf(operator).per_run : 0);
  const tallest = most(ordered, sizeOf) || 1;
  const open = (operator) => operator.id != null && showOperator(profile, operator);
  const bandTop = (device) => (lanes.indexOf(device) + 1) * LANE_PIXELS - BAND_PIXELS - 2;
  let current = null;

  function paint({ context, full, colour, fillOf }) {
    const step = full / ordered.length;
    context.fillStyle = colour("wash");
    for (const device of lanes) context.fillRect(0, bandTop(device), full, BAND_PIXELS);
    for (const { device, first, length } of stretches) {
      const extent = Math.max(length * step - 1, 3);
      const left = Math.min(first * step, full - extent);
      context.fillStyle = fillOf(deviceTone(profile, device));
      context.fillRect(left, bandTop(device), extent, BAND_PIXELS);
      context.fillStyle = colour("on-fill");
      const title = length === 1 ? ordered[first].op_type || ordered[first].name : plural(length, "operator");
      if (lanes.length > 1 && extent > (length === 1 ? 40 : 90))
        fitText(context, title, left + 6, bandTop(device) + 8.5, extent - 8);
    }
    context.fillStyle = colour("faint");
    const untold = `${plural(unplaced.length, "node")} ran here, and the capture doesn't say when or for how long`;
    if (unplaced.length > 0) fitText(context, untold, 6, bandTop("cpu") - 12, full - 12);
    let last = {};
    ordered.forEach((operator, index) => {
      const height = Math.max(1, (sizeOf(operator) / tallest) * (LANE_PIXELS - BAND_PIXELS - 10));
      // Of the many operators in one pixel, those behind a taller one can't be seen.
      const [pixel, { device }] = [Math.floor(index * step), operator];
      if (pixel === last.pixel && device === last.device && height <= last.height && index !== current) return;
      last = { pixel, device, height };
      context.fillStyle = colour(index === current ? "text" : operatorTone(profile, operator));
      context.fillRect(index * step, bandTop(operator.device) - 2 - height, Math.max(step - 1, 1), height);
    });
  }

  function point(index) {
    current = index == null ? null : Math.max(0, Math.min(ordered.length - 1, index));
    repaint();
    if (current == null) return hideTip();
    const [operator, frame] = [ordered[current], canvas.getBoundingClientRect()];
    const clientX = frame.left + ((current + 0.5) / ordered.length) * frame.width;
    const about = [operator.op_type, deviceName(operator.device), costOf(operator) ? costText(operator) : "not timed"];
    showTip(
      { clientX, clientY: frame.top + bandTop(operator.device) },
      shownName(operator),
      about.filter(Boolean).join(" · "),
    );
  }

  function onkeydown(event) {
    const here = stretches.findLastIndex(({ first }) => first <= (current ?? 0));
    const moves = {
      ArrowRight: (current ?? -1) + 1,
      ArrowLeft: (current ?? 1) - 1,
      ArrowDown: stretches[here + 1]?.first ?? current ?? 0,
      ArrowUp: stretches[here - 1]?.first ?? 0,
      Home: 0,
      End: ordered.length,
    };
    if (event.key === "Enter" && current != null) open(ordered[current]);
    else if (event.key in moves) point(moves[event.key]);
    else return;
    event.preventDefault();
  }

  const under = (event) => Math.floor((event.offsetX / canvas.clientWidth) * ordered.length);
  const handlers = {
    "aria-label": "Operators in execution order. Left and right step, up and down jump between devices, Enter opens.",
    onpointermove: (event) => point(under(event)),
    onpointerleave: () => point(null),
    onblur: () => point(null),
    onclick: (event) => open(ordered[Math.min(under(event), ordered.length - 1)]),
    onkeydown,
  };
  const { canvas, repaint } = surface(lanes.length * LANE_PIXELS, handlers, paint);
  const laneLabel = (device) =>
    h(
      "div",
      { style: { height: `${LANE_PIXELS}px` } },
      h("b", deviceName(device) ?? "Unnamed device"),
      h(
        "span.note",
        plural(byDevice.get(device).length, byDevice.get(device)[0].id == null ? "untimed node" : "operator"),
      ),
    );
  const changes = stretches.length > 1 ? `; ${plural(stretches.length - 1, "change")} of device` : "";
  const { partitions } = profile.placement ?? {};
  const split = partitions > 1 ? `; ${plural(partitions, "partition")}` : "";
  const note = `First to last; height is ${measure === "cycles" ? "cycles" : "time"}${split}${changes}`;
  return section("order", "Execution order", note, h("div.lanes.strip", h("div.labels", lanes.map(laneLabel)), canvas));
}
