// Reads the data that the page carries, and draws it.

import { showDiff } from "./diff-page.js";
import { h } from "./dom.js";
import { closeDetail } from "./panel.js";
import { showReport } from "./report-page.js";
import { showSweep } from "./sweep-page.js";
import { hideTip } from "./widgets.js";

async function readData({ textContent, dataset }) {
  if (dataset.encoding !== "gzip+base64") return JSON.parse(textContent);
  const packed = atob(textContent);
  const gzip = new Uint8Array(packed.length);
  for (let index = 0; index < packed.length; index++) gzip[index] = packed.charCodeAt(index);
  return new Response(new Blob([gzip]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function onShortcut(event) {
  const search = document.querySelector("input[type=search]");
  if (event.key === "Escape") {
    // In a search box, the same key would also wipe the text.
    if (closeDetail()) event.preventDefault();
    hideTip();
  } else if (event.key === "/" && search && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
}

addEventListener("keydown", onShortcut);
addEventListener("scroll", hideTip, { passive: true });

try {
  const source = document.getElementById("data");
  const show = { report: showReport, diff: showDiff, sweep: showSweep }[source.dataset.kind];
  const [data, page] = await Promise.all([source, document.getElementById("choices")].map(readData));
  show({ ...data, page });
  // Charts are drawn in the frame after they are laid out.
  for (let frame = 0; frame < 2; frame++) await new Promise(requestAnimationFrame);
  document.body.dataset.readyMs = Math.round(performance.now());
} catch (error) {
  document.body.append(
    h("p.notice", `This page could not be drawn (${error.message}). It needs a browser from 2023 on.`),
  );
  throw error;
}
