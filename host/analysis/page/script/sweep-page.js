// The page of `wmk sweep`: the best settings, charts of latency and throughput, and every setting's figures.

import { followAddress } from "./address.js";
import { h, label } from "./dom.js";
import { UNKNOWN, bytes, decibels, decimal, exact, joules, percent, plural, time, words } from "./format.js";
import { showPage, writtenBy } from "./frame.js";
import { defineDetail, openDetail, syncDetail } from "./panel.js";
import { deviceText } from "./report.js";
import { facts, figure, part, prose, section, simpleTable } from "./widgets.js";
import { bannerView } from "./views/banner.js";
import { findingsView, gatesView } from "./views/findings.js";
import { machineFacts, modelFacts, modelTitle } from "./views/setup.js";
import { STAND_IN } from "./views/sustained.js";
import { sweepCharts } from "./views/sweep-chart.js";

const SETTINGS_SHOWN = 64;

const showSetting = (setting) => openDetail("setting", setting.index, "");
const latencyText = ({ latency_ns, device }) => (latency_ns && device.simulated ? "≈ " : "") + time(latency_ns?.p50);
const intervalText = ({ latency_ns: it }) => (it?.low == null ? null : `${time(it.low)} to ${time(it.high)}`);
const energyText = (setting) => joules(setting.joules_per_sample);
const compileText = ({ compile_ns, compile_cached }) => time(compile_ns) + (compile_cached ? " (cached)" : "");

function winnerRow(caption, winners, valueOf) {
  if (winners.length === 0) return null;
  const [first, ...tied] = winners;
  const names = winners.map((setting) => h("button.link", { onclick: () => showSetting(setting) }, setting.name));
  const tie = tied.length > 0 && `A tie: ${plural(winners.length, "setting")} can't be told apart`;
  const command = h("code.command", first.command);
  return h("div.summary.winner", figure("best", caption, valueOf(first), tie), h("div", h("h3", names), command));
}

function settingsView({ settings, varied, best, best_throughput, best_energy, frontier, ranking, energy_channel }) {
  const won = (indices, title, { index }) => indices.includes(index) && (indices.length > 1 ? `tied: ${title}` : title);
  const remarks = (it) =>
    [
      won(best, "lowest latency", it),
      won(best_throughput, "most samples/s", it),
      won(best_energy, "least energy", it),
      frontier.includes(it.index) && "unbeaten",
      it.failure && "failed",
      it.broken && "breaks the outputs",
      it.stopped_early && "stopped early",
      it.device.emulated && "emulated",
    ].filter(Boolean);
  const figures = (title, value, cell) => settings.some((it) => value(it) != null) && [title, cell, "number"];
  const valueColumn = (key) => [
    key,
    (it) => h("button.link", { onclick: () => showSetting(it) }, label(it.values[key] ?? UNKNOWN)),
    "text",
  ];
  const columns = [
    ...varied.map(valueColumn),
    ["", (it) => [remarks(it).map((text) => h("span.chip", text)), prose(it.failure?.split("\n")[0])], "remarks"],
    figures("Latency", (it) => it.latency_ns, latencyText),
    figures("95% interval", intervalText, (it) => intervalText(it) ?? UNKNOWN),
    figures(
      "First token",
      (it) => it.time_to_first_token_ns,
      (it) => time(it.time_to_first_token_ns),
    ),
    figures(
      "Tokens/s",
      (it) => it.tokens_per_s,
      (it) => decimal(it.tokens_per_s),
    ),
    figures(
      "Samples/s",
      (it) => it.samples_per_s,
      (it) => decimal(it.samples_per_s),
    ),
    figures(
      "Sustained",
      (it) => it.sustained,
      (it) => time(it.sustained?.sustained_ns),
    ),
    figures("Energy", (it) => it.joules_per_sample, energyText),
    figures(
      "Peak memory",
      (it) => it.peak_memory_bytes,
      (it) => bytes(it.peak_memory_bytes),
    ),
    figures("Compile", (it) => it.compile_ns, compileText),
    figures(
      "Fit",
      (it) => it.fit,
      (it) => (it.fit ? words(it.fit) : UNKNOWN),
    ),
    figures(
      "Fallbacks",
      (it) => it.fallbacks,
      (it) => exact(it.fallbacks),
    ),
    figures(
      "SQNR",
      (it) => it.sqnr_db,
      (it) => decibels(it.sqnr_db),
    ),
    figures(
      "Same answer",
      (it) => it.agreement,
      (it) => percent(it.agreement),
    ),
  ];
  const covers = settings.flatMap((it) => it.energy).find((it) => it.channel === energy_channel)?.covers;
  const notes = [
    covers && `Energy is of a sample, by ${energy_channel}, which covers ${covers}`,
    frontier.length > 0 && "Unbeaten: no other is better on time, energy and accuracy together",
    settings.some((it) => it.sustained?.stand_in) && STAND_IN,
  ];
  const rows = ranking.length > 0 ? ranking.map((index) => settings[index]) : settings;
  const table = simpleTable(columns.filter(Boolean), rows, SETTINGS_SHOWN);
  return section("settings", "Settings", notes.filter(Boolean).join(" · "), table);
}

function describeSetting(setting) {
  const { name, device, failure, command, rounds_ns, samples_per_s, latency_ns } = setting;
  const figures = facts([
    ["Latency", latency_ns && latencyText(setting)],
    ["95% interval", intervalText(setting)],
    ["Samples a second", samples_per_s && decimal(samples_per_s)],
    ["Median of each round", rounds_ns.map((ns) => time(ns)).join(", ")],
  ]);
  return {
    title: name,
    chips: [deviceText(setting), device.emulated && "emulated", device.simulated && "simulated"],
    parts: [
      part("Why it failed", failure && h("p.lines", prose(failure))),
      part("Why it can't win", setting.broken && h("p", prose(setting.broken))),
      part("Figures", figures),
      part("Machine", setting.machine?.host && machineFacts(setting.machine)),
      part("To run it alone", h("code.command", command)),
    ],
  };
}

export function showSweep(sweep) {
  const { settings, varied, model, machine } = sweep;
  settings.forEach((setting, index) => {
    Object.assign(setting, { index, name: varied.map((key) => `${key}=${setting.values[key]}`).join(" ") });
  });
  defineDetail("setting", (index) => settings[index] && describeSetting(settings[index]));
  const winners = (indices) => indices.map((index) => settings[index]);
  const rows = [
    winnerRow("Lowest latency", winners(sweep.best), latencyText),
    winnerRow("Most samples a second", winners(sweep.best_throughput), (it) => decimal(it.samples_per_s)),
    winnerRow("Least energy", winners(sweep.best_energy), energyText),
  ];
  const setup = [part("Model", model && modelFacts(model)), part("Machine", machine && machineFacts(machine))];
  const views = [
    bannerView(sweep.page.banner),
    gatesView(sweep.gates),
    section(
      "overview",
      "Overview",
      null,
      rows.some(Boolean) ? rows : h("p.summary.winner", "No setting can be ranked."),
    ),
    sweepCharts(sweep, showSetting),
    settingsView(sweep),
    findingsView(sweep.findings),
    setup.some(Boolean) && section("setup", "Set-up", null, h("div.columns", setup)),
  ];
  showPage(`Sweep of ${model ? modelTitle(model.name) : varied.join(", ")}`, writtenBy(sweep), views);
  followAddress(syncDetail);
}
