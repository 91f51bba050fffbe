// The ranks of a distributed job, or several captures, side by side.

import { h, label } from "../dom.js";
import { time } from "../format.js";
import { meanStep, typicalLatency } from "../report.js";
import { legend, section, simpleTable, stackedBar } from "../widgets.js";
import { isCluster, shareParts, verdictName } from "./overview.js";

export function ranksView(report, openProfile) {
  const profiles = report.profiles.filter((profile) => profile.shares);
  if (profiles.length < 2) return null;
  const slow = new Set(report.overall.slow_ranks.map((rank) => rank.label));
  const timeColumn = (title, of) => profiles.some((it) => of(it) != null) && [title, (it) => time(of(it)), "number"];
  const hasSteps = profiles.every(({ steps }) => steps.length > 0);
  const waiting = ({ communication, steps }) =>
    communication?.wait_ns && communication.wait_ns / (hasSteps ? steps.length : 1);
  const name = (profile) => [
    h("button.link", { onclick: () => openProfile(profile) }, label(profile.label)),
    slow.has(profile.label) && h("span.chip.slow", "slow"),
  ];
  const title = isCluster(report) ? "Rank" : "Capture";
  const columns = [
    [title, name, "text"],
    ["The device's time", (profile) => stackedBar(shareParts(profile)), "wide"],
    timeColumn("Mean step", meanStep) || timeColumn("Latency", typicalLatency),
    timeColumn(hasSteps ? "Waiting, a step" : "Waiting, in all", waiting),
    ["Verdict", (profile) => verdictName(profile.verdict), "text"],
  ];
  const limit = 16;
  const rows = profiles.length > limit ? profiles.toSorted((a, b) => slow.has(b.label) - slow.has(a.label)) : profiles;
  const note = slow.size > 0 && "A slow rank is one that the others wait for";
  return section("ranks", `${title}s`, note, simpleTable(columns.filter(Boolean), rows, limit), legend(shareParts({})));
}
