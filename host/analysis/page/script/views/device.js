// What kept a device from computing: gaps in its queues, and traffic with other ranks.

import { h, label } from "../dom.js";
import { bytes, decimal, exact, percent, time } from "../format.js";
import { meter, section, simpleTable } from "../widgets.js";
import { showInTimeline } from "./timeline.js";

/** A call that covers less of a gap than this doesn't explain it. */
const EXPLAINS_A_GAP = 0.1;

export const gauge = (fraction, text, tone) => [meter(fraction, tone), h("span", text)];

export function queuesView({ queues, host }) {
  const busy = (queue) => queue.busy_ns / (queue.span_ns || 1);
  const queueColumns = [
    ["Queue", (queue) => label(queue.name), "wide"],
    ["Dispatches", (queue) => exact(queue.dispatches), "number"],
    ["Gaps", (queue) => exact(queue.gaps), "number"],
    ["Idle", (queue) => time(queue.gap_ns), "number"],
    ["Its longest gap", (queue) => time(queue.max_gap_ns), "number"],
    ["Busy", (queue) => gauge(busy(queue), percent(busy(queue))), "gauge"],
  ];
  const delay =
    host?.launches && `A dispatch starts ${time(host.launches.delay_p50_ns)} after its launch, at the median`;
  return queues.length > 0 && section("queues", "Queues", delay, simpleTable(queueColumns, queues, 6));
}

function hostActivity({ host_calls: [call], duration_ns }) {
  const share = call ? call.overlap_ns / duration_ns : 0;
  if (share < EXPLAINS_A_GAP) return h("span.note", "no recorded call covers a tenth of it");
  return h("span.covering", label(call.name), h("span.note", `for ${percent(share)} of the gap`));
}

/** The stretches in which no queue ran anything. A queue's own gaps can be longer, while another one works. */
export function gapsView(profile) {
  const { host, timeline } = profile;
  const gaps = host?.gaps ?? [];
  const kept = new Set(gaps.length > 0 ? timeline?.events.map((event) => event.id) : []);
  function length({ start_ns: start, duration_ns: duration, before_event, after_event }) {
    if (!kept.has(before_event) || !kept.has(after_event)) return time(duration);
    const onclick = () => showInTimeline(profile, { start, duration, id: after_event });
    const attributes = { title: "Show it in the timeline", onclick };
    return h("button.link.linked", attributes, time(duration));
  }
  const columns = [
    ["Idle for", length, "text"],
    ["After", (gap) => label(gap.before), "half"],
    ["Before", (gap) => label(gap.after), "half"],
    gaps.some((gap) => gap.host_calls.length) && ["The host was in", hostActivity, "text"],
  ];
  const table = simpleTable(columns.filter(Boolean), gaps, 5);
  return table && section("gaps", "Longest gaps", "When no queue of any device ran anything", table);
}

export function communicationView({ communication }) {
  if (!communication) return null;
  const typeColumns = [
    ["Operation", (row) => label(row.op_type), "wide"],
    ["Calls", (row) => exact(row.calls), "number"],
    ["Elapsed", (row) => time(row.elapsed_ns), "number"],
    ["Transit", (row) => time(row.transit_ns), "number"],
    ["Waiting", (row) => time(row.wait_ns), "number"],
  ];
  const linkColumns = [
    ["Link", (link) => label(link.name), "wide"],
    ["Moved", (link) => bytes(link.bytes), "number"],
    ["Transit", (link) => time(link.transit_ns), "number"],
    ["GB/s", (link) => decimal(link.gb_per_s), "number"],
  ];
  const tables = [simpleTable(typeColumns, communication.types), simpleTable(linkColumns, communication.links)].filter(
    Boolean,
  );
  const content = tables.length > 1 ? h("div.pair.inner", tables) : tables;
  return (
    tables.length > 0 && section("communication", "Communication", `${time(communication.elapsed_ns)} in all`, content)
  );
}
