// Arranges a timeline's events in tracks and rows, and finds the gaps. It knows nothing of the screen's width.

import { groupBy, operatorTone, operatorsById, sum } from "../report.js";

export const [RULER_PIXELS, EVENT_PIXELS, TRACK_PADDING] = [24, 20, 5];
const COUNTER_ROWS = 2;
/** Deeper events share the last row. */
const MAX_ROWS = 10;
const [MAX_TRACKS, MAX_COUNTERS] = [48, 25];

/** Gives each event the first row below all that it overlaps, and returns the number of rows. */
function stackRows(events, limit) {
  const ends = [];
  for (const event of events) {
    const free = ends.findIndex((end) => end <= event.start);
    event.row = free >= 0 ? free : Math.min(ends.length, limit - 1);
    ends[event.row] = Math.max(ends[event.row] ?? 0, event.end);
  }
  return ends.length;
}

/** The stretches between a track's operators in which none of them ran. `isIdle` knows if events were left out there. */
function gapsOf(events, isIdle) {
  const gaps = [];
  let last = null;
  for (const event of events.filter(({ operator }) => operator)) {
    if (last && event.start > last.end && isIdle(last, event))
      gaps.push({ start: last.end, end: event.start, row: event.row, after: last, next: event });
    if (!last || event.end > last.end) last = event;
  }
  return gaps;
}

/**
 * Numbers the pieces of a capture that the report kept, and returns the stretches between them. Ids number the spans
 * in order of start, so a jump in ids is where events were left out.
 */
function omissionsOf(events, spans) {
  const omissions = [];
  const byId = events.toSorted((a, b) => a.id - b.id);
  byId.forEach((event, index) => {
    const next = byId[index + 1];
    event.piece = omissions.length;
    if (event.id + 1 < (next?.id ?? spans)) omissions.push({ start: event.start, end: next?.start ?? Infinity });
  });
  return omissions;
}

function eventsOf(profile) {
  const { events, names } = profile.timeline;
  const byId = operatorsById(profile);
  const drawn = events.map((event) => {
    const operator = byId.get(event.operator);
    const tone = operator ? operatorTone(profile, operator) : "frame";
    return {
      ...event,
      name: operator?.label ?? names[event.name] ?? "",
      end: event.start + event.duration,
      operator,
      tone,
      links: [],
    };
  });
  const eventsById = new Map(drawn.map((event) => [event.id, event]));
  // A kernel may be drawn on its stream as well as on its queue, and only one of the two has the flow.
  const callOf = (event) => (event.operator ? `${event.operator.id} ${event.start} ${event.end}` : event);
  const copies = groupBy(drawn, callOf);
  const launched = new Set(profile.timeline.flows.map(([, dispatch]) => dispatch));
  for (const [launch, dispatch] of profile.timeline.flows.map((ids) => ids.map((id) => eventsById.get(id)))) {
    if (!launch || !dispatch) continue;
    launch.links.push({ relation: "Launches", event: dispatch });
    const isItsCopy = (event) => event === dispatch || !launched.has(event.id);
    for (const event of copies.get(callOf(dispatch)).filter(isItsCopy))
      event.links.push({ relation: "Launched by", event: launch });
  }
  return drawn.sort((a, b) => a.start - b.start || b.duration - a.duration || !!a.operator - !!b.operator);
}

function extentOf(stretches) {
  const widen = ([from, to], { start, end }) => [Math.min(from, start), Math.max(to, end)];
  const [from, to] = stretches.reduce(widen, [Infinity, 0]);
  return [from, Math.max(to, from + 1)];
}

/** What to show first: one run, or the largest piece of a long capture, or the operators without the loading. */
function openingView(all, [first, last]) {
  const pieces = [...groupBy(all, (event) => event.piece).values()];
  const events = pieces.reduce((largest, piece) => (piece.length > largest.length ? piece : largest), []);
  const runs = groupBy(
    events.filter((event) => event.run != null),
    (event) => event.run,
  );
  if (runs.size > 1) return { title: "One run", extent: extentOf([...runs.values()][runs.size > 2 ? 1 : 0]) };
  if (pieces.length > 1) return { title: "Window", extent: extentOf(events) };
  const work = events.filter((event) => event.operator);
  const [from, to] = extentOf(work);
  return work.length > 0 && to - from < (last - first) / 2 ? { title: "Operators", extent: [from, to] } : null;
}

function arrange(measure, all, isIdle) {
  const largest = (key, limit) =>
    all
      .filter((track) => track[key].length > 0)
      .sort((a, b) => b[key].length - a[key].length)
      .slice(0, limit);
  const busiest = new Set([...largest("events", MAX_TRACKS), ...largest("points", MAX_COUNTERS)]);
  const tracks = all.filter((track) => busiest.has(track));
  let height = 0;
  for (const track of tracks) {
    const rows = track.points.length ? COUNTER_ROWS : stackRows(track.events, MAX_ROWS);
    Object.assign(track, { top: height, height: rows * EVENT_PIXELS + 2 * TRACK_PADDING });
    track.gaps = track.timebase === "host" ? [] : gapsOf(track.events, isIdle);
    for (const item of [...track.events, ...track.gaps]) {
      Object.assign(item, { lane: track, top: height + TRACK_PADDING + item.row * EVENT_PIXELS });
    }
    height += track.height;
  }
  const events = tracks.flatMap((track) => track.events);
  const readings = tracks.flatMap((track) => track.points.map(([at]) => ({ start: at, end: at })));
  const extent = extentOf([...events, ...readings]);
  return {
    measure,
    tracks,
    height,
    extent,
    opening: openingView(events, extent),
    omitted: all.length - tracks.length,
  };
}

/** One layout for the tracks in nanoseconds and one for those in cycles, which share no axis. */
export function timelineLayouts(profile) {
  const events = eventsOf(profile);
  const spans = sum(profile.tracks, (track) => (track.kind === "counter" ? 0 : track.events));
  const omissions = omissionsOf(events, spans);
  const longGaps = profile.host?.gaps ?? [];
  const isIdle = (before, after) =>
    before.piece === after.piece ||
    longGaps.some((gap) => gap.before_event === before.id && gap.after_event === after.id);
  const byTrack = groupBy(events, (event) => event.track);
  const counters = new Map(profile.timeline.counters.map(({ track, points }) => [track, points]));
  const tracks = profile.tracks
    .map((track, index) => ({
      ...track,
      total: track.events,
      events: byTrack.get(index) ?? [],
      points: counters.get(index) ?? [],
    }))
    .filter((track) => track.total + track.events.length + track.points.length > 0);
  const byClock = groupBy(tracks, (track) => (track.timebase === "cycles" ? "cycles" : "time_ns"));
  const layouts = [...byClock].map(([measure, alike]) => arrange(measure, alike, isIdle));
  const drawn = layouts.filter((layout) => layout.tracks.length > 0);
  return drawn.map((layout) => ({ ...layout, omissions: drawn.length > 1 ? [] : omissions }));
}
