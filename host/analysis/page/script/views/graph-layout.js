// Makes room for the boxes that are open. Rust has placed the contents of each as if all of them were closed.

import { groupBy, most, sum } from "../report.js";

/** As in layout.rs. */
const BOX_WIDTH = 204;
const [LEAF_HEIGHT, CLOSED_HEIGHT, RANK_GAP] = [24, 44, 18];
/** A gap between ranks grows by this share of the furthest that an edge strays in it, up to twice its height. */
const SLOPE = 0.06;
const [FRAME_HEADER, FRAME_PADDING] = [20, 10];

/** Sets the `left` of a rank's boxes, ports and passing edges. The open boxes push the others to both sides. */
function spreadRank(items) {
  const extraOf = ({ width }) => Math.max(0, width - BOX_WIDTH);
  let pushed = -sum(items, extraOf) / 2;
  for (const item of items.toSorted((a, b) => a.middle - b.middle)) {
    item.left = item.middle + pushed + (extraOf(item) - item.width) / 2;
    pushed += extraOf(item);
  }
}

/** Straight through each rank, and curved only in the gaps between them, so that it crosses no box. */
function routePath({ upper, lower, xs }, ranks) {
  const steps = xs.slice(1).map((x, index) => {
    const [from, to] = [ranks[upper.rank + index].bottom, ranks[upper.rank + index + 1].top];
    const half = (from + to) / 2;
    return `V${from}C${xs[index]} ${half} ${x} ${half} ${x} ${to}`;
  });
  return `M${xs[0]} ${upper.top + upper.height}${steps.join("")}V${lower.top}`;
}

function arrangeRanks(places, routes, top) {
  const ranks = [];
  for (let rank = 0; rank <= most(places, (place) => place.rank); rank++) {
    const own = places.filter((place) => place.rank === rank);
    const height = most(own, (place) => place.height);
    ranks.push({ top, bottom: top + height });
    for (const place of own) place.top = top;
    const stray = most(routes, ({ upper, xs }) => Math.abs(xs[rank - upper.rank + 1] - xs[rank - upper.rank]) || 0);
    top += height + RANK_GAP + Math.round(Math.min(2 * RANK_GAP, stray * SLOPE));
  }
  return ranks;
}

/**
 * The size of a part, and where edges meet its top (`entry`) and bottom (`exit`). An open one also has its `boxes`, each
 * with its `left` and `top`, and its `edges`.
 */
export function measure(part, isOpen, layouts) {
  const closed = { part, width: BOX_WIDTH, entry: BOX_WIDTH / 2, exit: BOX_WIDTH / 2 };
  if (!part.children || !isOpen(part)) return { ...closed, height: part.children ? CLOSED_HEIGHT : LEAF_HEIGHT };
  const layout = layouts[part.layout];
  const port = { width: 0, height: 0, entry: 0, exit: 0 };
  const sizeOf = (index) => (part.children[index] ? measure(part.children[index], isOpen, layouts) : port);
  const all = layout.places.map((place, index) => place && { ...sizeOf(index), middle: place[0], rank: place[1] });
  const [boxes, [entry, exit]] = [all.slice(0, -2), all.slice(-2)];
  const routes = layout.routes.map(([source, target, middles]) => {
    // Modules can feed each other in a circle, so an edge may lead upwards.
    const isBack = all[source].rank > all[target].rank;
    const [upper, lower] = isBack ? [all[target], all[source]] : [all[source], all[target]];
    const pass = (middle, index) => ({ ...port, middle, rank: upper.rank + index + 1 });
    return { upper, lower, isBack, passes: (isBack ? middles.toReversed() : middles).map(pass) };
  });

  const places = [...all.filter(Boolean), ...routes.flatMap((route) => route.passes)];
  groupBy(places, (place) => place.rank).forEach(spreadRank);
  const shift = FRAME_PADDING - places.reduce((least, place) => Math.min(least, place.left), Infinity);
  for (const place of places) place.left += shift;
  const width = most(places, (place) => place.left + place.width) + FRAME_PADDING;
  for (const route of routes) {
    const { upper, passes, lower } = route;
    route.xs = [upper.left + upper.exit, ...passes.map((pass) => pass.left), lower.left + lower.entry];
  }

  const ranks = arrangeRanks(places, routes, FRAME_HEADER + (entry ? 0 : FRAME_PADDING));
  const height = ranks.at(-1).bottom + (exit ? 0 : FRAME_PADDING);
  if (entry) entry.top = 0;
  const edges = routes.map((route, index) => {
    const { upper, lower, isBack, xs } = route;
    const tip = isBack ? [xs[0], upper.top + upper.height] : lower.part && !lower.boxes && [xs.at(-1), lower.top];
    return { path: routePath(route, ranks), tip, isBack, isBorder: part.borders?.includes(index) };
  });
  return { part, width, height, entry: entry?.left ?? width / 2, exit: exit?.left ?? width / 2, boxes, edges };
}
