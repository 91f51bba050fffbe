// The window onto the graph. It scrolls, zooms and is dragged, and the address has its middle.

import { amend, recall } from "../address.js";
import { fill, h, onWidth } from "../dom.js";

const [LEAST_SCALE, MOST_SCALE] = [0.1, 2];
/** How far, in pixels, a press must move to be a drag. */
const DRAG_PIXELS = 4;
const MARGIN = 40;

/** `onReady(isPlaced)` is called once it has a size. `isPlaced` says whether the address had its middle. */
export function graphViewport(attributes, onReady) {
  const sheet = h("div.sheet");
  const element = h("div.viewport", { ...attributes, onscroll, onwheel, onpointerdown }, sheet);
  const saved = (recall("centre") ?? "").split(",").map(Number);
  const isPlaced = saved.length === 3 && saved.every(Number.isFinite);
  let [scale, size, middle] = [1, { width: 0, height: 0 }, null];

  /** In the graph's own pixels, the point that is shown at a place in the window. */
  function pointAt({ clientX, clientY }) {
    const { left, top } = sheet.getBoundingClientRect();
    return [(clientX - left) / scale, (clientY - top) / scale];
  }

  function windowMiddle() {
    const { left, top } = element.getBoundingClientRect();
    return { clientX: left + element.clientWidth / 2, clientY: top + element.clientHeight / 2 };
  }

  function moveTo([x, y], place = windowMiddle()) {
    const [nowX, nowY] = pointAt(place);
    element.scrollBy((x - nowX) * scale, (y - nowY) * scale);
    middle = pointAt(windowMiddle());
  }

  function setScale(wanted) {
    scale = Math.max(LEAST_SCALE, Math.min(MOST_SCALE, wanted));
    Object.assign(sheet.style, { width: `${size.width * scale}px`, height: `${size.height * scale}px` });
    sheet.firstChild.style.scale = scale;
  }

  function zoom(factor, place = windowMiddle()) {
    const point = pointAt(place);
    setScale(scale * factor);
    moveTo(point, place);
    onscroll();
  }

  function onscroll() {
    middle = pointAt(windowMiddle());
    amend({ centre: [...middle.map(Math.round), Number(scale.toFixed(3))].join() });
  }

  function onwheel(event) {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoom(Math.exp(-event.deltaY * 0.004), event);
  }

  // A finger scrolls it without help, and a press on a scroll bar is the browser's.
  function onpointerdown(press) {
    const isOnBar =
      press.target === element && (press.offsetX >= element.clientWidth || press.offsetY >= element.clientHeight);
    if (press.pointerType !== "mouse" || press.button !== 0 || isOnBar) return;
    const [point, ended] = [pointAt(press), new AbortController()];
    function drag(move) {
      if (Math.hypot(move.clientX - press.clientX, move.clientY - press.clientY) < DRAG_PIXELS) return;
      element.setPointerCapture(press.pointerId);
      moveTo(point, move);
    }
    addEventListener("pointermove", drag, { signal: ended.signal });
    addEventListener("pointerup", () => ended.abort(), { signal: ended.signal });
  }

  onWidth(element, () => {
    if (middle) return moveTo(middle);
    if (isPlaced) setScale(saved[2]);
    moveTo(isPlaced ? saved : [size.width / 2, 0]);
    onReady(isPlaced);
  });

  return {
    element,
    zoom,
    fit: () => zoom(Math.min(1, element.clientWidth / size.width, element.clientHeight / size.height) / scale),
    centreOn(target) {
      const { left, top, width, height } = target.getBoundingClientRect();
      moveTo(pointAt({ clientX: left + width / 2, clientY: top + height / 2 }));
    },
    /** Scrolls down and across no more than is needed, and never past the target's top left corner. */
    reveal(target) {
      const [inner, outer] = [target.getBoundingClientRect(), element.getBoundingClientRect()];
      const by = (start, length, room) => Math.min(start - MARGIN, Math.max(0, start + length + MARGIN - room));
      const across = by(inner.left - outer.left, inner.width, element.clientWidth);
      element.scrollBy(across, by(inner.top - outer.top, inner.height, element.clientHeight));
    },
    show(content, box) {
      size = box;
      fill(sheet, content);
      setScale(scale);
    },
  };
}
