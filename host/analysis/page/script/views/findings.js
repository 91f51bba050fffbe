// Findings, the advice at the top of the page, and the banner for figures that need a caveat.

import { h } from "../dom.js";
import { percent, plural, time, words } from "../format.js";
import { groupBy } from "../report.js";
import { section } from "../widgets.js";

export const INCOMPLETE = ["truncated", "dropped_records", "skipped_rows", "graph_level_only"];
const IN_BANNER = [...INCOMPLETE, "emulated", "provider_failed"];
const ADVICE_SHOWN = 3;

/** Flags and commands are set between backticks. */
export const prose = (text) => text.split("`").map((piece, index) => (index % 2 ? h("code", piece) : piece));

export function findingCard(finding, where) {
  const { recoverable_ns: ns, recoverable_share: share } = finding;
  const bound = [ns != null && time(ns), share != null && percent(share)].filter(Boolean).join(" · ");
  const saving = bound && h("span.saving", `saves at most ${bound}`);
  return h(
    `article.finding.${finding.severity}`,
    { "data-code": finding.code },
    h("h3", h("span.severity", finding.severity), words(finding.code).replace(/\b(cpu|dram|npu)\b/i, upper), saving),
    h("p", where && h("b", where, ": "), prose(finding.message)),
    finding.advice && h("p.advice", prose(finding.advice)),
  );
}

const upper = (word) => word.toUpperCase();

export function notice(title, ...content) {
  return h("p.notice", { role: "note" }, h("b", title), h("span", content));
}

export function banner({ profiles, failures }) {
  const named = (some) => (some.length > 3 ? plural(some.length, "profile") : some.map((it) => it.label).join(", "));
  const where = (some) => profiles.length > 1 && `${named(some)}: `;
  const emulated = profiles.filter((profile) => profile.device.emulated);
  const isEstimate = (operator) => operator.time_basis === "estimated";
  const estimated = profiles.filter((profile) => profile.operators.some(isEstimate));
  const losses = profiles.flatMap((profile) =>
    profile.findings.filter(({ code }) => INCOMPLETE.includes(code)).map((finding) => ({ profile, finding })),
  );
  const lost = [...groupBy(losses, ({ finding }) => finding.code).values()].map((same) => [
    where([same[0].profile]),
    prose(same[0].finding.message),
    same.length > 1 ? ` (and ${same.length - 1} more like it) ` : " ",
  ]);
  const notices = [
    emulated.length > 0 &&
      notice("Emulated", where(emulated), "Software played the device, so its figures say nothing about hardware."),
    estimated.length > 0 &&
      notice(
        "Estimated",
        where(estimated),
        "Operators' times are derived from cycles: ",
        prose(estimated[0].estimate_basis ?? ""),
      ),
    lost.length > 0 && notice("Incomplete", lost),
    failures.map((failure) => notice("Failed", `${failure.subject}: `, prose(failure.message))),
  ];
  return notices.flat().some(Boolean) && h("div.banner", { id: "banner" }, notices);
}

/** A profile's findings, with the bounds and operators of those that are also advice. */
export const findingsOf = ({ findings, advice }) =>
  findings.map((finding) => advice.find(({ message }) => message === finding.message) ?? finding);

/** The first few things to change. Each profile's advice is ranked already, so after what concerns them all they take turns. */
export function topAdvice({ overall, profiles }) {
  const isAdvice = ({ code, advice, severity }) =>
    advice && (severity !== "info" || code.endsWith("_bound")) && !IN_BANNER.includes(code);
  const isMinor = ({ finding }) => finding.severity === "info";
  const ranked = (findings, where) => findings.map((finding, rank) => ({ finding, rank, where }));
  const ofProfile = (profile) =>
    ranked([...profile.advice, ...profile.findings.filter(isAdvice)], profiles.length > 1 && profile.label);
  const all = [profiles.length > 1 ? ranked(overall.findings.filter(isAdvice)) : [], ...profiles.map(ofProfile)];
  const byCode = groupBy(
    all.flat().sort((a, b) => !!a.where - !!b.where || a.rank - b.rank || isMinor(a) - isMinor(b)),
    ({ finding }) => finding.code,
  );
  const first = [...byCode.values()].slice(0, ADVICE_SHOWN).map(([{ finding, where }]) => findingCard(finding, where));
  return first.length > 0 && h("div.advice-row", { id: "advice", role: "region", "aria-label": "Advice" }, first);
}

export function findingsView(id, title, findings) {
  const cards = findings.map((finding) => findingCard(finding));
  return cards.length > 0 && section(id, title, null, h("div.findings", cards));
}
