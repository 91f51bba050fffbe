// The elements of the graph: boxes, the frames of those that are open, and edges.

import { h, svg } from "../dom.js";
import { plural } from "../format.js";
import { nodesOf } from "./graph-colours.js";

const MARK_SIGNS = { cause: "!", culprit: "▼", change: "✎", border: "⇄" };

export const partName = ({ scope, title }) => (scope ?? "") + title;

export const markSign = (kind) => h(`span.sign.${kind}`, { "aria-hidden": "true" }, MARK_SIGNS[kind]);

const pixels = (box) =>
  Object.fromEntries(["left", "top", "width", "height"].map((key) => [key, `${box[key] ?? 0}px`]));

function edgeShapes({ path, tip, isBack, isBorder }) {
  const arrow = tip && svg("path.arrow", { d: `M${tip.join(" ")}l-3.5 ${isBack ? 6 : -6}h7z` });
  return svg(isBorder ? "g.edge.border" : "g.edge", svg("path", { d: path }), arrow);
}

/** What a box or the heading of a frame says. A frame's contents show their own marks. */
function boxButton(part, isOpen, { look, marks }) {
  const { text, tone, heat, bar } = look(part);
  const marked = isOpen ? [] : nodesOf(part).filter((node) => node.marks);
  const own = [...new Set(marked.flatMap((node) => node.marks))].map((index) => marks[index]);
  // Its edges show where a node is at a border. A closed box would hide those within it.
  const isSplit = own.length > 0 && new Set(nodesOf(part).flatMap((node) => node.device ?? [])).size > 1;
  const signs = new Set(own.map((mark) => mark.kind).filter((kind) => kind !== "border" || isSplit));
  const count = part.children && plural(nodesOf(part).length, "node");
  const leftOut = isOpen && part.edges_left_out && `${plural(part.edges_left_out, "long edge")} not drawn`;
  const words = [partName(part), part.times && `${part.times} times`, count, text, ...own.map((mark) => mark.title)];
  const attributes = {
    "data-part": part.id,
    tabindex: -1,
    title: partName(part),
    "aria-label": words.filter(Boolean).join(", ").replaceAll("_", " "),
    "aria-expanded": part.children && String(isOpen),
  };
  const heading = h("span.heading", part.scope && h("bdi.scope", part.scope), h("bdi.title", part.title));
  const times = part.times && h("b.times", `×${part.times}`);
  if (isOpen) return h("button.header", attributes, heading, times, h("span.says", leftOut || text));
  const button = h(
    `button.box.${part.children ? "closed" : "leaf"}.${part.kind ?? "node"}${tone ? `.fill.${tone}` : ""}`,
    attributes,
    heading,
    h("span.says", times || (count && h("span", count)), h("span", text)),
    bar &&
      h(
        "span.kinds",
        bar.map(({ tone, size }) => h(`span.fill.${tone}`, { style: { flexGrow: size } })),
      ),
    signs.size > 0 && h("span.signs", [...signs].map(markSign)),
  );
  if (heat) button.style.setProperty("--heat-share", `${Math.round(heat * 100)}%`);
  return button;
}

/** `box` is what `measure` gives. The whole model has no heading. */
export function boxElement(box, style, depth = 0) {
  const { part, boxes, edges, width, height } = box;
  if (!boxes) {
    const button = boxButton(part, false, style);
    Object.assign(button.style, pixels(box));
    return button;
  }
  const lines = edges.toSorted((a, b) => Boolean(a.isBorder) - Boolean(b.isBorder)).map(edgeShapes);
  const inOrder = boxes.toSorted((a, b) => a.rank - b.rank || a.left - b.left);
  return h(
    depth === 0 ? "div.whole-model" : depth % 2 ? "div.opened" : "div.opened.inner",
    { style: pixels(box) },
    svg("svg", { width, height, "aria-hidden": "true" }, lines),
    depth > 0 && boxButton(part, true, style),
    inOrder.map((inner) => boxElement(inner, style, depth + 1)),
  );
}
