// Findings, the advice at the top of the page, and the gates.

import { h, label } from "../dom.js";
import { plural, time, title } from "../format.js";
import { CODES, groupBy, operatorsById, shownName } from "../report.js";
import { section } from "../widgets.js";
import { BANNER_TITLES } from "./banner.js";
import { showOperator } from "./detail.js";
import { isSaidByCauses } from "./placement.js";

const ADVICE_SHOWN = 3;
const OPERATORS_LINKED = 3;
const GATE_MARKS = { failed: "✕ Failed", passed: "✓ Passed", not_judged: "? Not judged" };

/** Flags and commands are set between backticks. */
export const prose = (text) => text.split("`").map((piece, index) => (index % 2 ? h("code", piece) : piece));

/** Buttons that open the operators that a piece of advice is about. */
function operatorLinks(profile, ids) {
  const byId = operatorsById(profile);
  const link = (operator) =>
    h("button.link", { onclick: () => showOperator(profile, operator) }, label(shownName(operator)));
  const links = ids.slice(0, OPERATORS_LINKED).flatMap((id) => (byId.has(id) ? link(byId.get(id)) : []));
  const others = ids.length - OPERATORS_LINKED;
  return h("div.about", links, others > 0 && h("span.note", `and ${plural(others, "other")}`));
}

export function savingOf({ recoverable_ns: ns }) {
  return ns != null && h("span.saving", `saves at most ${time(ns)} a run`);
}

/** With `profile`, it links to the operators concerned. `where` names the profile among several. */
export function findingCard(finding, profile, where) {
  return h(
    `article.finding.${finding.severity}`,
    { "data-code": finding.code },
    h("h3", h("span.severity", finding.severity), title(finding.code), savingOf(finding)),
    h("p", where && h("b", where, ": "), prose(finding.message)),
    finding.advice && h("p.advice", prose(finding.advice)),
    profile && finding.operators?.length > 0 && operatorLinks(profile, finding.operators),
  );
}

/** A profile's findings, with the bounds and operators of those that are also advice. */
export const findingsOf = ({ findings, advice }) =>
  findings.map((finding) => advice.find(({ message }) => message === finding.message) ?? finding);

/**
 * Every warning about how far to trust the figures, then the first few things to change. Each profile's advice is
 * ranked already, so after what concerns them all they take turns.
 */
export function topAdvice({ overall, profiles }) {
  const isTrust = ({ code }) => CODES.trust.includes(code);
  const isAdvice = (finding) =>
    isTrust(finding) || (finding.advice && (finding.severity !== "info" || finding.code.endsWith("_bound")));
  const isMinor = ({ finding }) => finding.severity === "info";
  const ranked = (findings, profile) => findings.map((finding, rank) => ({ finding, rank, profile }));
  // Where the table of causes comes next on the page, or the overview leads to it, no card repeats it.
  const isRepeat = (profile, finding) =>
    isSaidByCauses(profile, finding) && (profile.compiled || profiles.length === 1);
  const ofProfile = (profile) =>
    ranked(
      [...profile.advice, ...profile.findings.filter(isAdvice)].filter((it) => !isRepeat(profile, it)),
      profile,
    );
  const all = [profiles.length > 1 ? ranked(overall.findings.filter(isAdvice)) : [], ...profiles.map(ofProfile)]
    .flat()
    .filter(({ finding: { code } }) => !Object.hasOwn(BANNER_TITLES, code) && code !== "provider_failed")
    .sort((a, b) => !!a.profile - !!b.profile || a.rank - b.rank || isMinor(a) - isMinor(b));
  const kindOf = ({ finding: { code } }) => (CODES.placement.includes(code) ? "placement" : code);
  const firsts = [...groupBy(all, kindOf).values()].map(([first]) => first);
  const others = firsts.filter(({ finding }) => !isTrust(finding)).slice(0, ADVICE_SHOWN);
  const cards = [...firsts.filter(({ finding }) => isTrust(finding)), ...others].map(({ finding, profile }) =>
    findingCard(finding, profile, profiles.length > 1 && profile?.label),
  );
  return cards.length > 0 && h("div.advice-row", { id: "advice", role: "region", "aria-label": "Advice" }, cards);
}

export function findingsView(findings, profile) {
  const cards = findings.map((finding) => findingCard(finding, profile));
  return cards.length > 0 && section("findings", "Findings", null, h("div.findings", cards));
}

export function gatesView(gates = []) {
  const line = ({ name, status, message }) =>
    h("li", h(`b.${status}`, GATE_MARKS[status]), h("span", h("code", name)), h("span", prose(message)));
  return gates.length > 0 && section("gates", "Gates", null, h("ul.gates", gates.map(line)));
}
