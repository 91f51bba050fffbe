// The tree of modules or scopes: each box is as wide as its cost, and lies under the one that holds it.

import { recall, remember } from "../address.js";
import { fill, h, label } from "../dom.js";
import { cost, percent, plural } from "../format.js";
import {
  costOf,
  groupBy,
  hasModules,
  moduleParts,
  operatorTone,
  operatorsById,
  runName,
  shownName,
  sum,
} from "../report.js";
import { choice, hideTip, section, showTip } from "../widgets.js";
import { showOperator } from "./detail.js";

const ROW_PIXELS = 27;
const MAX_LEVELS = 12;
/** Narrower boxes are merged, as a share of the full width. */
const THINNEST = 0.004;
/** A part may exceed its whole by this factor through the rounding of timestamps alone. */
const ROUNDING = 1.0005;
const UNACCOUNTED = "[unaccounted]";

const treeNode = (name, value, measure, more) => ({ name, value, measure, tone: "frame", children: [], ...more });

/** A list that was cut off holds only a part of the cost, and shares are of all of it. */
function withUnlisted(root, { unlisted_share: share }) {
  if (!(share > 0 && share < 1)) return root;
  const rest = treeNode("[not listed]", (root.value * share) / (1 - share), root.measure, { tone: "idle" });
  return { ...root, rest, value: root.value + rest.value };
}

function moduleTree(profile, operators, isOneOfTwo) {
  const { measure } = operators[0];
  const unit = measure === "cycles" ? "cycles" : "time";
  const root = treeNode(isOneOfTwo ? `Model (${unit})` : "Model", 0, measure, { whole: `operator ${unit}` });
  const modules = new Map();
  for (const part of operators.flatMap(moduleParts).filter(costOf)) {
    const { operator, module } = part;
    const value = costOf(part).per_run;
    let [holder, path] = [root, ""];
    root.value += value;
    for (const name of module ? module.split("/") : operator.inserted ? ["[inserted]"] : []) {
      path += `/${name}`;
      if (!modules.has(path)) holder.children.push(modules.set(path, treeNode(name, 0, measure)).get(path));
      holder = modules.get(path);
      holder.value += value;
    }
    const name = shownName(operator).split("/").at(-1) || shownName(operator);
    holder.children.push(treeNode(name, value, measure, { operator, tone: operatorTone(profile, operator) }));
  }
  if (profile.unlisted_share > 0) return withUnlisted(root, profile);
  const rest = (profile.budget?.total_ns ?? 0) / (profile.runs.measured || 1) - root.value;
  if (rest > 0 && measure === "time_ns" && !isOneOfTwo) {
    root.whole = runName(profile);
    root.rest = treeNode(UNACCOUNTED, rest, measure, { tone: "idle" });
    root.value += rest;
  }
  return root;
}

function moduleTrees(profile) {
  const timed = profile.operators.filter(costOf).toSorted((a, b) => a.order - b.order);
  if (!hasModules(profile)) return [];
  const byMeasure = groupBy(timed, (operator) => operator.measure);
  return [...byMeasure.values()].map((alike) => moduleTree(profile, alike, byMeasure.size > 1));
}

/** Children in another unit than their parent's can't be drawn to its scale, so they form a tree of their own. */
function scopeTrees(profile, isLoad) {
  const byId = operatorsById(profile);
  const runs = (!isLoad && profile.runs.measured) || 1;
  const [tops, path] = [[], []];
  for (const scope of profile.scopes.filter(({ is_load }) => is_load === isLoad)) {
    const operator = byId.get(scope.operator);
    const node = treeNode(operator?.label ?? scope.name, scope.total / runs, scope.measure, {
      operator,
      overlap: scope.overlap / runs,
    });
    if (operator) node.tone = operatorTone(profile, operator);
    if (scope.unaccounted > 0)
      node.rest = treeNode(UNACCOUNTED, scope.unaccounted / runs, scope.measure, { tone: "idle" });
    const parent = path[scope.depth - 1];
    (parent?.measure === scope.measure ? parent.children : tops).push(node);
    path[scope.depth] = node;
  }
  const joined = (alike) =>
    treeNode(
      "Sum of the top level",
      sum(alike, (node) => node.value),
      alike[0].measure,
      { children: alike, whole: "the sum" },
    );
  const trees = [...groupBy(tops, (node) => node.measure).values()].map((alike) =>
    alike[1] ? withUnlisted(joined(alike), isLoad ? {} : profile) : alike[0],
  );
  return trees.filter((tree) => tree.value > 0 && tree.children.length > 0);
}

function smallParts(hidden) {
  const value = sum(hidden, (child) => child.value);
  return treeNode(`${hidden.length} small parts`, value, hidden[0].measure, { tone: "muted", hidden });
}

const opened = (merged) => ({ ...merged, hidden: null, isMerged: true, children: merged.hidden });

/** Calls `place(trail, left, width)` for a node and all under it that are wide enough to see. */
function layOut(trail, left, extent, place) {
  const node = trail.at(-1);
  if (!place(trail, left, extent)) return;
  const rest = node.rest ? [node.rest] : [];
  const scale =
    extent /
    Math.max(
      node.value,
      sum([...node.children, ...rest], (child) => child.value),
    );
  const isThin = (child) => child.value * scale < THINNEST;
  const thin = node.children.filter(isThin);
  if (thin.length === node.children.length && extent < 5 * THINNEST) return;
  // Zooming in on a box that holds all the others would show the same again, so that one is split.
  const size = thin.length === node.children.length && extent === 1 ? Math.ceil(thin.length / 20) : thin.length;
  const merged = [...groupBy(thin.entries(), ([index]) => Math.floor(index / size)).values()].map((entries) => {
    const hidden = entries.map(([, child]) => child);
    return hidden[1] ? smallParts(hidden) : hidden[0];
  });
  for (const child of [...node.children.filter((it) => !isThin(it)), ...merged, ...rest]) {
    // What lies directly under the top box is drawn however thin, so that all of it can be reached.
    if (child.value * scale > (extent === 1 ? 0 : THINNEST / 4))
      layOut([...trail, child], left, child.value * scale, place);
    left += child.value * scale;
  }
}

/** A step of a trail in the address: a child's place, or those of the first, last and largest of some small parts. */
function stepTo(node, parent) {
  const largest = node.isMerged && node.children.reduce((a, b) => (b.value > a.value ? b : a));
  const telling = node.isMerged ? [node.children[0], node.children.at(-1), largest] : [node];
  return telling.map((child) => parent.children.indexOf(child)).join("-");
}

function followSteps(root, steps) {
  const trail = [root];
  for (const step of steps) {
    const { children } = trail.at(-1);
    const [first, last, largest] = step.split("-").map(Number);
    const small = children.slice(first, last + 1).filter((child) => child.value <= children[largest]?.value);
    const node = small.length > 0 ? opened(smallParts(small)) : children[first];
    if (!node) break;
    trail.push(node);
  }
  return trail;
}

/** `name` tells the tree from the others in the address. */
function icicle(profile, root, name) {
  const [crumbs, boxes] = [h("div.crumbs"), h("div.icicle")];

  function box(trail, level, left, extent) {
    const node = trail.at(-1);
    // Calls that ran side by side add up to more than the time that they took, so they have no share of it.
    const isSum = trail.some((it, index) => it.value > (trail[index - 1] ?? it).value * ROUNDING);
    const share = isSum
      ? "summed over parallel calls"
      : node !== root && `${percent(node.value / root.value)} of ${root.whole ?? root.name}`;
    const figures = [cost(node.value, node.measure), share].filter(Boolean).join(" · ");
    const overlap = node.overlap > 0 && `its parts overlap by ${cost(node.overlap, node.measure)}`;
    const zoomOut = level === 0 && trail.length > 1;
    const activate = () => {
      if (zoomOut) return zoom(trail.slice(0, -1));
      if (node.hidden) return zoom([...trail.slice(0, -1), opened(node)]);
      if (node.operator) showOperator(profile, node.operator);
      else if (node.children.length) zoom(trail);
    };
    const attributes = {
      style: { left: `${left * 100}%`, width: `${extent * 100}%`, top: `${level * ROW_PIXELS}px` },
      "aria-label": `${node.name}, ${figures}`,
      // Deeper boxes are reached by zooming in, which keeps the tab stops few.
      tabindex: level <= 1 ? 0 : -1,
      onclick: activate,
      onpointermove: (event) => showTip(event, node.operator ? shownName(node.operator) : node.name, figures, overlap),
      onpointerleave: hideTip,
    };
    return h(`button.fill.${node.tone}`, attributes, extent > 0.025 && h("span", label(node.name), h("i", figures)));
  }

  function zoom(trail) {
    const steps = trail.slice(1).map((node, index) => stepTo(node, trail[index]));
    remember({ zoom: steps.length > 0 ? [name, ...steps].join(".") : null });
    draw(trail);
    boxes.firstChild.focus({ preventScroll: true });
  }

  function draw(trail) {
    const placed = [];
    let levels = 1;
    const top = trail.at(-1);
    layOut(trail, 0, 1, (path, left, extent) => {
      const level = path.length - trail.length;
      levels = Math.max(levels, level + 1);
      placed.push(box(path, level, left, extent));
      return level + 1 < MAX_LEVELS;
    });
    fill(boxes, placed).style.height = `${levels * ROW_PIXELS}px`;
    const crumb = (node, index) =>
      h("button.link", { onclick: () => zoom(trail.slice(0, index + 1)) }, label(node.name));
    fill(crumbs, trail.length > 1 && [trail.map(crumb), h("span.note", plural(top.children.length, "part"))]);
    hideTip();
  }

  const [zoomed, ...steps] = (recall("zoom") ?? "").split(".");
  draw(followSteps(root, zoomed === name ? steps : []));
  return h("div.tree", crumbs, boxes);
}

export function icicleView(profile) {
  const trees = {
    Modules: moduleTrees(profile),
    Scopes: scopeTrees(profile, false),
    Loading: scopeTrees(profile, true),
  };
  const kinds = Object.keys(trees).filter((kind) => trees[kind].length > 0);
  if (kinds.length === 0) return null;
  const holder = h("div");
  const show = (kind) =>
    fill(
      holder,
      trees[kind].map((root, index) => icicle(profile, root, `${kind}${index || ""}`)),
    );
  const picker = choice(
    "Tree",
    kinds.map((kind) => [kind, kind]),
    show,
    "tree",
  );
  const note = `${picker ? "Width" : `${kinds[0]}: width`} is cost; click a box to zoom in`;
  return section("hierarchy", "Hierarchy", note, picker && h("div.tools", picker), holder);
}
