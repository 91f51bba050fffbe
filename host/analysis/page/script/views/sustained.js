// What `--duration` adds: latency and a sensor over time, the accelerator's use, and energy.

import { linearAxis, plot } from "../chart.js";
import { fill, h, label, svg } from "../dom.js";
import {
  UNKNOWN,
  bytes,
  decimal,
  fixed,
  joules,
  percent,
  plural,
  signed,
  tickFormat,
  time,
  watts,
  words,
} from "../format.js";
import { most } from "../report.js";
import { facts, pair, part, prose, section, simpleTable } from "../widgets.js";

export const STAND_IN = "Stand-in sensors: files under WMK_DEVICE_TREE were read, and not the machine";

const PACES = { unexplained: "an unexplained slowdown", busy_machine: "slowed by a busy machine" };
const READINGS = {
  temperature: (celsius) => `${Math.round(celsius)} °C`,
  power: (value) => watts(value),
  clock: (mhz) => `${decimal(mhz)} MHz`,
  busy_share: (share) => percent(share),
  memory: (size) => bytes(size),
};

/** `values` has one for each window, or null. */
function overTime({ windows, duration_ns }, values, { description, format, tickFor, guide }) {
  const middles = windows.map((window) => window.start_ns + window.duration_ns / 2);
  const points = middles.map((at, index) => [at, values[index]]).filter(([, value]) => value != null);
  const dot = (x, y, [at, value]) =>
    svg("circle.dot", { cx: x(at), cy: y(value), r: 2 }, svg("title", `${time(at)}: ${format(value)}`));
  return plot({
    description,
    across: linearAxis(0, duration_ns, 6, tickFormat),
    up: linearAxis(0, most(values, (value) => value) * 1.08 || 1, 4, tickFor ?? (() => format), 0),
    acrossTitle: "time",
    marks: (x, y, { left, right }) => [
      guide != null && svg("line.guide", { x1: left, x2: right, y1: y(guide), y2: y(guide) }),
      svg("polyline.series", { points: points.map(([at, value]) => `${x(at)},${y(value)}`).join(" ") }),
      points.map((point) => dot(x, y, point)),
    ],
  });
}

function speedView(sustained) {
  const { first_ns, sustained_ns, runs, pace, windows } = sustained;
  const figures = [`${time(first_ns)} at first`, `${time(sustained_ns)} sustained`, plural(runs, "run")];
  const medians = windows.map((window) => window.latency_ns.p50);
  const chart = { description: "The median latency over time", format: time, tickFor: tickFormat, guide: first_ns };
  const note = [...figures, PACES[pace] ?? pace ?? "not judged"].join(" · ");
  return section("sustained", "Sustained speed", note, overTime(sustained, medians, chart));
}

function sensorsView(sustained) {
  const order = Object.keys(READINGS);
  const place = ({ quantity }) => (order.includes(quantity) ? order.indexOf(quantity) : order.length);
  const highest = ({ values }) => most(values, (value) => value);
  const sensors = sustained.sensors.toSorted((a, b) => place(a) - place(b) || highest(b) - highest(a));
  if (sensors.length === 0) return null;
  const nameOf = ({ quantity, channel }) => `${words(quantity)}: ${channel}`;
  const [holder, picker] = [h("div"), h("select", { "aria-label": "Sensor", onchange: draw })];
  function draw() {
    const sensor = sensors[Math.max(picker.selectedIndex, 0)];
    const chart = { description: `${nameOf(sensor)}, over time`, format: READINGS[sensor.quantity] ?? decimal };
    fill(holder, overTime(sustained, sensor.values, chart));
  }
  picker.append(...sensors.map((sensor) => h("option", nameOf(sensor))));
  draw();
  return section("sensors", "Sensors", sustained.stand_in && STAND_IN, picker, holder);
}

function energyTable(energy) {
  const column = (title, key, format) =>
    energy.some((it) => it[key] != null) && [title, (it) => format(it[key]), "number"];
  const columns = [
    ["Channel", (it) => label(it.channel), "text"],
    [
      "Covers",
      (it) => [it.covers, it.problem && h("div.note", prose(`${words(it.problem[0])}${it.problem.slice(1)}`))],
      "remarks",
    ],
    column("Power", "watts", watts),
    column("Idle", "idle_watts", watts),
    column("A run", "joules_per_run", joules),
    column("A run, less idle", "net_joules_per_run", joules),
    column("A token", "joules_per_token", joules),
    column("A token, less idle", "net_joules_per_token", joules),
    column("Noise", "noise", (share) => (share == null ? UNKNOWN : `±${percent(share)}`)),
  ];
  return simpleTable(columns.filter(Boolean), energy);
}

function acceleratorFacts({ channel, busy_share, clock_mhz, memory_bytes }) {
  const figures = facts([
    ["Busy", busy_share != null && percent(busy_share)],
    ["Clock", clock_mhz != null && READINGS.clock(clock_mhz)],
    ["Memory", memory_bytes != null && bytes(memory_bytes)],
  ]);
  return part(`Use of ${channel}`, figures);
}

export function sustainedViews({ sustained, energy, accelerator_use }) {
  if (!sustained) return null;
  const notes = [
    sustained.stand_in && STAND_IN,
    energy.length > 1 && "Channels may overlap, so don't add them",
    energy.length === 0 && "The machine has no energy sensor, and nothing is estimated",
  ];
  const note = notes.filter(Boolean).join(" · ");
  return [
    pair(speedView(sustained), sensorsView(sustained)),
    section("energy", "Energy", note, energyTable(energy), accelerator_use.map(acceleratorFacts)),
  ];
}

/** Each of `changes` may have `whose`, which names its two sides. */
export function energyChangesView(changes) {
  const change = (value) => signed(value, (size) => `${fixed(size, 1)}%`);
  const columns = [
    changes.some((it) => it.whose) && ["Providers", (it) => label(it.whose), "text"],
    ["Channel", (it) => label(it.channel), "text"],
    ["Covers", (it) => it.covers, "remarks"],
    ["A run", (it) => `${joules(it.before)} → ${joules(it.after)}`, "number"],
    ["Change", (it) => change(it.percent), "number"],
    ["95% interval", (it) => `${change(it.low_percent)} to ${change(it.high_percent)}`, "number"],
    ["Verdict", (it) => words(it.verdict), "text"],
  ];
  const note = changes.some((it) => it.stand_in) ? STAND_IN : "The idle draw included";
  return (
    changes.length > 0 && section("energies", "Energy compared", note, simpleTable(columns.filter(Boolean), changes))
  );
}

export function providersEnergyView({ side_by_side: table }) {
  const providers = table?.providers ?? [];
  const named = (provider) =>
    provider.energy.map((it) => ({ ...it, whose: `${providers[0].label} → ${provider.label}` }));
  return energyChangesView(providers.flatMap(named));
}
