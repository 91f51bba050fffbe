// What was measured, and how.

import { h } from "../dom.js";
import { bytes, count, decimal, exact, time } from "../format.js";
import { deviceText } from "../report.js";
import { facts, section } from "../widgets.js";
import { metricFacts, part } from "./detail.js";

export const fileName = (path) => path.split(/[\\/]/).filter(Boolean).at(-1) ?? path;

const optional = (value, format) => value != null && format(value);

function modelFacts(model) {
  const inputs = model.inputs.map((input) => h("div", `${input.name} ${input.element_type}[${input.shape.join("×")}]`));
  return facts([
    ["File", fileName(model.name)],
    ["SHA-256", model.sha256.slice(0, 16)],
    ["Nodes", exact(model.nodes)],
    ["Multiply-accumulates", optional(model.macs, count)],
    ["Inputs", inputs.length > 0 && inputs],
  ]);
}

function sessionFacts(live) {
  return facts([
    ["Load", optional(live.load_ns, time)],
    ["Compile", optional(live.compile_ns, time)],
    ["First run", time(live.first_run_ns)],
    ["Throughput", optional(live.throughput_per_s, (rate) => `${decimal(rate)} /s`)],
    ["Peak memory", optional(live.peak_memory_bytes, bytes)],
    ["Precision", live.precision],
    ...Object.entries(live.options),
  ]);
}

function captureFacts(profile) {
  const { source, runs, versions } = profile;
  const files = source?.files ?? [];
  const named = [...files.slice(0, 4).map(fileName), files.length > 4 && `and ${files.length - 4} more`];
  return facts([
    ["Device", deviceText(profile)],
    ["Plugin", `${profile.plugin} ${profile.plugin_version}`],
    ...Object.entries(versions),
    [
      "Profiled runs",
      optional(
        runs.measured,
        (measured) => exact(measured) + (runs.warmup ? `, after ${exact(runs.warmup)} of warm-up` : ""),
      ),
    ],
    ["Files", files.length > 0 && named.map((name) => h("div", name))],
  ]);
}

function machineFacts({ cpu, logical_cores, os, arch, power_source, power_profile }) {
  const power = [power_source, power_profile].filter(Boolean).join(", ");
  return facts([
    ["CPU", cpu],
    ["Logical cores", logical_cores],
    ["System", `${os} ${arch}`],
    ["Power", power],
  ]);
}

export function setupView({ model, machine }, profile) {
  const parts = [
    part("Source", captureFacts(profile)),
    part("Session", profile.live && sessionFacts(profile.live)),
    part("Vendor figures", metricFacts(profile, profile.figures)),
    part("Model", model && modelFacts(model)),
    part("Machine", machine && machineFacts(machine)),
  ];
  return section("setup", "Set-up", null, h("div.columns", parts));
}
