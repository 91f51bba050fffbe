// The page of `wmk perf` and `wmk analyze`: all profiles together, then one of them in depth.

import { fill, h, label } from "./dom.js";
import { plural } from "./format.js";
import { showPage, updateLinks } from "./frame.js";
import { choice } from "./widgets.js";
import { closeDetail } from "./views/detail.js";
import { communicationView, queuesView } from "./views/device.js";
import { efficiencyView } from "./views/efficiency.js";
import { banner, findingsOf, findingsView, topAdvice } from "./views/findings.js";
import { icicleView } from "./views/icicle.js";
import { latencyViews } from "./views/latency.js";
import { isCluster, overview } from "./views/overview.js";
import { providersView } from "./views/providers.js";
import { ranksView } from "./views/ranks.js";
import { fileName, setupView } from "./views/setup.js";
import { stripView } from "./views/strip.js";
import { operatorTable } from "./views/table.js";
import { timelineView } from "./views/timeline.js";
import { topViews } from "./views/top.js";

const MAX_BUTTONS = 8;

function profileViews(report, profile) {
  const isNew = ({ code }) => !profile.findings.some((finding) => finding.code === code);
  return [
    topViews(profile, report.settings),
    stripView(profile),
    operatorTable(profile),
    icicleView(profile),
    timelineView(profile),
    queuesView(profile),
    communicationView(profile),
    latencyViews(profile),
    efficiencyView(profile),
    findingsView("findings", "Findings", [...findingsOf(profile), ...report.overall.findings.filter(isNew)]),
    setupView(report, profile),
  ];
}

/** Returns the picker, and a function that sets it. */
export function profilePicker(profiles, show) {
  const framed = (control) => control && h("div.picker", { id: "picker" }, h("span.caption", "In depth"), control);
  if (profiles.length <= MAX_BUTTONS) {
    const buttons = choice(
      "Profile",
      profiles.map((profile, index) => [index, label(profile.label)]),
      show,
    );
    return [framed(buttons), (index) => buttons.children[index].click()];
  }
  const options = profiles.map((profile) => h("option", profile.label));
  const list = h("select", { "aria-label": "Profile", onchange: () => show(list.selectedIndex) }, options);
  show(0);
  return [framed(list), (index) => show((list.selectedIndex = index))];
}

function titleOf(report) {
  const { model, profiles } = report;
  if (model?.name) return fileName(model.name);
  const files = profiles[0]?.source?.files ?? [];
  if (profiles.length === 1) return files.length === 1 ? fileName(files[0]) : profiles[0].label;
  return plural(profiles.length, isCluster(report) ? "rank" : "profile");
}

export function showReport(report) {
  const { profiles, created } = report;
  const views = h("div.profile");
  function show(index) {
    closeDetail();
    fill(views, profileViews(report, profiles[index]));
    updateLinks();
  }
  const [picker, pick] = profiles.length > 0 ? profilePicker(profiles, show) : [];
  function openProfile(profile) {
    pick(profiles.indexOf(profile));
    views.scrollIntoView();
  }
  const date =
    created == null
      ? ""
      : ` on ${new Date(created * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" })}`;
  const summary = [
    banner(report),
    overview(report),
    topAdvice(report),
    providersView(report, openProfile),
    ranksView(report, openProfile),
  ];
  showPage(titleOf(report), `Written by wmk ${report.wmk_version}${date}`, summary, h("div", picker, views));
}
