// The panel that holds the detail of one thing. The page makes room for it, and the address names what is open.

import { recall, remember, viewAtTheTop } from "./address.js";
import { fill, h } from "./dom.js";
import { hideTip } from "./widgets.js";

const panel = h("aside.detail", {
  id: "detail",
  role: "dialog",
  "aria-labelledby": "detail-title",
  tabindex: -1,
  onkeydown: keepFocusInside,
});
const describers = new Map();
let opener = null;

function keepFocusInside(event) {
  if (event.key !== "Tab") return;
  const stops = [...panel.querySelectorAll("button:not([hidden])")];
  const [edges, other] = event.shiftKey ? [[panel, stops[0]], stops.at(-1)] : [[stops.at(-1)], stops[0]];
  if (!edges.includes(event.target)) return;
  event.preventDefault();
  other.focus();
}

function isInView(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return element !== document.body && bottom > 0 && top < innerHeight;
}

/**
 * Opening and closing change the page's width. What was clicked stays where it was, and clear of the panel. Where
 * nothing was, as in a shared link, the view at the top stays.
 */
function keepingPlace(change) {
  const anchor = opener && isInView(opener) ? opener : scrollY > 0 && viewAtTheTop();
  const top = anchor && anchor.getBoundingClientRect().top;
  change();
  if (!anchor) return;
  scrollBy(0, anchor.getBoundingClientRect().top - top);
  const [place, cover] = [anchor.getBoundingClientRect(), panel.getBoundingClientRect()];
  if (anchor === opener && cover.top > 0 && place.bottom > cover.top) opener.scrollIntoView({ block: "nearest" });
}

/**
 * Teaches the panel one kind of thing. `describe(index, name)` returns `{ title, chips, parts }` for the thing of that
 * name in the profile or comparison with that index, or nothing if there is none.
 */
export const defineDetail = (kind, describe) => describers.set(kind, describe);

export function openDetail(kind, index, name) {
  const isInside = panel.contains(document.activeElement);
  if (!isInside) opener = document.activeElement;
  remember({ open: `${kind}:${index}:${name}` });
  keepingPlace(syncDetail);
}

/** Returns whether it was open. */
export function closeDetail() {
  if (!panel.isConnected) return false;
  const hadFocus = panel.contains(document.activeElement) || document.activeElement === document.body;
  remember({ open: null });
  keepingPlace(syncDetail);
  if (hadFocus) opener?.focus({ preventScroll: true });
  return true;
}

/** Shows what the address names, or closes the panel. */
export function syncDetail() {
  const [, kind, index, name] = /^(\w+):(\d+):(.*)$/s.exec(recall("open") ?? "") ?? [];
  const detail = describers.get(kind)?.(Number(index), name);
  document.documentElement.classList.toggle("has-detail", Boolean(detail));
  if (!detail) return panel.remove();
  const breakable = detail.title.split(/(?<=[/_])/).map((piece) => [piece, h("wbr")]);
  const close = h("button.close", { "aria-label": "Close", onclick: closeDetail }, "×");
  const heading = h("header", h("h2", { id: "detail-title" }, h("bdi", { dir: "ltr" }, breakable)), close);
  const chips = detail.chips.filter(Boolean).map((chip) => h("span.chip", chip));
  document.body.append(fill(panel, heading, h("div.chips", chips), detail.parts));
  panel.scrollTop = 0;
  panel.focus({ preventScroll: true });
  hideTip();
}
