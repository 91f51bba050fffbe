// The tree of modules or scopes: each box is as wide as its cost, and lies under the one that holds it.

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
    alike[1] ? joined(alike) : alike[0],
  );
  return trees.filter((tree) => tree.value > 0 && tree.children.length > 0);
}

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
    const value = sum(hidden, (child) => child.value);
    return hidden[1]
      ? treeNode(`${hidden.length} small parts`, value, node.measure, { tone: "muted", hidden })
      : hidden[0];
  });
  for (const child of [...node.children.filter((it) => !isThin(it)), ...merged, ...rest]) {
    // What lies directly under the top box is drawn however thin, so that all of it can be reached.
    if (child.value * scale > (extent === 1 ? 0 : THINNEST / 4))
      layOut([...trail, child], left, child.value * scale, place);
    left += child.value * scale;
  }
}

function icicle(profile, root) {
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
      if (zoomOut) return zoom(trail.slice(0, -1), true);
      if (node.hidden) return zoom([...trail.slice(0, -1), { ...node, hidden: null, children: node.hidden }], true);
      if (node.operator) showOperator(profile, node.operator);
      else if (node.children.length) zoom(trail, true);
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

  function zoom(trail, takesFocus) {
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
      h("button.link", { onclick: () => zoom(trail.slice(0, index + 1), true) }, label(node.name));
    fill(crumbs, trail.length > 1 && [trail.map(crumb), h("span.note", plural(top.children.length, "part"))]);
    if (takesFocus) placed[0].focus({ preventScroll: true });
    hideTip();
  }

  zoom([root]);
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
      trees[kind].map((root) => icicle(profile, root)),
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
