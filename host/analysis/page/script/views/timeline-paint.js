// Draws the visible part of a timeline.

import { fitText, ticks } from "../chart.js";
import { cost, tickFormat } from "../format.js";
import { groupBy, most } from "../report.js";
import { EVENT_PIXELS, RULER_PIXELS, TRACK_PADDING } from "./timeline-layout.js";

/** More linked events get one frame and one curve for each row, since theirs would merge into a blot. */
const MOST_CURVES = 8;
const BOX_PIXELS = EVENT_PIXELS - 2;

export function paintTimeline(pen, layout, { from, to, selected }) {
  const x = (moment) => ((moment - from) / (to - from)) * pen.full;
  /** The left edge and width of a stretch, cut to the canvas. */
  const box = ({ start, end }) => {
    const left = Math.max(x(start), -2);
    return [left, Math.min(x(end), pen.full + 2) - left];
  };
  const view = { ...pen, x, box, from, to, measure: layout.measure };
  const isVisible = ({ start, end }) => end >= from && start <= to;
  for (const value of rulerTicks(pen, { from, to }).values) {
    pen.context.fillStyle = pen.colour("line");
    pen.context.fillRect(Math.round(x(value)), 0, 1, layout.height);
  }
  for (const track of layout.tracks) if (track.points.length) paintCounter(view, track);
  paintOmissions(view, layout.omissions.filter(isVisible), layout.height);
  for (const track of layout.tracks) {
    pen.context.fillStyle = pen.colour("line");
    pen.context.fillRect(0, track.top, pen.full, 1);
    paintGaps(view, track.gaps.filter(isVisible));
    paintEvents(view, track.events.filter(isVisible));
  }
  if (selected) paintSelection(view, selected);
}

const rulerTicks = ({ full }, { from, to }) => ticks(Math.max(from, 0), to, full / 130, 1);

export function paintRuler(pen, measure, { from, to }) {
  const { context, colour, full } = pen;
  const { step, values } = rulerTicks(pen, { from, to });
  const format = tickFormat(step, to, measure);
  for (const value of values) {
    const left = ((value - from) / (to - from)) * full;
    context.fillStyle = colour("line");
    context.fillRect(Math.round(left), 4, 1, RULER_PIXELS);
    context.fillStyle = colour("faint");
    if (left + 5 + context.measureText(format(value)).width < full)
      context.fillText(format(value), left + 5, RULER_PIXELS / 2);
  }
}

/** Shades where the report left events out, so that an empty track doesn't pass for an idle one. */
function paintOmissions({ context, colour, box }, omissions, height) {
  for (const omission of omissions) {
    const [left, extent] = box(omission);
    context.fillStyle = colour("muted");
    context.fillRect(left, 0, extent, height);
    context.fillStyle = colour("faint");
    if (extent > 110) context.fillText("events left out", left + extent / 2 - 38, TRACK_PADDING + 9.5);
  }
}

function paintGaps({ context, colour, fillOf, box, measure }, gaps) {
  for (const gap of gaps) {
    const [left, extent] = box(gap);
    if (extent < 1.5) continue;
    context.fillStyle = fillOf("idle");
    context.fillRect(left, gap.top + 2, extent, BOX_PIXELS - 4);
    context.fillStyle = colour("text");
    if (extent > 84) context.fillText(`idle ${cost(gap.end - gap.start, measure)}`, left + 6, gap.top + 9.5);
  }
}

function paintEvents({ context, colour, fillOf, box }, events) {
  const paintedTo = [];
  for (const event of events) {
    const [left, extent] = box(event);
    // Thousands of events can fall in one pixel.
    if (left + extent < paintedTo[event.row]) continue;
    paintedTo[event.row] = left + Math.max(extent, 1);
    context.fillStyle = event.operator || extent > 3 ? fillOf(event.tone) : colour("waiting");
    context.fillRect(left, event.top, Math.max(extent > 3 ? extent - 1 : extent, 1), BOX_PIXELS);
    if (extent < 36) continue;
    context.fillStyle = colour(event.operator ? "on-fill" : "text");
    fitText(context, event.name, Math.max(left, 0) + 4, event.top + 9.5, extent - 10);
  }
}

function paintCounter({ context, colour, full, x }, { points, top, height }) {
  const [peak, floor] = [most(points, ([, value]) => value), -most(points, ([, value]) => -value)];
  const y = (value) => top + height - 1 - ((value - floor) / (peak - floor || 1)) * (height - TRACK_PADDING - 1);
  const within = (moment) => Math.max(-1, Math.min(full + 1, x(moment)));
  context.beginPath();
  context.moveTo(within(points[0][0]), y(0));
  points.forEach(([moment, value], index) => {
    context.lineTo(within(moment), y(value));
    context.lineTo(index + 1 < points.length ? within(points[index + 1][0]) : full, y(value));
  });
  context.lineTo(full, y(0));
  context.fillStyle = colour("frame");
  context.fill();
}

function paintSelection({ context, colour, box, x }, selected) {
  Object.assign(context, { strokeStyle: colour("text"), fillStyle: colour("text"), lineWidth: 1.5 });
  const each = selected.links.map((link) => link.event).filter((event) => event.lane);
  const rows = [...groupBy(each, (event) => event.top).values()];
  const linked = each.length > MOST_CURVES ? rows.map((row) => ({ ...row[0], end: most(row, (it) => it.end) })) : each;
  for (const event of [selected, ...linked]) {
    const [left, extent] = box(event);
    if (extent >= 0) context.strokeRect(left - 0.5, event.top - 0.5, Math.max(extent, 2), BOX_PIXELS + 1);
  }
  const anchor = (event) => [x(event.start), event.top + BOX_PIXELS / 2];
  for (const event of linked) {
    const [[x1, y1], [x2, y2]] = [anchor(selected), anchor(event)];
    context.beginPath();
    context.moveTo(x1, y1);
    context.bezierCurveTo((x1 + x2) / 2, y1, (x1 + x2) / 2, y2, x2, y2);
    context.stroke();
    context.fillRect(x2 - 2.5, y2 - 2.5, 5, 5);
  }
}
