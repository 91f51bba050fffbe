// What kept a device from computing: gaps in its queues, and traffic with other ranks.

import { h, label } from "../dom.js";
import { bytes, decimal, exact, percent, time } from "../format.js";
import { meter, section, simpleTable } from "../widgets.js";

export const gauge = (fraction, text, tone) => [meter(fraction, tone), h("span", text)];

export function queuesView({ queues, host }) {
  const busy = (queue) => queue.busy_ns / (queue.span_ns || 1);
  const queueColumns = [
    ["Queue", (queue) => label(queue.name), "wide"],
    ["Dispatches", (queue) => exact(queue.dispatches), "number"],
    ["Gaps", (queue) => exact(queue.gaps), "number"],
    ["Idle", (queue) => time(queue.gap_ns), "number"],
    ["Longest gap", (queue) => time(queue.max_gap_ns), "number"],
    ["Busy", (queue) => gauge(busy(queue), percent(busy(queue))), "gauge"],
  ];
  const gaps = host?.gaps ?? [];
  const gapColumns = [
    ["Longest gaps", (gap) => time(gap.duration_ns), "text"],
    ["After", (gap) => label(gap.before), "half"],
    ["Before", (gap) => label(gap.after), "half"],
    gaps.some((gap) => gap.host_calls.length) && [
      "The host was in",
      ({ host_calls: [call] }) => call && label(call.name),
      "text",
    ],
  ];
  const delay =
    host?.launches && `A dispatch starts ${time(host.launches.delay_p50_ns)} after its launch, at the median`;
  const tables = [simpleTable(queueColumns, queues, 6), simpleTable(gapColumns.filter(Boolean), gaps, 5)];
  return tables.some(Boolean) && section("queues", "Queues", delay, tables);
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
