// The model as a graph of modules that open down to its nodes.

import { recall, remember } from "../address.js";
import { fill, h, label } from "../dom.js";
import { exact, plural, title, words } from "../format.js";
import { openDetail } from "../panel.js";
import { choice, section } from "../widgets.js";
import { boxElement, markSign, partName } from "./graph-boxes.js";
import { COLOURINGS, nodesOf } from "./graph-colours.js";
import { measure } from "./graph-layout.js";
import { graphViewport } from "./graph-viewport.js";

const GRAPH_HINT = "Click a module to open it · drag to pan · Ctrl + wheel or + − to zoom · arrow keys move";
const DIRECTIONS = { ArrowUp: [0, -1], ArrowDown: [0, 1], ArrowLeft: [-1, 0], ArrowRight: [1, 0] };

/** Gives each part its `id` and `parent`, and its children themselves. */
function linked(parts) {
  const all = parts.map((part, id) => ({ ...part, id }));
  for (const part of all.filter(({ children }) => children)) {
    part.children = part.children.map((id) => Object.assign(all[id], { parent: part }));
  }
  return all;
}

const holdersOf = (part) => (part?.parent ? [...holdersOf(part.parent), part.parent] : []);
const closedIn = (box) => box.boxes?.flatMap(closedIn) ?? [box.part];

/** The nearest of `buttons` that lies that way. Straying to the side counts for more than distance. */
function nearestButton(from, buttons, [right, down]) {
  const start = from.getBoundingClientRect();
  function distance(button) {
    const end = button.getBoundingClientRect();
    const apart = [Math.max(end.left - start.right, start.left - end.right, 0), Math.abs(end.top - start.top)];
    const ahead = right ? right * (end.left - start.left) : down * (end.top - start.top);
    const [along, aside] = right ? apart : apart.toReversed();
    return ahead > 1 && (down || along > 0) ? along + 3 * aside + Math.abs(end.left - start.left) / 100 : Infinity;
  }
  const ahead = buttons.map((button) => [distance(button), button]).filter(([length]) => length < Infinity);
  return ahead.sort((a, b) => a[0] - b[0])[0]?.[1];
}

/** A button for each mark, which goes from one of its nodes to the next. */
function markList(marks, goTo) {
  function entry({ kind, title: name, parts }) {
    const count = h("span.note", exact(parts.length));
    let place = -1;
    function onclick() {
      place = (place + 1) % parts.length;
      fill(count, `${exact(place + 1)} of ${exact(parts.length)}`);
      goTo(parts[place]);
    }
    return h("li", h("button.bar", { onclick }, markSign(kind), h("span", title(name)), count));
  }
  return marks.length > 0 && [h("h3.caption", "Go to"), h("ul.marks", marks.map(entry))];
}

export function graphView(profile, layouts) {
  const drawing = profile.page.graph;
  if (!drawing) return null;
  const { marks } = drawing;
  const parts = (drawing.linked ??= linked(drawing.parts));
  const whole = parts.at(-1);
  let current = parts[parseInt(recall("node"))];
  const open = new Set(
    recall("unfold")?.split(".").map(Number) ?? [...drawing.unfolded, ...holdersOf(current).map(({ id }) => id)],
  );
  open.add(whole.id);
  const marked = parts[marks[0]?.parts[0]];
  current ??= holdersOf(marked).find(({ id }) => !open.has(id)) ?? marked;
  let colouring = null;

  const [key, path] = [h("div.colour-key"), h("div.path")];
  const handlers = { role: "group", "aria-label": `The model's graph. ${GRAPH_HINT}`, onclick, onkeydown };
  const viewport = graphViewport(handlers, (isPlaced) => !isPlaced && current && viewport.centreOn(tabStop()));
  const buttons = () => [...viewport.element.querySelectorAll("button")];
  const buttonOf = (part) => viewport.element.querySelector(`[data-part="${part?.id}"]`);
  const tabStop = () => buttonOf(current) ?? buttons()[0];

  function draw() {
    const box = measure(whole, (part) => open.has(part.id), layouts);
    const colours = COLOURINGS[colouring]?.(profile, whole, closedIn(box)) ?? { look: () => ({}) };
    viewport.show(boxElement(box, { look: colours.look, marks }), box);
    fill(key, colours.key);
    setCurrent(current);
  }

  /** One box is the graph's stop for Tab, and the arrows move that. */
  function setCurrent(part) {
    for (const button of viewport.element.querySelectorAll("[tabindex='0']")) {
      button.tabIndex = -1;
      button.removeAttribute("aria-current");
    }
    current = part;
    tabStop().tabIndex = 0;
    buttonOf(current)?.setAttribute("aria-current", true);
    const holders = buttonOf(current) ? holdersOf(current).slice(1) : [];
    const step = (holder) =>
      h("li", h("button.link.linked", { onclick: () => toggle(holder), title: "Close it" }, label(partName(holder))));
    fill(path, holders.length > 0 && [h("h3.caption", "The outlined box is in"), h("ol", holders.map(step))]);
  }

  const save = () => remember({ unfold: [...open].join("."), node: current.id });

  /** The box stays where it was on the screen, as far as its contents can then be seen. */
  function toggle(part) {
    const middleOf = ({ left, right, top }) => [(left + right) / 2, top];
    const outline = () => (open.has(part.id) ? buttonOf(part).parentNode : buttonOf(part)).getBoundingClientRect();
    const before = middleOf(outline());
    if (!open.delete(part.id)) open.add(part.id);
    current = part;
    draw();
    viewport.element.scrollBy(...middleOf(outline()).map((after, axis) => after - before[axis]));
    if (open.has(part.id)) viewport.reveal(buttonOf(part).parentNode);
    moveFocus(buttonOf(part));
    save();
  }

  function moveFocus(button) {
    setCurrent(parts[button.dataset.part]);
    button.focus({ preventScroll: true });
    button.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  function goTo(id) {
    current = parts[id];
    holdersOf(current).forEach((holder) => open.add(holder.id));
    draw();
    viewport.centreOn(buttonOf(current));
    save();
  }

  function onclick({ target }) {
    const part = parts[target.closest("button")?.dataset.part];
    if (part?.children) return toggle(part);
    if (part?.node == null) return;
    moveFocus(buttonOf(part));
    save();
    openDetail("node", profile.index, part.id);
  }

  function onkeydown(event) {
    const from = event.target.closest("button") ?? tabStop();
    const holder = parts[from.dataset.part].parent;
    const actions = {
      "+": () => viewport.zoom(1.25),
      "=": () => viewport.zoom(1.25),
      "-": () => viewport.zoom(0.8),
      0: viewport.fit,
      Backspace: () => holder !== whole && toggle(holder),
    };
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (Object.hasOwn(DIRECTIONS, event.key)) moveFocus(nearestButton(from, buttons(), DIRECTIONS[event.key]) ?? from);
    else if (Object.hasOwn(actions, event.key)) actions[event.key]();
    else return;
    event.preventDefault();
  }

  function colourBy(name) {
    colouring = name;
    draw();
  }
  const offered = drawing.colourings.map((name) => [name, words(name)]);
  const picker = offered.length > 0 ? choice("Colour by", offered, colourBy, "colour") : colourBy(null);
  const action = (name, text, onclick) => h("button", { "aria-label": name, onclick }, text);
  const zooms = h(
    "div.choice",
    action("Zoom in", "+", () => viewport.zoom(1.25)),
    action("Zoom out", "−", () => viewport.zoom(0.8)),
    action(null, "Fit", viewport.fit),
  );
  const borderKey = marks.some(({ kind }) => kind === "border") && h("p.note.border-key", "Data changes device");
  const note = `${plural(nodesOf(whole).length, "node")}; constants, and quantisers and shapes without a cost, are left out`;
  return section(
    "graph",
    "Graph",
    note,
    h("div.tools", picker, zooms),
    h("div.graph", viewport.element, h("div.side", key, borderKey, markList(marks, goTo), path)),
    h("footer", h("span.note", GRAPH_HINT)),
  );
}
