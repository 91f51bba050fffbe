// The slowest operators and operator types, as bars that add up to the whole.

import { h, label } from "../dom.js";
import { percent, plural } from "../format.js";
import { groupsOf } from "../groups.js";
import {
  groupBy,
  isMixed,
  most,
  operatorTone,
  rankText,
  rankedValue,
  rankingMetric,
  rankingTitle,
  shareText,
  shownName,
  sum,
  wholeName,
} from "../report.js";
import { legend, meter, pair, section } from "../widgets.js";
import { showGroup, showOperator } from "./detail.js";

const TONE_TITLES = { work: "Compute", fallback: "CPU fallback", transfer: "Transfer", communication: "Communication" };

export function toneLegend(tones, isAlwaysShown = false) {
  const present = Object.keys(TONE_TITLES).filter((tone) => tones.includes(tone));
  const isNeeded = isAlwaysShown || present.some((tone) => tone !== "work");
  return isNeeded && legend(present.map((tone) => ({ tone, title: TONE_TITLES[tone] })));
}

function barList(profile, { shown, all, noun, open, filter }) {
  const metric = rankingMetric(profile);
  const mixed = isMixed(profile);
  const sizeOf = (row) => (metric ? rankedValue(profile, row) : row.share);
  const keyOf = (row) => (mixed ? row.measure : null);
  const lists = [...groupBy(all, keyOf)].map(([measure, alike]) => {
    const ranked = shown.filter((row) => keyOf(row) === measure);
    // A CPU fallback is ranked after every operator in cycles, and would never be seen.
    const rows = ranked.length === 0 && mixed && !filter ? alike.slice(0, 3) : ranked;
    const longest = most(rows, sizeOf);
    const bar = (row) => {
      const figures = [h("span.number", rankText(profile, row)), h("span.number.share", shareText(row))];
      const length = meter(sizeOf(row) / longest, operatorTone(profile, row));
      return h("li", h("button.bar", { onclick: () => open(row) }, label(shownName(row)), length, figures));
    };
    const others = alike.length - rows.length;
    const rest = sum(alike, (row) => row.share) - sum(rows, (row) => row.share);
    const remainder = [
      h("span", plural(others, rows.length ? `other ${noun}` : noun)),
      h("span.number", percent(rest)),
    ];
    const heading = mixed && ({ cycles: "Counted in cycles", time_ns: "Timed" }[measure] ?? "Untimed");
    const whole = (measure || !mixed) && `share of ${wholeName(profile, alike[0])}`;
    return [
      h("h3.caption.heads", h("span", heading), h("span", whole)),
      h("ol.bars", rows.map(bar), others > 0 && h("li.rest", remainder)),
    ];
  });
  const unlisted =
    profile.unlisted_share > 0 && h("p.note", `${percent(profile.unlisted_share)} of the cost is not in the capture.`);
  return [lists, unlisted, toneLegend((mixed ? all : shown).map((row) => operatorTone(profile, row)))];
}

/** The report names its top N in order; a name alone may stand for several rows. */
function topOperators({ operators, top }) {
  const shown = [];
  for (const operator of operators) if (operator.name === top.names[shown.length]) shown.push(operator);
  return shown;
}

export function topViews(profile, settings) {
  const { operators, op_types } = profile;
  if (operators.length === 0) return null;
  const metric = rankingMetric(profile);
  const note = [
    metric ? rankingTitle(profile) : profile.runs.measured ? "Self cost per run" : "Self cost",
    settings.filter && `matching ${settings.filter}`,
  ];
  const isOnCpu = ({ members }) => members.every((row) => row.device === "cpu");
  const placed = groupsOf(profile, "type").map((group) => (isOnCpu(group) ? { ...group, device: "cpu" } : group));
  const slowest = { shown: topOperators(profile), all: operators, noun: "operator", filter: settings.filter };
  const types = { shown: placed.slice(0, Math.max(settings.top, 1)), all: placed, noun: "type" };
  slowest.open = (operator) => showOperator(profile, operator);
  types.open = (group) => showGroup(profile, "type", group);
  const hasTypes = op_types.length > 1 && op_types.length < operators.length;
  return pair(
    section(
      "top",
      metric ? `Highest in ${metric.name}` : "Slowest operators",
      note.filter(Boolean).join(", "),
      barList(profile, slowest),
    ),
    hasTypes && section("types", "By type", null, barList(profile, types)),
  );
}
