// The page of `wmk perf`, `wmk check`, `wmk fix` and `wmk analyze`: all profiles together, then one of them in depth.

import { followAddress, navigate, recall } from "./address.js";
import { fill, h, label } from "./dom.js";
import { plural } from "./format.js";
import { showPage, updateLinks, writtenBy } from "./frame.js";
import { syncDetail } from "./panel.js";
import { accuracyView, defineAccuracyDetails } from "./views/accuracy.js";
import { bannerView } from "./views/banner.js";
import { defineOperatorDetails } from "./views/detail.js";
import { communicationView, gapsView, queuesView } from "./views/device.js";
import { efficiencyView } from "./views/efficiency.js";
import { findingsView, gatesView, topAdvice } from "./views/findings.js";
import { fixViews } from "./views/fix.js";
import { defineNodeDetails } from "./views/graph-detail.js";
import { graphView } from "./views/graph.js";
import { icicleView } from "./views/icicle.js";
import { latencyViews } from "./views/latency.js";
import { llmView } from "./views/llm.js";
import { memoryView } from "./views/memory.js";
import { isCluster, overview, ownSummary } from "./views/overview.js";
import { defineCauseDetails, placementView } from "./views/placement.js";
import { defineLayerDetails, providersView } from "./views/providers.js";
import { ranksView } from "./views/ranks.js";
import { fileName, modelTitle, setupView } from "./views/setup.js";
import { stripView } from "./views/strip.js";
import { providersEnergyView, sustainedViews } from "./views/sustained.js";
import { operatorTable } from "./views/table.js";
import { timelineView } from "./views/timeline.js";
import { topViews } from "./views/top.js";

/** More profiles, or longer labels, are picked from a list. */
const [MAX_BUTTONS, MAX_BUTTON_LETTERS] = [8, 90];

function profileViews(report, profile) {
  const findings = profile.page.findings.filter((card) => !card.is_said_by_causes);
  return [
    ownSummary(report, profile),
    placementView(profile),
    accuracyView(profile),
    topViews(profile, report.settings),
    graphView(profile, report.page.layouts),
    stripView(profile),
    operatorTable(profile),
    icicleView(profile),
    timelineView(profile),
    gapsView(profile),
    queuesView(profile),
    communicationView(profile),
    latencyViews(profile),
    sustainedViews(profile),
    memoryView(profile),
    efficiencyView(profile),
    findingsView(findings, profile),
    setupView(report, profile),
  ];
}

/** The search, grouping and sort carry over to the other profile, and so does the place unless `at` is given. */
export function openProfile(index, at) {
  const ownKeys = ["open", "range", "cycles", "event", "zoom", "unfold", "node", "centre"];
  navigate({ ...Object.fromEntries(ownKeys.map((key) => [key, null])), profile: index || null, ...(at && { at }) });
}

/** A picker of profiles or comparisons, above the views of the one that the address names. Follow it with `draw`. */
export function inDepth(items, labels, viewsOf) {
  const button = (text, index) => h("button", { "data-value": index, onclick: () => openProfile(index) }, label(text));
  const onchange = () => openProfile(control.selectedIndex);
  const control =
    labels.length <= MAX_BUTTONS && labels.join("").length <= MAX_BUTTON_LETTERS
      ? h("div.choice", { role: "group", "aria-label": "Profile" }, labels.map(button))
      : h(
          "select",
          { "aria-label": "Profile", onchange },
          labels.map((text) => h("option", text)),
        );
  const picker = items.length > 1 && h("div.picker", { id: "picker" }, h("span.caption", "In depth"), control);
  const views = h("div.profile");
  function draw() {
    const chosen = items[Number(recall("profile"))] ?? items[0];
    if (control.options) control.selectedIndex = items.indexOf(chosen);
    else items.forEach((item, index) => control.children[index].setAttribute("aria-pressed", item === chosen));
    fill(views, chosen && viewsOf(chosen));
    updateLinks();
    syncDetail();
  }
  return { element: h("div", { id: "depth" }, picker, views), draw };
}

function titleOf(report) {
  const { profiles } = report;
  const models = new Set([report.model, ...profiles.map((profile) => profile.model)].flatMap((it) => it?.name ?? []));
  if (report.model?.name || models.size === 1) return modelTitle([...models][0]);
  if (profiles.some((profile) => profile.component))
    return [...new Set(profiles.flatMap((profile) => profile.component ?? []))].join(" + ");
  const files = profiles[0]?.source?.files ?? [];
  if (profiles.length === 1) return files.length === 1 ? fileName(files[0]) : profiles[0].label;
  return plural(profiles.length, isCluster(report) ? "rank" : "profile");
}

export function showReport(report) {
  const { profiles } = report;
  profiles.forEach((profile, index) => Object.assign(profile, { index, page: report.page.profiles[index] }));
  defineOperatorDetails(profiles);
  defineCauseDetails(profiles);
  defineAccuracyDetails(profiles);
  defineLayerDetails(report);
  defineNodeDetails(report);
  const showInDepth = (profile) => openProfile(profile.index, "depth");
  const labels = profiles.map((profile) => profile.label);
  const depth = inDepth(profiles, labels, (profile) => profileViews(report, profile));
  const summary = [
    bannerView(report.page.banner),
    gatesView(report.gates),
    llmView(report),
    fixViews(report),
    overview(report, showInDepth),
    topAdvice(report.page.advice, profiles, labels),
    providersView(report, showInDepth),
    providersEnergyView(report),
    ranksView(report, showInDepth),
  ];
  showPage(titleOf(report), writtenBy(report), summary, depth.element);
  followAddress(depth.draw);
}
