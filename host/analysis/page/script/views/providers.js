// The providers of one run side by side: their latency, their outputs, and who wins which layer.

import { h, label } from "../dom.js";
import { UNKNOWN, cost, decimal, deviceName, exact, percent, plural, time } from "../format.js";
import { defineDetail, openDetail } from "../panel.js";
import { groupBy, most, providerOf, typicalLatency } from "../report.js";
import { facts, meter, part, prose, section, simpleTable } from "../widgets.js";
import { operatorButton } from "./detail.js";

export const partCost = (part) => (part ? (part.estimated ? "≈ " : "") + cost(part.cost, part.measure) : UNKNOWN);

export function partFacts(side) {
  return facts([
    ["Cost", partCost(side)],
    ["Varies by", side.spread != null && cost(side.spread, side.measure)],
    ["Of its side's operator cost", percent(side.share)],
    ["Type", side.op_type],
    ["Device", side.devices.map(deviceName).join("+")],
  ]);
}

function outputText({ label: name, outputs }, reference) {
  if (name === reference) return "the reference";
  const gravity = (output) => (output.non_finite ? Infinity : (output.relative_error ?? Infinity));
  const [worst] = outputs.toSorted((a, b) => gravity(b) - gravity(a) || 0);
  if (!worst) return UNKNOWN;
  if (worst.problem) return prose(worst.problem);
  if (worst.non_finite) return `${plural(worst.non_finite, "element")} NaN or infinite`;
  if (worst.max_absolute_error === 0) return "identical";
  const relative = worst.relative_error == null ? "" : `relative error ${worst.relative_error.toExponential(1)}, `;
  return `${relative}at most ${worst.max_absolute_error.toExponential(1)} apart`;
}

function contenders({ providers, reference, layers }, profileOf, openProfile) {
  const real = providers.map(profileOf).filter((profile) => !profile.device.emulated);
  const slowest = most(real, typicalLatency);
  const latency = (profile) =>
    profile.device.emulated ? h("span.note", "emulated, so it wins nothing") : meter(typicalLatency(profile) / slowest);
  const columns = [
    ["Provider", (it) => h("button.link", { onclick: () => openProfile(profileOf(it)) }, label(it.label)), "text"],
    ["Latency", (it) => time(typicalLatency(profileOf(it))), "number"],
    ["", (it) => latency(profileOf(it)), "wide"],
    layers.length > 0 && ["Layers won", (it) => exact(it.wins), "number"],
    reference && [`Outputs against ${reference}`, (it) => outputText(it, reference), "number"],
  ];
  return simpleTable(columns.filter(Boolean), providers);
}

/** Times share one scale. Cycles and the emulator's figures get no bar, since they can't be held against them. */
function layerTable({ providers, layers }) {
  const timeOf = (part, index) => (part?.measure === "time_ns" && providers[index].wins != null ? part.cost : null);
  const longest = layers.reduce((best, { parts }) => Math.max(best, ...parts.map(timeOf)), 0);
  const column = (provider, index) => {
    const cell = ({ parts, winner }) => {
      const hasWon = winner === provider.label;
      const bar = provider.wins != null && meter(timeOf(parts[index], index) / longest, hasWon ? "work" : "grey");
      return [h(hasWon ? "b.cost" : "span.cost", partCost(parts[index])), bar];
    };
    return [provider.label, cell, "contest"];
  };
  const winner = layers.some((layer) => layer.winner) && ["Winner", (layer) => layer.winner ?? UNKNOWN, "text"];
  const name = (layer) =>
    h("button.link", { onclick: () => openDetail("layer", layers.indexOf(layer), "") }, label(layer.name));
  const columns = [["Layer", name, "wide"], ...providers.map(column), winner];
  return simpleTable(columns.filter(Boolean), layers, 10);
}

export function defineLayerDetails({ side_by_side: table, profiles }) {
  defineDetail("layer", (index) => {
    const layer = table?.layers[index];
    const side = (piece, place) => {
      const profile = profiles.find((it) => it.label === table.providers[place].label);
      if (!piece || !profile) return null;
      const operators = profile.operators.filter((operator) => piece.operators.includes(operator.name));
      const links = operators.map((operator) => h("li", operatorButton(profile, operator)));
      return part(profile.label, partFacts(piece), h("ul.names", links));
    };
    return (
      layer && { title: layer.name, chips: [layer.winner && `${layer.winner} wins`], parts: layer.parts.map(side) }
    );
  });
}

/** A language model has no layers in common, but each provider has its two rates. */
function phaseTable({ llm, profiles }) {
  const places = [...groupBy(profiles, providerOf)];
  const rate = (phase, [, own]) => own.find((it) => it.phase === phase && it.tokens_per_s != null)?.tokens_per_s;
  const columns = [
    ["Provider", ([name]) => label(name ?? ""), "wide"],
    ["Prefill, tokens/s", (place) => decimal(rate("prefill", place)), "number"],
    ["Decode, tokens/s", (place) => decimal(rate("decode", place)), "number"],
  ];
  return llm && places.length > 1 && simpleTable(columns, places);
}

export function providersView(report, openProfile) {
  const { side_by_side: table, profiles, page } = report;
  const profileOf = (provider) => profiles.find((profile) => profile.label === provider.label);
  const isWhole = table?.providers.every(profileOf);
  const content = [
    ...page.fastest.map((sentence) => h("p.fastest", sentence)),
    phaseTable(report),
    isWhole && contenders(table, profileOf, openProfile),
    isWhole && layerTable(table),
  ];
  const note =
    table?.layers.length > 0 && "Operators are aligned through the model's nodes; only a clear lead is a win";
  return content.some(Boolean) && section("providers", "Providers side by side", note, content);
}
