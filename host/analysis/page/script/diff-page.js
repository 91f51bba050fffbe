// The page of `wmk diff`: every comparison's verdict, then one of them in depth.

import { fill, h } from "./dom.js";
import { showPage, updateLinks } from "./frame.js";
import { groupBy } from "./report.js";
import { profilePicker } from "./report-page.js";
import { pair, section } from "./widgets.js";
import { changesView, comparisonRow, differencesView, roundsView } from "./views/changes.js";
import { closeDetail } from "./views/detail.js";
import { INCOMPLETE, findingsView, notice, prose } from "./views/findings.js";

function diffBanner({ comparisons, gate }) {
  const titles = { emulated: "Emulated", estimated: "Estimated", shares_only: "Shares only" };
  const titleOf = ({ code }) => (INCOMPLETE.includes(code) ? "Incomplete" : titles[code]);
  const caveats = groupBy(comparisons.flatMap((it) => it.findings).filter(titleOf), titleOf);
  const notices = [...caveats].map(([title, [first]]) => notice(title, prose(first.message)));
  if (gate?.failed) notices.unshift(notice("Gate failed", gate.message));
  return notices.length > 0 && h("div.banner", { id: "banner" }, notices);
}

export function showDiff(diff) {
  const { comparisons, gate } = diff;
  const views = h("div.profile");
  function show(index) {
    const comparison = comparisons[index];
    const findings = findingsView("findings", "Findings", [...diff.findings, ...comparison.findings]);
    closeDetail();
    fill(views, changesView(comparison), pair(roundsView(comparison), differencesView(comparison)), findings);
    updateLinks();
  }
  const [picker] = profilePicker(
    comparisons.map((comparison) => comparison.after),
    show,
  );
  const summary = section(
    "overview",
    "Overview",
    null,
    comparisons.map((it) => comparisonRow(it, gate)),
  );
  const title = `${comparisons[0].before.name} → ${comparisons[0].after.name}`;
  showPage(title, `Written by wmk ${diff.wmk_version}`, diffBanner(diff), summary, h("div", picker, views));
}
