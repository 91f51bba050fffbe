// The bar at the top of every page: its title, links to its views, and the theme.

import { goToView } from "./address.js";
import { repaintCanvases } from "./chart.js";
import { fill, h, label, plain } from "./dom.js";
import { words } from "./format.js";

const LINKS = {
  overview: "Overview",
  providers: "Providers",
  ranks: "Ranks",
  changes: "Changes",
  placement: "Placement",
  accuracy: "Accuracy",
  top: "Operators",
  graph: "Graph",
  order: "Order",
  hierarchy: "Hierarchy",
  timeline: "Timeline",
  latency: "Latency",
  sustained: "Sustained",
  memory: "Memory",
  settings: "Settings",
  efficiency: "Efficiency",
  findings: "Findings",
  setup: "Set-up",
};

const links = h("nav", { "aria-label": "Views" });

/** The theme that the reader chose, after setting it if one is given. A browser may deny a file any storage. */
function chosenTheme(theme) {
  try {
    if (theme) localStorage.setItem("wmk-theme", theme);
    return localStorage.getItem("wmk-theme");
  } catch {
    return theme;
  }
}

/** Follows the system's theme until the button is pressed. */
function themeButton() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const other = () => (document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  const button = h("button.theme", { onclick: () => setTheme(chosenTheme(other())) });
  function setTheme(theme) {
    document.documentElement.dataset.theme = theme ?? (system.matches ? "dark" : "light");
    fill(button, words(other())).ariaLabel = `Use the ${other()} theme`;
    repaintCanvases();
  }
  system.addEventListener("change", () => setTheme(chosenTheme()));
  setTheme(chosenTheme());
  return button;
}

export function updateLinks() {
  const present = Object.entries(LINKS).filter(([id]) => document.getElementById(id));
  function link([id, title]) {
    // Following the link itself would drop the rest of the address.
    function onclick(event) {
      event.preventDefault();
      goToView(id);
    }
    return h("a", { href: `#${id}`, onclick }, title);
  }
  fill(links, present.map(link));
}

export function writtenBy({ wmk_version, created, tags = {} }) {
  const style = { dateStyle: "medium", timeStyle: "short" };
  const date = created == null ? "" : ` on ${new Date(created * 1000).toLocaleString(undefined, style)}`;
  return [`Written by wmk ${wmk_version}${date}`, ...Object.entries(tags).map((tag) => tag.join("="))].join(" · ");
}

export function showPage(title, version, ...content) {
  document.title = `${plain(title)} · wmk`;
  const bar = h("header.top", h("div", h("span.logo", "wmk"), h("h1", label(title)), links, themeButton()));
  document.body.prepend(bar, h("main", content, h("p.colophon.note", version)));
  updateLinks();
}
