// The bar at the top of every page: its title, links to its views, and the theme.

import { fill, h, label, plain } from "./dom.js";

const LINKS = {
  overview: "Overview",
  providers: "Providers",
  ranks: "Ranks",
  changes: "Changes",
  top: "Operators",
  order: "Order",
  hierarchy: "Hierarchy",
  timeline: "Timeline",
  latency: "Latency",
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
    dispatchEvent(new Event("themechange"));
  }
  system.addEventListener("change", () => setTheme(system.matches));
  setTheme(system.matches);
  return button;
}

export function updateLinks() {
  const present = Object.entries(LINKS).filter(([id]) => document.getElementById(id));
  fill(
    links,
    present.map(([id, title]) => h("a", { href: `#${id}` }, title)),
  );
}

export function showPage(title, version, ...content) {
  document.title = `${plain(title)} · wmk`;
  const bar = h("header.top", h("div", h("span.logo", "wmk"), h("h1", label(title)), links, themeButton()));
  document.body.prepend(bar, h("main", content, h("p.colophon.note", version)));
  updateLinks();
}
