// A table to search, group, sort and save. Its state is in the address.

import { recall, remember } from "./address.js";
import { saveCsv } from "./csv.js";
import { fill, h, label } from "./dom.js";
import { exact, plural, words } from "./format.js";
import { searchFor } from "./search.js";
import { choice, moreButton } from "./widgets.js";

const FIRST_ROWS = 15;
const collator = new Intl.Collator("en", { numeric: true });

export const nameColumn = (title, value) => ({
  key: "name",
  title,
  kind: "wide",
  value,
  cell: (row) => h("button.link", label(value(row))),
});

export const numberColumn = (key, title, value, format) => ({
  key,
  title,
  value,
  kind: "number",
  cell: (row) => format(value(row)),
});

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

/**
 * Returns the table's tools, the table and its footer.
 *
 * - `groupings`: for each name, `{ rows(), open(row) }`. A row that is a group has its operators in `members`.
 * - `columnsOf(rows, by)`: `{ key, title, kind, value(row), cell(row) }`. One without a title is only in the CSV.
 * - `textsOf(row)`: what a search looks in. A group is found by its own texts or by a member's.
 * - `totalOf(rows)`: a few words on what some rows add up to.
 */
export function dataTable({ file, groupings, columnsOf, textsOf, totalOf }) {
  const [head, body, status] = [h("tr"), h("tbody"), h("span.note", { role: "status" })];
  const more = moreButton("rows", FIRST_ROWS, body, update);
  const search = h("input", {
    type: "search",
    placeholder: "Search, or a glob: *layer.3*  ( / )",
    "aria-label": "Search",
    oninput() {
      remember({ search: search.value, rows: null }, { isGesture: true });
      update();
    },
  });
  search.value = recall("search") ?? "";
  const state = {};

  function group(by) {
    const rows = groupings[by].rows();
    const all = columnsOf(rows, by).filter((column) => column && rows.some((row) => column.value(row) != null));
    const columns = all.filter((column) => column.title != null);
    const heading = (column) =>
      h(`th.${column.kind}`, { "data-key": column.key }, h("button", { onclick: () => sort(column) }, column.title));
    fill(head, columns.map(heading));
    Object.assign(state, { by, rows, columns, all });
    update();
  }

  function sort({ key, kind }) {
    const [first, second] = /^(wide|text)/.test(kind) ? [key, `-${key}`] : [`-${key}`, key];
    remember({ sort: recall("sort") === first ? second : first });
    update();
  }

  /** The row itself, or its members that were found where it wasn't. */
  const matchesIn = (row, matches) =>
    !matches || matches(textsOf(row)) ? [row] : row.members.filter((member) => matches(textsOf(member)));

  function line(row, matches) {
    const cells = state.columns.map((column) =>
      h(
        `td.${column.kind}${column === state.order ? ".sorted" : ""}`,
        column.cell?.(row) ?? (column.value(row) && label(column.value(row))),
      ),
    );
    // The figures stay those of the whole group, so say where only a part of it was found.
    const found = matchesIn(row, matches);
    if (found[0] !== row && found.length < row.members.length)
      cells[0].append(h("span.note.partly", `${exact(found.length)} of ${exact(row.members.length)} match`));
    function onclick() {
      cells[0].querySelector("button").focus({ preventScroll: true });
      groupings[state.by].open(row);
    }
    return h("tr", { onclick, class: row.isMinor && "minor" }, cells);
  }

  function update() {
    const { by, rows, columns } = state;
    const matches = searchFor(search.value);
    const isFound = (row) => matches(textsOf(row)) || row.members?.some(isFound);
    const found = matches ? rows.filter(isFound) : rows;
    const [, minus, key] = /^(-?)(.*)$/s.exec(recall("sort") ?? "");
    const order = columns.find((column) => column.key === key);
    state.order = order;
    state.listed = order ? sortRows(found, order, minus ? -1 : 1) : found;
    const shown = state.listed.slice(0, more.length());
    fill(
      body,
      shown.map((row) => line(row, matches)),
    );
    columns.forEach((column, index) => {
      if (column === order) head.children[index].setAttribute("aria-sort", minus ? "descending" : "ascending");
      else head.children[index].removeAttribute("aria-sort");
    });
    const counted = (some, what) => {
      const total = totalOf([...new Set(some.flatMap((row) => matchesIn(row, matches)))]);
      return `, ${exact(some.length)} ${what}${total ? ` (${total})` : ""}`;
    };
    const matching = found.length < rows.length && counted(found, "matching");
    fill(
      status,
      plural(rows.length, by),
      matching,
      (!matching || shown.length < found.length) && counted(shown, "shown"),
    );
    more.button.hidden = shown.length === found.length;
  }

  const offered = Object.keys(groupings).filter((by) => groupings[by]);
  const picker = choice(
    "Group by",
    offered.map((by) => [by, words(by)]),
    group,
    "by",
  );
  const save = () => saveCsv(`${file}-by-${state.by}.csv`, state.all, state.listed);
  const csv = h("button.csv", { onclick: save, title: "Save every matching row, with exact figures" }, "CSV");
  const table = h("div.scroll", h("table.clickable", h("thead", head), body));
  return [h("div.tools", search, picker, csv), table, h("footer", status, more.button)];
}
