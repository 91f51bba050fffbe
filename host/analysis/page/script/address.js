// What is in view, kept after the `#` of the address, so that a link, a reload and Back all bring it back.
// For example: #profile=1&search=layer.3&by=module&sort=-calls&open=operator:1:12&at=operators

/** Browsers limit how often the address may change, so typing and dragging are written once they pause. */
const PAUSE_MS = 150;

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

/** Sets keys, or removes those that are null or empty. All the steps of a gesture make one entry of the history. */
export function remember(changes, { isGesture = false } = {}) {
  const entries = Object.entries(changes).map(([key, value]) => [key, String(value ?? "") || null]);
  if (entries.every(([key, value]) => recall(key) === value)) return;
  const keys = isGesture ? Object.keys(changes).join() : null;
  const continues = isGesture && keys === gestureKeys;
  if (pendingWrite && !continues) writeAddress("replaceState");
  for (const [key, value] of entries) value == null ? viewState.delete(key) : viewState.set(key, value);
  gestureKeys = keys;
  if (!continues) return writeAddress("pushState");
  clearTimeout(pendingWrite);
  pendingWrite = setTimeout(writeAddress, PAUSE_MS, "replaceState");
}

export const scrollToView = (id) => id && document.getElementById(id)?.scrollIntoView();

/** Goes to another state of the page, as a link to it would. */
export function navigate(changes) {
  remember(changes);
  redraw();
  scrollToView(changes.at);
}

/** Calls `draw` now, and whenever the state changes from outside a view. */
export function followAddress(draw) {
  redraw = draw;
  addEventListener("popstate", () => {
    const view = recall("at");
    clearTimeout(pendingWrite);
    [viewState, gestureKeys, pendingWrite] = [readAddress(), null, null];
    draw();
    if (recall("at") !== view) scrollToView(recall("at"));
  });
  draw();
  scrollToView(recall("at"));
}
