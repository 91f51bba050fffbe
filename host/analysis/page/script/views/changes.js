// How each operator's cost changed between the two sides of a comparison.

import { recall } from "../address.js";
import { dataTable, nameColumn, numberColumn } from "../data-table.js";
import { fill, h, label } from "../dom.js";
import { UNKNOWN, cost, deviceName, exact, fixed, percent, signed } from "../format.js";
import { defineDetail, openDetail } from "../panel.js";
import { groupBy, most, sum } from "../report.js";
import { choice, facts, meter, nameList, part, prose, section, simpleTable } from "../widgets.js";
import { partCost, partFacts } from "./providers.js";

const CHANGE_FILTERS = {
  All: () => true,
  Added: (row) => row.status === "added",
  Removed: (row) => row.status === "removed",
  Moved: (row) => row.changed_device,
};
const CHANGE_GROUPS = { type: (row) => changedType(row) || "[untyped]", module: (row) => row.module ?? "[top level]" };

const changedType = (row) => row.after?.op_type || row.before?.op_type;
const devicesOf = ({ devices }) => devices.map(deviceName).join("+");

/** Costs where both sides count alike, and else shares. */
function changeScale({ operators_in: measure }) {
  const points = (size) => `${fixed(size * 100, 1)} points`;
  return {
    changeOf: (row) => (measure ? row.change : row.share_change),
    sideOf: (side) => (measure ? side?.cost : side?.share),
    sideText: (side) => (measure || side?.share == null ? partCost(side) : percent(side.share)),
    spell: (value) => signed(value, (size) => (measure ? cost(size, measure) : points(size))),
  };
}

function remark({ status, changed_device, before, after, within_noise, members }) {
  if (members) return within_noise ? "within noise" : null;
  if (status !== "aligned") return status;
  if (changed_device) return `${devicesOf(before)} → ${devicesOf(after)}`;
  if (before.operators.length !== after.operators.length)
    return `${before.operators.length} → ${after.operators.length} kernels`;
  return within_noise ? "within noise" : null;
}

/** Sums of rows, the largest change first. A sum is within the noise if each of its rows is. */
function changeGroups(comparison, rows, by) {
  const { operators_in: measure } = comparison;
  const known = (items, of) => (items.some((item) => of(item) != null) ? sum(items, of) : null);
  const side = (parts) => ({
    measure,
    cost: known(parts, (it) => (measure && it?.measure === measure ? it.cost : null)),
    share: known(parts, (it) => it?.share),
    estimated: parts.some((it) => it?.estimated),
  });
  const group = ([name, members]) => ({
    name,
    members,
    before: side(members.map((row) => row.before)),
    after: side(members.map((row) => row.after)),
    change: known(members, (row) => row.change),
    share_change: known(members, (row) => row.share_change),
    within_noise: members.every((row) => row.within_noise),
  });
  const size = (row) => Math.abs(changeScale(comparison).changeOf(row));
  return [...groupBy(rows, CHANGE_GROUPS[by])]
    .map(group)
    .sort((a, b) => a.within_noise - b.within_noise || size(b) - size(a));
}

function changeColumns(comparison, rows, by) {
  const { changeOf, sideOf, sideText, spell } = changeScale(comparison);
  const largest = most(rows, (row) => Math.abs(changeOf(row))) || 1;
  const bars = (row) => {
    const length = changeOf(row) / largest;
    const bar = (tone) => meter(Math.abs(length), row.within_noise ? "grey" : tone);
    return h("div.diverging", h("span", length < 0 && bar("work")), h("span", length > 0 && bar("fallback")));
  };
  const side = (key, title) => ({
    ...numberColumn(key, title, (row) => sideOf(row[key])),
    cell: (row) => sideText(row[key]),
  });
  return [
    nameColumn("Name", (row) => row.name),
    {
      key: "remark",
      title: "Remark",
      kind: "text",
      value: remark,
      cell: (row) => remark(row) && h("span.chip", remark(row)),
    },
    by === "operator" && {
      key: "type",
      title: "Type",
      kind: "text.secondary",
      value: (row) => changedType(row) || null,
    },
    numberColumn("operators", "Operators", (row) => row.members?.length, exact),
    side("before", "Before"),
    side("after", "After"),
    { key: "size", title: "less | more", kind: "centre", value: (row) => Math.abs(changeOf(row)), cell: bars },
    numberColumn("change", "Change", changeOf, (value) => h("b", spell(value))),
    { key: "measure", value: () => comparison.operators_in ?? "share" },
  ];
}

const showChange = (comparison, row) =>
  openDetail("change", comparison.index, comparison.operators.indexOf(row.original ?? row));

export function changesView(comparison) {
  const { operators, operators_in: measure, before, after } = comparison;
  if (operators.length === 0) return null;
  const { changeOf, spell } = changeScale(comparison);
  const holder = h("div");
  function show(filter) {
    const rows = operators.filter(CHANGE_FILTERS[filter]);
    const marked = (some) => some.map((row) => ({ ...row, original: row, isMinor: row.within_noise }));
    const grouping = (by) =>
      new Set(operators.map(CHANGE_GROUPS[by])).size > 1 && {
        rows: () => marked(changeGroups(comparison, rows, by)),
        open: (group) => openDetail(by, comparison.index, group.name),
      };
    const table = dataTable({
      file: "changes",
      groupings: {
        operator: { rows: () => marked(rows), open: (row) => showChange(comparison, row) },
        type: grouping("type"),
        module: grouping("module"),
      },
      columnsOf: (some, by) => changeColumns(comparison, some, by),
      textsOf: (row) =>
        [
          row.name,
          changedType(row),
          row.module,
          row.module?.replaceAll("/", "."),
          row.before?.operators,
          row.after?.operators,
        ].flat(),
      totalOf: (some) => measure && `together ${spell(sum(some, changeOf))}`,
    });
    fill(holder, table);
  }
  const counts = Object.entries(CHANGE_FILTERS).map(([name, passes]) => [name, operators.filter(passes).length]);
  const offered = counts.filter(([, count]) => count > 0).map(([name, count]) => [name, `${name} ${exact(count)}`]);
  const picker = choice("Operators", offered, show, "only");
  const aligned = `Aligned: ${percent(before.aligned_share)} of the cost before, ${percent(after.aligned_share)} after`;
  const note = measure ? "Self cost, largest change first" : "Shares of each side's cost";
  const heldBack = comparison.page.held_back && h("p.aside.held-back", prose(comparison.page.held_back));
  return section("changes", "Changes", note, heldBack, holder, h("footer", h("span.note", aligned), picker));
}

export function defineChangeDetails(comparisons) {
  defineDetail("change", (index, place) => {
    const row = comparisons[index]?.operators[Number(place)];
    const side = (title, it) => it && part(title, partFacts(it), nameList(it.operators));
    return (
      row && {
        title: row.name,
        chips: [remark(row), row.module],
        parts: [side("Before", row.before), side("After", row.after)],
      }
    );
  });
  for (const by of Object.keys(CHANGE_GROUPS))
    defineDetail(by, (index, name) => {
      const comparison = comparisons[index];
      const rows = comparison?.operators.filter(CHANGE_FILTERS[recall("only")] ?? CHANGE_FILTERS.All) ?? [];
      const group = rows.length > 0 && changeGroups(comparison, rows, by).find((it) => it.name === name);
      if (!group) return null;
      const { changeOf, sideText, spell } = changeScale(comparison);
      const columns = [
        [
          "Operator",
          (row) => h("button.link", { onclick: () => showChange(comparison, row) }, label(row.name)),
          "wide",
        ],
        ["Change", (row) => spell(changeOf(row)) ?? UNKNOWN, "number"],
      ];
      const sides = facts([
        ["Before", sideText(group.before)],
        ["After", sideText(group.after)],
      ]);
      return {
        title: name,
        chips: [remark(group)],
        parts: [part("Together", sides), part("Operators", simpleTable(columns, group.members))],
      };
    });
}
