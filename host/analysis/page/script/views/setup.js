// What was measured, and how.

import { h } from "../dom.js";
import { bytes, count, decimal, exact, fixed, time } from "../format.js";
import { deviceText } from "../report.js";
import { facts, part, section } from "../widgets.js";
import { metricFacts } from "./detail.js";
import { overheadText } from "./latency.js";
import { compilationFacts } from "./placement.js";

export const fileName = (path) => path.split(/[\\/]/).filter(Boolean).at(-1) ?? path;

/** A model from the hub is `REPO:FILE`, and most such files are called `model.onnx`. */
export const modelTitle = (name) => /^([^:]{2,}):/.exec(name)?.[1] ?? fileName(name);

const optional = (value, format) => value != null && format(value);

export function modelFacts(model) {
  const inputs = model.inputs.map(({ name, element_type, shape, value }) =>
    h("div", `${name} ${element_type}[${shape.join("×")}]`, value != null && ` = ${value}`),
  );
  return facts([
    ["File", model.name],
    ["SHA-256", model.sha256.slice(0, 16)],
    ["Revision", model.revision?.slice(0, 12)],
    ["Weights", [optional(model.weight_bytes, bytes), model.precision].filter(Boolean).join(", ")],
    ["Nodes", exact(model.nodes)],
    ["Nodes in branches or loops", optional(model.nested_nodes, exact)],
    ["Multiply-accumulates", optional(model.macs, count)],
    ["Inputs", inputs.length > 0 && h("div.names", inputs)],
  ]);
}

function sessionFacts({ live, precision }) {
  const cores = (value) => optional(value, (number) => `${fixed(number, 2)} of ${live.disturbance.cores} cores`);
  return facts([
    ["Load", optional(live.load_ns, time)],
    ["Compile", optional(live.compile_ns, (ns) => time(ns) + (live.compile_cached ? ", from the cache" : ""))],
    ["First run", time(live.first_run_ns)],
    ["Latency with tensors on the device", optional(live.on_device_latency_ns?.p50, time)],
    ["Runs a second", optional(live.throughput_per_s, decimal)],
    ["Samples a second", optional(live.samples_per_s, decimal)],
    ["Requests in flight", live.requests_in_flight],
    ["Profiling adds", overheadText(live)],
    ["Other processes took", cores(live.disturbance?.other_cores)],
    ["Peak memory", optional(live.peak_memory_bytes, bytes)],
    ["Precision", precision],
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

export function machineFacts({ host, cpu, logical_cores, os, arch, power_source, power_profile }) {
  const power = [power_source, power_profile].filter(Boolean).join(", ");
  return facts([
    ["Host", host],
    ["CPU", cpu],
    ["Logical cores", logical_cores],
    ["System", `${os} ${arch}`],
    ["Power", power],
  ]);
}

export function setupView(report, profile) {
  const model = profile.model ?? report.model;
  const machine = profile.machine ?? report.machine;
  const parts = [
    part("Source", captureFacts(profile)),
    part("Session", profile.live && sessionFacts(profile)),
    part("Compilation", profile.compiled && compilationFacts(profile.compiled)),
    part("Vendor figures", metricFacts(profile, profile.figures)),
    part("Model", model && modelFacts(model)),
    part("Machine", machine && machineFacts(machine)),
  ];
  return section("setup", "Set-up", null, h("div.columns", parts));
}
