// Findings, the advice at the top of the page, and the gates.

import { h, label } from "../dom.js";
import { plural, time, title } from "../format.js";
import { operatorsById, shownName } from "../report.js";
import { prose, section } from "../widgets.js";
import { showOperator } from "./detail.js";

const OPERATORS_LINKED = 3;
const ALSO_NAMED = 8;
const GATE_MARKS = { failed: "✕ Failed", passed: "✓ Passed", not_judged: "? Not judged" };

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

/** `holders` are the profiles or the comparisons, and `labels` their names. */
export function topAdvice(advice, holders, labels) {
  const cards = advice.map((card) => {
    const element = findingCard(card, holders[card.profile], holders.length > 1 && labels[card.profile]);
    const [named, others] = [card.also.slice(0, ALSO_NAMED), card.also.length - ALSO_NAMED];
    const also = [...named.map((index) => labels[index]), others > 0 && plural(others, "other")].filter(Boolean);
    if (also.length > 0) element.append(h("p.also", `The like holds for ${also.join(", ")}.`));
    return element;
  });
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
