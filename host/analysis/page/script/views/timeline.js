// The timeline: zoom, pan, and the detail of one event.

import { navigate, recall, remember } from "../address.js";
import { surface } from "../chart.js";
import { fill, h, label } from "../dom.js";
import { cost, count, exact, moment, plural } from "../format.js";
import { most, sum } from "../report.js";
import { facts, hideTip, legend, section, showTip } from "../widgets.js";
import { showOperator } from "./detail.js";
import { EVENT_PIXELS, RULER_PIXELS, timelineLayouts } from "./timeline-layout.js";
import { paintRuler, paintTimeline } from "./timeline-paint.js";
import { toneLegend } from "./top.js";

const HINT = "Drag to pan · Ctrl + wheel or + − to zoom · arrow keys step through events";
/** How near, in pixels, a click must be to an event, and how far a press must move to be a drag. */
const SLOP = 3;
const LINKS_LISTED = 4;

const rangeKey = (measure) => (measure === "cycles" ? "cycles" : "range");

/** Goes to a stretch of a profile's timeline, and selects the event with this `id`. */
export function showInTimeline(profile, { start, duration, id }, measure) {
  const range = [Math.floor(start - duration / 4), Math.ceil(start + duration * 1.25)].join();
  navigate({ profile: profile.index || null, [rangeKey(measure)]: range, event: id, open: null, at: "timeline" });
}

function trackLabel({ name, height, points, total, unit }) {
  const kept = points.length < total && ` in ${exact(points.length)} of ${plural(total, "sample")}`;
  const peak = points.length > 0 && ["peak ", count(most(points, ([, value]) => value)), unit && ` ${unit}`, kept];
  return h("div", { style: { height: `${height}px` } }, label(name), peak && h("span.note.peak", peak));
}

/** The stretch in view, kept within the layout's extent. */
function viewport({ extent: [first, last] }, changed) {
  const margin = (last - first) * 0.005;
  const view = {
    show(from, to) {
      const length = Math.max(10, Math.min(to - from, last - first + 2 * margin));
      view.from = Math.max(first - margin, Math.min(from, last + margin - length));
      view.to = view.from + length;
      changed();
    },
    fit: (from, to, room = 0.02) => view.show(from - (to - from) * room, to + (to - from) * room),
    pan: (share) => view.show(view.at(share), view.at(1 + share)),
    at: (share) => view.from + (view.to - view.from) * share,
    zoom(factor, centre = view.at(0.5)) {
      view.show(centre - (centre - view.from) / factor, centre + (view.to - centre) / factor);
    },
  };
  return view;
}

function eventDetail(profile, event, measure, select) {
  const link = ({ relation, event: other }) => [
    relation,
    other.lane ? h("button.link.linked", { onclick: () => select(other) }, label(other.name)) : label(other.name),
  ];
  const launch = event.links.find(({ relation }) => relation === "Launched by")?.event;
  const [{ operator }, others] = [event, event.links.length - LINKS_LISTED];
  return [
    h("h3", label(event.name), operator && h("button", { onclick: () => showOperator(profile, operator) }, "Operator")),
    facts([
      ["Duration", cost(event.duration, measure)],
      ["Start", moment(event.start, measure)],
      ["Track", label(event.lane.name)],
      ["Run", event.run],
      ...event.links.slice(0, LINKS_LISTED).map(link),
      others > 0 && ["And", `${exact(others)} more in this timeline`],
      ["After its launch", launch && cost(event.start - launch.start, measure)],
      ["In full", h("code", `--event ${event.id}`)],
    ]),
  ];
}

/** The event that an arrow key leads to. */
function neighbour({ tracks }, view, key) {
  const { selected } = view;
  const all = tracks.flatMap((track) => track.events);
  if (!selected) return all.find((event) => event.start >= view.from) ?? all[0];
  if (key === "ArrowLeft" || key === "ArrowRight") {
    const row = all.filter((event) => event.top === selected.top);
    return row[row.indexOf(selected) + (key === "ArrowLeft" ? -1 : 1)];
  }
  const tops = [...new Set(all.map((event) => event.top))].sort((a, b) => a - b);
  const top = tops[tops.indexOf(selected.top) + (key === "ArrowUp" ? -1 : 1)];
  const row = all.filter((event) => event.top === top);
  return row.find((event) => event.end > selected.start) ?? row.at(-1);
}

function pointerHandlers(layout, view, select) {
  let drag = null;
  const share = (event) => event.offsetX / event.target.clientWidth;
  function under(event) {
    const [instant, slop] = [view.at(share(event)), ((view.to - view.from) / event.target.clientWidth) * SLOP];
    const track = layout.tracks.findLast(({ top }) => top <= event.offsetY);
    const holds = (room) => (item) =>
      event.offsetY >= item.top &&
      event.offsetY < item.top + EVENT_PIXELS &&
      instant >= item.start - room &&
      instant <= item.end + room;
    return track && (track.events.findLast(holds(0)) ?? track.events.find(holds(slop)) ?? track.gaps.find(holds(0)));
  }
  return {
    onpointerdown(event) {
      drag = { x: event.clientX, hasMoved: false };
      event.target.setPointerCapture(event.pointerId);
    },
    onpointermove(event) {
      if (drag && (drag.hasMoved || Math.abs(event.clientX - drag.x) > SLOP)) {
        view.pan((drag.x - event.clientX) / event.target.clientWidth);
        drag = { x: event.clientX, hasMoved: true };
        return hideTip();
      }
      const item = under(event);
      if (!item) return hideTip();
      const length = cost(item.end - item.start, layout.measure);
      showTip(event, item.after ? `Idle for ${length}` : item.name, item.after ? `after ${item.after.name}` : length);
    },
    onpointerup(event) {
      const item = under(event);
      if (drag && !drag.hasMoved) select(item?.next ?? item);
      drag = null;
    },
    onpointercancel: () => (drag = null),
    onpointerleave: hideTip,
    ondblclick: (event) => view.zoom(3, view.at(share(event))),
    // A plain wheel scrolls the page. A pinch arrives as a wheel with Ctrl.
    onwheel(event) {
      if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) view.pan(event.deltaX / event.target.clientWidth);
      else if (event.ctrlKey || event.metaKey) view.zoom(Math.exp(-event.deltaY * 0.004), view.at(share(event)));
      else return;
      event.preventDefault();
    },
  };
}

function timeline(profile, layout) {
  const { measure, extent, opening, tracks } = layout;
  const key = rangeKey(measure);
  const [range, detail] = [h("span.note.range"), h("div.event", { role: "status" })];
  const view = viewport(layout, () => {
    fill(range, `${cost(view.to - view.from, measure)} in view`);
    Object.assign(range.dataset, { from: view.from, to: view.to });
    repaint();
    ruler.repaint();
    if (!canvas.isConnected) return;
    remember({ [key]: `${Math.round(view.from)},${Math.round(view.to)}` }, { isGesture: true });
  });

  function select(event) {
    view.selected = event;
    if (detail.contains(document.activeElement)) canvas.focus({ preventScroll: true });
    fill(detail, event && eventDetail(profile, event, measure, select));
    const isOutside = event && (event.end < view.from || event.start > view.to);
    if (isOutside) view.pan((event.start - view.at(0.5)) / (view.to - view.from));
    else repaint();
    if (canvas.isConnected) remember({ event: event?.id }, { isGesture: true });
    if (event) requestAnimationFrame(() => scrollToLane(event));
  }

  function scrollToLane({ top }) {
    const room = lanes.clientHeight - RULER_PIXELS - EVENT_PIXELS;
    if (top < lanes.scrollTop || top > lanes.scrollTop + room) lanes.scrollTop = top - room / 2;
  }

  const zoom = (factor) => view.zoom(factor, view.selected ? (view.selected.start + view.selected.end) / 2 : undefined);
  function onkeydown(event) {
    const { key, shiftKey } = event;
    const { selected } = view;
    const actions = {
      "+": () => zoom(2),
      "=": () => zoom(2),
      "-": () => zoom(0.5),
      0: () => view.fit(...extent),
      f: () => selected && view.fit(selected.start, selected.end, 0.5),
      Enter: () => selected?.operator && showOperator(profile, selected.operator),
    };
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (shiftKey && (key === "ArrowLeft" || key === "ArrowRight")) view.pan(key === "ArrowLeft" ? -0.25 : 0.25);
    else if (key.startsWith("Arrow")) select(neighbour(layout, view, key) ?? selected);
    else if (Object.hasOwn(actions, key)) actions[key]();
    else return;
    event.preventDefault();
  }

  const handlers = {
    class: "tracks",
    "aria-label": `Timeline. ${HINT}`,
    onkeydown,
    ...pointerHandlers(layout, view, select),
  };
  const { canvas, repaint } = surface(layout.height, handlers, (pen) => paintTimeline(pen, layout, view));
  const inert = { class: "ruler", tabindex: null, role: null, "aria-hidden": "true" };
  const ruler = surface(RULER_PIXELS, inert, (pen) => paintRuler(pen, measure, view));
  const [from, to] = (recall(key) ?? "").split(",").map(Number);
  if (Number.isFinite(to - from) && to > from) view.show(from, to);
  else view.fit(...(opening?.extent ?? extent));
  select(tracks.flatMap((track) => track.events).find((event) => String(event.id) === recall("event")));

  const action = (name, text, onclick) => h("button", { "aria-label": name, onclick }, text);
  const buttons = h(
    "div.choice",
    action("Zoom in", "+", () => zoom(2)),
    action("Zoom out", "−", () => zoom(0.5)),
    opening && action(null, opening.title, () => view.fit(...opening.extent)),
    action(null, "All", () => view.fit(...extent)),
  );
  const lanes = h("div.lanes", h("div.corner"), ruler.canvas, h("div.labels", tracks.map(trackLabel)), canvas);
  const tones = tracks.flatMap((track) => [...new Set(track.events.map((event) => event.tone))]);
  const keys = [
    tones.includes("frame") && { tone: "frame", title: "Scope, task or host call" },
    tracks.some((track) => track.gaps.length) && { tone: "idle", title: "Idle" },
    layout.omissions.length > 0 && { tone: "muted", title: "Events left out" },
  ];
  const legends = h("div.keys", toneLegend(tones, true), legend(keys.filter(Boolean)));
  const omitted = layout.omitted > 0 && h("p.note.omitted", `${plural(layout.omitted, "more track")} not drawn.`);
  return h(
    "div.timeline",
    h("div.tools", range, buttons),
    lanes,
    omitted,
    h("footer", legends, h("span.note", HINT)),
    detail,
  );
}

export function timelineView(profile) {
  const layouts = profile.timeline ? timelineLayouts(profile) : [];
  const isLeftOut = !profile.timeline && profile.tracks.some((track) => track.events > 0);
  if (isLeftOut)
    return section(
      "timeline",
      "Timeline",
      "The report holds none of this profile's events; `--trace` exports them all",
    );
  if (layouts.length === 0) return null;
  const { events, counters, total_events } = profile.timeline;
  const shown = events.length + sum(counters, (counter) => counter.points.length);
  const part = `${exact(shown)} of the capture's ${exact(total_events)} events; \`--trace\` exports them all`;
  const note = total_events > shown ? part : plural(shown, "event");
  return section(
    "timeline",
    "Timeline",
    note,
    layouts.map((layout) => timeline(profile, layout)),
  );
}
