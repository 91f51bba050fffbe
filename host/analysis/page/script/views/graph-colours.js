// The ways to colour the graph. Each takes the boxes in view, and gives a `key` and each part's `look`.

import { h } from "../dom.js";
import { IDENTICAL_DB, cost, decibels, deviceName, exact, percent } from "../format.js";
import { costOf, costText, costedAlike, deviceTone, groupBy, most, operatorsById, sum, wholeName } from "../report.js";
import { legend } from "../widgets.js";

const PRECISION_TONES = ["work", "dispatch", "transfer", "communication", "waiting"];
/** Errors below the rounding of fp16 get no colour. */
const FAINTEST_DB = 60;

/** Its nodes, without the model's inputs and outputs. */
export function nodesOf(part) {
  if (!part.children) return part.node == null ? [] : [part];
  return (part.nodes ??= [].concat(...part.children.map(nodesOf)));
}

const heatKey = (low, high, ...notes) => [
  h("div.heat-key.note", h("span", low), h("span", high)),
  notes.filter(Boolean).map((note) => h("p.note", note)),
];

function byTime(profile, whole, shown) {
  const byId = operatorsById(profile);
  const { measure } = costedAlike(profile)[0];
  const operatorsOf = (node) => (node.operators ?? []).map((id) => byId.get(id));
  const costOfAll = (rows) => sum(rows, (row) => (row.measure === measure ? costOf(row)?.per_run : 0));
  const costIn = (part) => (part.cost ??= part.children ? sum(part.children, costIn) : costOfAll(operatorsOf(part)));
  const total = costOfAll(profile.operators) / (1 - (profile.unlisted_share ?? 0)) || 1;
  const highest = most(shown, costIn);
  const isEstimated = measure === "time_ns" && profile.operators.some((row) => row.time_basis === "estimated");
  function look(part) {
    const own = costIn(part);
    const other = operatorsOf(part).find((row) => row.measure && row.measure !== measure);
    if (!own) return { text: other ? costText(other) : part.fused_into != null && "fused" };
    const share = part.children ? ` · ${percent(own / total)}` : "";
    return { text: (isEstimated ? "≈ " : "") + cost(own, measure) + share, heat: Math.sqrt(own / highest) };
  }
  const apart = 1 - costIn(whole) / total;
  const notes = [
    `Shares are of ${wholeName({ ...profile, ranked_by: null }, { measure })}.`,
    apart >= 0.005 && `${percent(apart)} of that is in operators that stand for no node here.`,
  ];
  return { look, key: heatKey("0", cost(highest, measure), notes.filter(Boolean).join(" ")) };
}

function byError(profile, whole) {
  const worstOf = (part) => nodesOf(part).reduce((worst, node) => Math.min(worst, node.sqnr_db ?? Infinity), Infinity);
  const floor = Math.min(Math.max(worstOf(whole), 0), 20);
  function look(part) {
    const db = worstOf(part);
    if (db === Infinity) return {};
    const heat = Math.max(0, Math.min(1, (FAINTEST_DB - db) / (FAINTEST_DB - floor)));
    return { text: (part.children && db < IDENTICAL_DB ? "worst " : "") + decibels(db), heat };
  }
  return { look, key: heatKey(decibels(FAINTEST_DB), decibels(floor), "The SQNR of each node's result.") };
}

/** A box of one kind is filled. A mixed one has a bar of its kinds, and counts the `telling` one, or else the rarest. */
function byKind(whole, { kindOf, toneOf, telling, unknown }) {
  const countsIn = (part) =>
    [...groupBy(nodesOf(part).filter(kindOf), kindOf)].sort(([, a], [, b]) => b.length - a.length);
  const tones = new Map(countsIn(whole).map(([kind, [node]], rank) => [kind, toneOf(node, rank)]));
  function look(part) {
    const counts = countsIn(part);
    if (counts.length < 2) return { text: counts[0]?.[0], tone: tones.get(counts[0]?.[0]) };
    const [named, { length }] = counts.find(([kind]) => kind === telling) ?? counts.at(-1);
    const bar = counts.map(([kind, nodes]) => ({ tone: tones.get(kind), size: nodes.length }));
    return { text: `${exact(length)} ${telling ? "on" : "in"} ${named}`, bar };
  }
  const key = legend([...tones].map(([title, tone]) => ({ title, tone })));
  return { look, key: [key, !nodesOf(whole).every(kindOf) && h("p.note", unknown)] };
}

const byDevice = (profile, whole) =>
  byKind(whole, {
    kindOf: (node) => deviceName(node.device),
    toneOf: (node) => deviceTone(profile, node.device),
    telling: "CPU",
    unknown: "A blank node may have been optimised away.",
  });

const byPrecision = (profile, whole) =>
  byKind(whole, {
    kindOf: (node) => node.precision,
    toneOf: (_, rank) => PRECISION_TONES[rank] ?? "grey",
    unknown: "Nothing states the precision of a blank node.",
  });

export const COLOURINGS = { time: byTime, error: byError, device: byDevice, precision: byPrecision };
