// What is in view, kept after the `#` of the address, so that a link, a reload and Back all bring it back.
// For example: #profile=1&search=layer.3&by=module&sort=-calls&open=operator:1:12&at=operators

/** Browsers limit how often the address may change, so typing and dragging are written once they pause. */
const PAUSE_MS = 150;
/** Where a view's top comes to lie, below the bars. It is `scroll-padding-top` in frame.css. */
const TOP_PIXELS = 108;

const readAddress = () => new URLSearchParams(location.hash.slice(1).replace(/^([\w-]+)$/, "at=$1"));

let viewState = readAddress();
let redraw = () => {};
/** The keys of the gesture that made the newest entry of the history, and its write that is still to come. */
let [gestureKeys, pendingWrite] = [null, null];

/** The value of a key, or null. */
export const recall = (key) => viewState.get(key);

function writeAddress(method) {
  clearTimeout(pendingWrite);
  pendingWrite = null;
  const text = viewState.toString().replace(/%(2F|3A|2C)/g, (escape) => decodeURIComponent(escape));
  try {
    history[method](null, "", `${location.href.split("#")[0]}#${text}`);
  } catch {
    // A frame that embeds the page may refuse. The views work without the address.
  }
}

function setKeys(changes) {
  for (const [key, value] of Object.entries(changes)) {
    if (String(value ?? "") === "") viewState.delete(key);
    else viewState.set(key, value);
  }
}

/** Sets keys within the newest entry of the history. */
export function amend(changes) {
  setKeys(changes);
  clearTimeout(pendingWrite);
  pendingWrite = setTimeout(writeAddress, PAUSE_MS, "replaceState");
}

export const viewAtTheTop = () =>
  [...document.querySelectorAll("main .card")].find((card) => card.getBoundingClientRect().bottom > TOP_PIXELS);

/** The view at the top of the window, and how far the page is scrolled into it. */
function currentPlace() {
  const view = scrollY > 0 && viewAtTheTop();
  if (!view) return { at: null, down: null };
  return { at: view.id, down: Math.round(TOP_PIXELS - view.getBoundingClientRect().top) || null };
}

/** Sets keys, or removes those that are null or empty. All the steps of a gesture make one entry of the history. */
export function remember(changes, { isGesture = false } = {}) {
  const place = changes.at ? { down: null } : currentPlace();
  const isKnown = ([key, value]) => (recall(key) ?? "") === String(value ?? "");
  if (Object.entries(changes).every(isKnown)) return setKeys(place);
  const keys = isGesture ? Object.keys(changes).join() : null;
  if (isGesture && keys === gestureKeys) return amend({ ...changes, ...place });
  if (pendingWrite) writeAddress("replaceState");
  gestureKeys = keys;
  setKeys({ ...changes, ...place });
  writeAddress("pushState");
}

function scrollToPlace() {
  const view = document.getElementById(recall("at"));
  if (view) scrollBy(0, view.getBoundingClientRect().top - TOP_PIXELS + (Number(recall("down")) || 0));
  else if (!recall("at")) scrollTo(0, 0);
}

/** Scrolls to a view, and takes the keyboard along. */
export function goToView(id) {
  remember({ at: id });
  scrollToPlace();
  const view = document.getElementById(id);
  view?.setAttribute("tabindex", -1);
  view?.focus({ preventScroll: true });
}

/** Goes to another state of the page, as a link to it would. Without `at`, it stays where it is. */
export function navigate(changes) {
  remember(changes);
  redraw();
  if (changes.at) goToView(changes.at);
  else scrollToPlace();
}

/** Calls `draw` now, and whenever the state changes from outside a view. */
export function followAddress(draw) {
  redraw = draw;
  history.scrollRestoration = "manual";
  addEventListener("scroll", () => amend(currentPlace()), { passive: true });
  addEventListener("popstate", () => {
    clearTimeout(pendingWrite);
    [viewState, gestureKeys, pendingWrite] = [readAddress(), null, null];
    draw();
    scrollToPlace();
  });
  draw();
  scrollToPlace();
}
