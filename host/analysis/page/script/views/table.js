// Every operator: sortable, searchable, and grouped by type, module or shape.

import { fill, h, label } from "../dom.js";
import { decimal, deviceName, exact, metric, percent, plural, shape } from "../format.js";
import {
  costOf,
  costText,
  groupBy,
  hasModules,
  isMixed,
  moduleOf,
  most,
  operatorTone,
  perRunTitle,
  sum,
} from "../report.js";
import { choice, meter, section } from "../widgets.js";
import { showGroup, showOperator } from "./detail.js";
import { ofType } from "./top.js";

const FIRST_ROWS = 15;
const collator = new Intl.Collator("en", { numeric: true });

/** Operators as one row. They share a measure. */
function rollUp(name, members) {
  const { measure } = members[0];
  const [calls, total] = [sum(members, (row) => row.calls), sum(members, (row) => costOf(row)?.total)];
  const per_run = sum(members, (row) => costOf(row)?.per_run);
  const time_basis = members.some((row) => row.time_basis === "estimated") ? "estimated" : null;
  const group = {
    name,
    measure,
    calls,
    time_basis,
    operators: members.length,
    share: sum(members, (row) => row.share),
  };
  return measure ? { ...group, [measure]: { total, per_run, mean: total / (calls || 1) } } : group;
}

/** The path stops one level inside the first repeated block, such as `layer.3`, as `--by module` does. */
function moduleName(operator) {
  const levels = moduleOf(operator);
  const block = levels.findIndex((level) => /(^|[._])\d+([._]|$)/.test(level));
  return (
    levels.slice(0, block < 0 ? undefined : block + 2).join("/") || (operator.inserted ? "[inserted]" : "[top level]")
  );
}

function moduleRows({ operators }) {
  const groups = [...groupBy(operators, (row) => `${row.measure} ${moduleName(row)}`).values()];
  const measures = [...new Set(operators.map((row) => row.measure))];
  const rows = groups.map((members) => ({ ...rollUp(moduleName(members[0]), members), members }));
  return rows.sort((a, b) => measures.indexOf(a.measure) - measures.indexOf(b.measure) || b.share - a.share);
}

function groupings(profile) {
  const { operators, op_types, shapes } = profile;
  const spelt = (row) => (row.inputs ?? []).map(shape).join();
  const group = (members) => (row) => showGroup(profile, row, members(row));
  const ofShape = (row) => ofType(profile, row).filter((operator) => spelt(operator) === spelt(row));
  return {
    operator: { rows: () => operators, open: (row) => showOperator(profile, row) },
    type: op_types.some((row) => row.name) && { rows: () => op_types, open: group((row) => ofType(profile, row)) },
    module: hasModules(profile) && {
      rows: () => moduleRows(profile),
      open: group((row) => row.members),
    },
    shape: shapes.length > 0 && { rows: () => shapes, open: group(ofShape) },
  };
}

/** Columns that no row has a value for are left out. */
function columnsOf(profile, rows, by) {
  const longest = most(rows, (row) => row.share);
  const number = (key, title, value, format) => ({
    key,
    title,
    value,
    kind: "number",
    cell: (row) => format(value(row)),
  });
  const costColumn = (key, title) => ({
    ...number(key, title, (row) => costOf(row)?.[key]),
    cell: (row) => costText(row, key),
    inMeasure: true,
  });
  const ranking = profile.metrics.find(({ name }) => name === profile.ranked_by);
  const shareCell = (row) => [meter(row.share / longest, operatorTone(profile, row)), h("span", percent(row.share))];
  const hasDevices = new Set(rows.map((row) => row.device)).size > 1;
  const columns = [
    {
      key: "name",
      title: "Name",
      kind: "wide",
      value: (row) => row.name,
      cell: (row) => h("button.link", label(row.name)),
    },
    by === "operator" && { key: "type", title: "Type", kind: "text", value: (row) => row.op_type || null },
    hasDevices && { key: "device", title: "Device", kind: "text", value: (row) => deviceName(row.device) },
    number("operators", "Operators", (row) => row.operators, exact),
    number("calls", "Calls", (row) => row.calls, exact),
    costColumn("mean", "Mean call"),
    costColumn("p90", "p90"),
    number("gflops", "GFLOP/s", (row) => row.efficiency?.gflops ?? row.gflops, decimal),
    ranking &&
      number(
        "metric",
        ranking.name,
        (row) => row.metrics?.[ranking.name],
        (it) => metric(it, ranking.unit),
      ),
    costColumn("per_run", perRunTitle(profile)),
    { key: "share", title: "Share", kind: "gauge", value: (row) => row.share, cell: shareCell, inMeasure: true },
  ];
  return columns.filter((column) => column && rows.some((row) => column.value(row) != null));
}

/** Unknown values go last either way, and cycles are never ordered against time. */
function sortRows(rows, column, direction) {
  const measures = [...new Set(rows.map((row) => row.measure))];
  return rows.toSorted((first, second) => {
    const [a, b] = [column.value(first), column.value(second)];
    if (a == null || b == null) return (a == null) - (b == null);
    const apart = column.inMeasure && measures.indexOf(first.measure) - measures.indexOf(second.measure);
    return apart || direction * (typeof a === "string" ? collator.compare(a, b) : a - b);
  });
}

function searchRows(rows, query) {
  const terms = query.toLowerCase().split(/\s+/).filter(Boolean);
  const text = (row) => [row.name, row.op_type, row.device, row.module, ...(row.source_nodes ?? [])].join("\n");
  const matches = (haystack) => terms.every((term) => haystack.includes(term));
  return terms.length ? rows.filter((row) => matches(text(row).toLowerCase())) : rows;
}

export function operatorTable(profile) {
  if (profile.operators.length === 0) return null;
  const kinds = groupings(profile);
  const [head, body, status] = [h("tr"), h("tbody"), h("span.note", { role: "status" })];
  const more = h("button.more", { onclick: () => update({ limit: state.limit * 3 + 55 }) }, "Show more");
  const oninput = () => update({ limit: FIRST_ROWS });
  const search = h("input", {
    type: "search",
    placeholder: "Search names, types, nodes  ( / )",
    "aria-label": "Search",
    oninput,
  });
  const state = {};

  function group(by) {
    const rows = kinds[by].rows();
    const columns = columnsOf(profile, rows, by);
    const heading = (column) =>
      h(`th.${column.kind}`, { "data-key": column.key }, h("button", { onclick: () => sort(column) }, column.title));
    fill(head, columns.map(heading));
    update({ by, rows, columns, order: null, limit: FIRST_ROWS });
  }

  function sort(column) {
    const first = column.kind === "wide" || column.kind === "text" ? 1 : -1;
    update({ order: column, direction: state.order === column ? -state.direction : first });
  }

  function update(change) {
    const { by, rows, columns, order, direction, limit } = Object.assign(state, change);
    const found = searchRows(rows, search.value);
    const shown = (order ? sortRows(found, order, direction) : found).slice(0, limit);
    const cell = (row, column) =>
      h(`td.${column.kind}`, column.cell?.(row) ?? (column.value(row) && label(column.value(row))));
    const line = (row) =>
      h(
        "tr",
        { onclick: () => kinds[by].open(row) },
        columns.map((column) => cell(row, column)),
      );
    fill(body, shown.map(line));
    columns.forEach((column, index) => {
      head.children[index].ariaSort = column !== order ? null : direction > 0 ? "ascending" : "descending";
    });
    const share = (some) => (isMixed(profile) ? "" : ` (${percent(sum(some, (row) => row.share))})`);
    const matching = found.length < rows.length && `, ${exact(found.length)} matching${share(found)}`;
    fill(status, plural(rows.length, by), matching, `, ${exact(shown.length)} shown${share(shown)}`);
    more.hidden = shown.length === found.length;
  }

  const titles = [
    ["operator", "Operator"],
    ["type", "Type"],
    ["module", "Module"],
    ["shape", "Shape"],
  ];
  const tools = h(
    "div.tools",
    search,
    choice(
      "Group by",
      titles.filter(([by]) => kinds[by]),
      group,
    ),
  );
  const table = h("div.scroll", h("table.clickable", h("thead", head), body));
  const note = isMixed(profile) && "Cycles and time each have their own shares";
  return section("operators", "All operators", note, tools, table, h("footer", status, more));
}
