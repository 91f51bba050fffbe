// Builds elements. Text from a report only ever becomes text nodes or attribute values, never markup.

const SVG = "http://www.w3.org/2000/svg";
// Control characters, and the marks that would reorder or hide the text around them.
const INVISIBLE =
  // eslint-disable-next-line no-control-regex
  /([\u0000-\u0008\u000b-\u001f\u007f-\u009f\u061c\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ufeff])/g;

const codePoint = (mark) => `U+${mark.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")}`;

/** Text for a place that takes no elements, such as a canvas. */
export const plain = (text) => text.replace(INVISIBLE, (mark) => `<${codePoint(mark)}>`);

function append(element, children) {
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) element.append(child);
    else if (child || child === 0) appendText(element, String(child));
  }
  return element;
}

function appendText(element, text) {
  if (element instanceof SVGElement) return element.append(plain(text));
  text.split(INVISIBLE).forEach((piece, index) => {
    if (index % 2 === 0) return piece && element.append(piece);
    const mark = h("span.mark", { "data-code": codePoint(piece) }, h("span", { hidden: true }));
    mark.firstChild.textContent = piece;
    element.append(mark);
  });
}

function build(element, classes, children) {
  if (classes.length) element.setAttribute("class", classes.join(" "));
  const hasAttributes = children[0]?.constructor === Object;
  for (const [key, value] of Object.entries(hasAttributes ? children.shift() : {})) {
    if (value == null || value === false) continue;
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (key === "style") Object.assign(element.style, value);
    else element.setAttribute(key, value === true ? "" : plain(String(value)));
  }
  return append(element, children);
}

/** `h("p.note", { attributes }, ...children)`. Null, false and empty children are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, children);
}

export function svg(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS(SVG, tag), classes, children);
}

export function fill(element, ...children) {
  element.replaceChildren();
  return append(element, children);
}

/** A name up to this long is cut, if at all, at its end or before the number that it ends in. */
const SHORT_NAME = 24;
/** A longer name is no path of modules, and would be slow to search for one. */
const LONGEST_PATH = 300;
/** A numbered block, such as `layer.3/`, and a name's last levels. */
const [NUMBERED_LEVEL, LAST_LEVELS] = [/(?<=[/.])[a-z_]{1,12}[./]\d{1,4}[./]/i, /(?:(?<=[/.:_ ]).{10,22}|.{1,14})$/su];

/** The innermost module, such as `query/`. The levels after it name an operator, and begin with a capital. */
const LAST_MODULE = /(?<=\/)[a-z][\w.]{0,13}\/(?=(?:[A-Z][^/]*(?:\/|$)){1,3}$)/;

/**
 * A name from a model or capture, on one line. Layers differ in their block's number, their innermost module and their
 * end, so a name that doesn't fit loses the rest first: `/enc…layer.3/att…query/MatMul`.
 */
export function label(text) {
  const name = (pieces) => h("bdi.name", { title: text, dir: "ltr" }, pieces);
  // A C++ signature ends in its arguments' types, which say less than its start.
  if (text.endsWith(")")) return name(text);
  if (text.length <= SHORT_NAME) {
    const [, word, number] = /^(.{3,}\D)(\d+)$/su.exec(text) ?? [];
    return name(number ? h("span.pieces", h("span", word), h("span.kept", number)) : text || "(unnamed)");
  }
  const module = text.length <= LONGEST_PATH && LAST_MODULE.exec(text);
  const tail = module ? text.slice(module.index + module[0].length) : LAST_LEVELS.exec(text.slice(-SHORT_NAME))[0];
  const head = text.slice(0, module ? module.index : -tail.length);
  const block = NUMBERED_LEVEL.exec(head);
  const pieces = block ? [head.slice(0, block.index), block[0], head.slice(block.index + block[0].length)] : [head];
  const spans = pieces.map(
    (piece, index) => piece && h(index === 1 || piece.length < 4 ? "span.kept" : "span.cut", piece),
  );
  const end = h("span.tail", h("bdi", { dir: "ltr" }, tail));
  return name(h("span.pieces", spans, module && h("span.kept", module[0]), end));
}

export const width = (fraction) => ({ width: `${Math.max(0, Math.min(1, fraction || 0)) * 100}%` });

/** Calls `draw(width)` once the element is laid out, and whenever its width changes. */
export function onWidth(element, draw) {
  let last = 0;
  new ResizeObserver(() => {
    if (element.clientWidth === last || !element.clientWidth) return;
    last = element.clientWidth;
    requestAnimationFrame(() => draw(last));
  }).observe(element);
  return element;
}
