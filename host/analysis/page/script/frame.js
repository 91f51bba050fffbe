// The bar at the top of every page: its title, links to its views, and the theme.

import { remember, scrollToView } from "./address.js";
import { repaintCanvases } from "./chart.js";
import { fill, h, label, plain } from "./dom.js";

const LINKS = {
  overview: "Overview",
  providers: "Providers",
  ranks: "Ranks",
  changes: "Changes",
  placement: "Placement",
  accuracy: "Accuracy",
  top: "Operators",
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

/** Follows the system's theme until the button is pressed. */
function themeButton() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const button = h("button.theme", { onclick: () => setTheme(document.documentElement.dataset.theme !== "dark") });
  function setTheme(isDark) {
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
    fill(button, isDark ? "Light" : "Dark").ariaLabel = `Use the ${isDark ? "light" : "dark"} theme`;
    repaintCanvases();
  }
  system.addEventListener("change", () => setTheme(system.matches));
  setTheme(system.matches);
  return button;
}

export function updateLinks() {
  const present = Object.entries(LINKS).filter(([id]) => document.getElementById(id));
  function link([id, title]) {
    // Following the link itself would drop the rest of the address.
    function onclick(event) {
      event.preventDefault();
      remember({ at: id });
      scrollToView(id);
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
