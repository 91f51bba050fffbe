// The banner at the top of a page, for figures that need a caveat.

import { h } from "../dom.js";
import { plural } from "../format.js";
import { groupBy } from "../report.js";
import { prose } from "./findings.js";

/** The banner's title for each finding that it shows, the gravest first. */
export const BANNER_TITLES = {
  busy_machine: "Busy machine",
  emulated: "Emulated",
  simulated: "Simulated",
  estimated: "Estimated",
  shares_only: "Shares only",
  truncated: "Incomplete",
  dropped_records: "Incomplete",
  skipped_rows: "Incomplete",
  graph_level_only: "Incomplete",
};
/** Their advice says how far to trust the page, so it is shown too. */
const WITH_ADVICE = ["busy_machine", "simulated"];
const LABELS_NAMED = 3;

const notice = (title, ...content) => h("p.notice", { role: "note" }, h("b", title), h("span", content));

function banner(...notices) {
  return notices.flat().some(Boolean) && h("div.banner", { id: "banner" }, notices);
}

/** One notice for each code. `parts` are `{ label, findings }`, and are named unless the caveat holds for all. */
function caveats(parts) {
  const found = parts.flatMap((part) => part.findings.map((finding) => ({ part, finding })));
  const byCode = groupBy(found, ({ finding }) => finding.code);
  const noticeOf = (code) => {
    const [{ part: first, finding }, ...others] = byCode.get(code);
    const isAlike = others.every((other) => other.finding.message === finding.message);
    const labels = [...new Set([first, ...(isAlike ? others.map(({ part }) => part) : [])])].map((part) => part.label);
    const where = labels.length > LABELS_NAMED ? plural(labels.length, "profile") : labels.join(", ");
    return notice(
      BANNER_TITLES[code],
      labels.length < parts.length && `${where}: `,
      prose(WITH_ADVICE.includes(code) ? `${finding.message} ${finding.advice ?? ""}` : finding.message),
      !isAlike && ` (and ${others.length} more like it)`,
    );
  };
  return Object.keys(BANNER_TITLES).flatMap((code) => (byCode.has(code) ? noticeOf(code) : []));
}

/** A profile's findings, and one for times that were derived from cycles. */
function withEstimate({ label, findings, operators, device, estimate_basis }) {
  const isDerived = !device.simulated && operators.some((operator) => operator.time_basis === "estimated");
  const estimate = { code: "estimated", message: `Operators' times are derived from cycles: ${estimate_basis ?? ""}` };
  return { label, findings: isDerived ? [estimate, ...findings] : findings };
}

export function reportBanner({ profiles, failures }) {
  const failed = failures.map((failure) => notice("Failed", `${failure.subject}: `, prose(failure.message)));
  return banner(caveats(profiles.map(withEstimate)), failed);
}

export function diffBanner({ comparisons }) {
  return banner(caveats(comparisons.map(({ after, findings }) => ({ label: after.label, findings }))));
}

export function sweepBanner({ interrupted, findings }) {
  const early = interrupted && notice("Interrupted", "The sweep was stopped early. It holds what had been measured.");
  return banner(caveats([{ findings }]), early);
}
