// The headline of a language model: how soon the first token comes, how fast the rest do, and what they carry.

import { h, label } from "../dom.js";
import { bytes, decimal, exact, percent, plural, time, words } from "../format.js";
import { providerOf, rankText, shownName, wholeName } from "../report.js";
import { figure, meter, prose, section, simpleTable } from "../widgets.js";
import { showOperator } from "./detail.js";

const OPERATORS_A_PHASE = 5;

const stageName = (profile) => profile.component ?? profile.label;

function stageTable(profiles) {
  const columns = [
    ["Phase", (it) => words(it.phase), "text"],
    ["Stage", (it) => label(stageName(it)), "wide"],
    ["Runs", (it) => exact(it.stage.runs), "number"],
    ["Each", (it) => time(it.latency_ns.p50 ?? it.latency_ns.mean), "number"],
    ["Of its phase", (it) => percent(it.stage.share), "number"],
  ];
  const stages = profiles.filter((profile) => profile.stage?.share != null);
  return stages.length > 0 && simpleTable(columns, stages);
}

function phaseOperators(profile) {
  const rows = profile.operators.slice(0, OPERATORS_A_PHASE);
  const bar = (row) => {
    const figures = [h("span.number", rankText(profile, row)), h("span.number.share", percent(row.share))];
    const onclick = () => showOperator(profile, row);
    return h("li", h("button.bar", { onclick }, label(shownName(row)), meter(row.share / rows[0].share), figures));
  };
  const name = words(profile.phase) + (profile.stage ? `, ${stageName(profile)}` : "");
  const heading = h("h3.caption", `${name}: top operators, with their share of ${wholeName(profile)}`);
  return h("div", heading, h("ol.bars", rows.map(bar)));
}

export function llmView({ llm, profiles }) {
  if (!llm) return null;
  // The report's headline is that of the first provider with times.
  const first = profiles.find((profile) => profile.tokens_per_s != null) ?? profiles[0];
  const phases = profiles.filter((it) => it.phase && providerOf(it) === providerOf(first) && it.operators.length > 0);
  const about = first?.device.simulated ? "≈ " : "";
  const { time_to_first_token_ns: firstToken, tokens_per_s: rate } = llm;
  const figures = [
    firstToken != null &&
      figure(
        "first-token",
        "Time to first token",
        about + time(firstToken),
        `for a prompt of ${plural(llm.prompt_tokens, "token")}`,
      ),
    rate != null && figure("rate", "Tokens a second", about + decimal(rate), `at a context of ${exact(llm.context)}`),
    llm.weight_bytes != null && figure("weights", "Weights", bytes(llm.weight_bytes)),
    figure(
      "cache",
      "KV cache",
      bytes(llm.cache_bytes),
      llm.shared_buffers ? "updated in place" : "copied at each step",
    ),
  ];
  return section(
    "llm",
    "Generating text",
    first && providerOf(first) && `On ${providerOf(first)}`,
    h("div.figures", figures),
    stageTable(profiles.filter((it) => providerOf(it) === providerOf(first))),
    llm.decode_limit && h("p.limit", prose(llm.decode_limit)),
    phases.length > 0 && h("div.pair.inner.even", phases.map(phaseOperators)),
  );
}
