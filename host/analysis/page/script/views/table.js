// Every operator: sortable, searchable, and grouped by type, module or shape.

import { dataTable, nameColumn, numberColumn } from "../data-table.js";
import { h } from "../dom.js";
import { decimal, deviceName, exact, metric, percent } from "../format.js";
import { GROUPINGS, groupsOf } from "../groups.js";
import {
  costOf,
  costText,
  isMixed,
  most,
  operatorTone,
  perRunTitle,
  rankedValue,
  rankingMetric,
  rankingTitle,
  shareText,
  shownName,
  sum,
  timesAre,
  wholeName,
} from "../report.js";
import { meter, section } from "../widgets.js";
import { showGroup, showOperator } from "./detail.js";

function operatorColumns(profile, rows, by) {
  const longest = most(rows, (row) => row.share);
  const costColumn = (key, title) => ({
    ...numberColumn(key, title, (row) => costOf(row)?.[key]),
    cell: (row) =>
      key === "per_run" && !row.measure && profile.device.simulated ? "not estimated" : costText(row, key),
    inMeasure: true,
  });
  const ranking = rankingMetric(profile);
  const ranked = (row) => rankedValue(profile, row);
  const varies = (key) => new Set(rows.map((row) => row[key])).size > 1;
  return [
    nameColumn("Name", shownName),
    by === "operator" && { key: "type", title: "Type", kind: "text", value: (row) => row.op_type || null },
    { key: "device", title: varies("device") ? "Device" : null, kind: "text", value: (row) => deviceName(row.device) },
    {
      key: "precision",
      title: varies("precision") ? "Precision" : null,
      kind: "text.secondary",
      value: (row) => row.precision,
    },
    numberColumn("operators", "Operators", (row) => row.operators, exact),
    numberColumn("calls", "Calls", (row) => row.calls, exact),
    { ...costColumn("mean", "Mean call"), kind: "number.secondary" },
    { ...costColumn("p90", "p90"), kind: "number.secondary" },
    {
      ...numberColumn("gflops", "GFLOP/s", (row) => row.efficiency?.gflops ?? row.gflops, decimal),
      kind: "number.secondary",
    },
    costColumn("per_run", perRunTitle(profile)),
    {
      ...numberColumn("time", "In time", (row) => (row.measure === "cycles" ? row.time_ns?.per_run : null)),
      cell: (row) => costText({ ...row, measure: "time_ns" }),
    },
    ranking && numberColumn(ranking.name, rankingTitle(profile), ranked, (value) => metric(value, ranking.unit)),
    {
      key: "share",
      title: isMixed(profile) ? "Share of its measure" : `Share of ${wholeName(profile)}`,
      kind: "gauge",
      value: (row) => row.share,
      cell: (row) => [meter(row.share / longest, operatorTone(profile, row)), h("span", shareText(row))],
      inMeasure: isMixed(profile),
    },
    { key: "measure", value: (row) => row.measure },
    { key: "times_are", value: (row) => timesAre(profile, row) },
    { key: "vendor_name", value: (row) => row.label && row.name },
    { key: "module", value: (row) => row.module },
    { key: "source_nodes", value: (row) => row.source_nodes?.join(" ") || null },
  ];
}

/** A module is also found as PyTorch spells it, with dots. */
function operatorTexts(row) {
  const modules = [row.members ? row.name : row.module, ...(row.module_costs ?? []).map((part) => part.module)];
  const dotted = modules.map((module) => module?.replaceAll("/", "."));
  return [row.name, row.label, row.op_type, row.device, row.precision, modules, dotted, row.source_nodes].flat();
}

export function operatorTable(profile) {
  if (profile.operators.length === 0) return null;
  const groupings = { operator: { rows: () => profile.operators, open: (row) => showOperator(profile, row) } };
  for (const [by, { isOffered }] of Object.entries(GROUPINGS))
    groupings[by] = isOffered(profile) && {
      rows: () => groupsOf(profile, by),
      open: (row) => showGroup(profile, by, row),
    };
  const table = dataTable({
    file: "operators",
    groupings,
    columnsOf: (rows, by) => operatorColumns(profile, rows, by),
    textsOf: operatorTexts,
    totalOf: (rows) => !isMixed(profile) && `${percent(sum(rows, (row) => row.share))} of ${wholeName(profile)}`,
  });
  return section("operators", "All operators", isMixed(profile) && "Cycles and time each have their own shares", table);
}
