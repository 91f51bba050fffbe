// The page of `wmk diff`: the verdict and the gates, every comparison, then one of them in depth.

import { followAddress } from "./address.js";
import { showPage, writtenBy } from "./frame.js";
import { inDepth, openProfile } from "./report-page.js";
import { pair } from "./widgets.js";
import { accuracyView, defineAccuracyDetails } from "./views/accuracy.js";
import { bannerView } from "./views/banner.js";
import { changesView, defineChangeDetails } from "./views/changes.js";
import { comparisonsView, differencesView, isBroken, roundsView } from "./views/comparison.js";
import { findingsView, gatesView, topAdvice } from "./views/findings.js";
import { energyChangesView } from "./views/sustained.js";

export function showDiff(diff) {
  const { comparisons } = diff;
  comparisons.forEach((comparison, index) => Object.assign(comparison, { index, page: diff.page.comparisons[index] }));
  defineChangeDetails(comparisons);
  defineAccuracyDetails(comparisons);
  const viewsOf = (comparison) => [
    isBroken(comparison) && accuracyView(comparison),
    changesView(comparison),
    energyChangesView(comparison.energy),
    !isBroken(comparison) && accuracyView(comparison),
    pair(roundsView(comparison), differencesView(comparison)),
    findingsView([...diff.findings, ...comparison.findings]),
  ];
  const labels = comparisons.map((comparison) => comparison.after.label);
  const depth = inDepth(comparisons, labels, viewsOf);
  const summary = comparisonsView(diff, (comparison) => openProfile(comparison.index, "depth"));
  const title = `${comparisons[0].before.name} → ${comparisons[0].after.name}`;
  const first = [bannerView(diff.page.banner), gatesView(diff.gates), summary];
  showPage(title, writtenBy(diff), first, topAdvice(diff.page.advice, comparisons, labels), depth.element);
  followAddress(depth.draw);
}
