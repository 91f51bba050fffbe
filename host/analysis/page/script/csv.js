// Saves a table as CSV, with exact figures.

import { h } from "./dom.js";

function csvField(value) {
  if (typeof value !== "string") return String(value ?? "");
  // A spreadsheet would run a name that begins like a formula.
  const text = /^\s*[=+\-@]/.test(value) ? `'${value}` : value;
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** Columns are `{ key, value(row) }`. */
export function saveCsv(file, columns, rows) {
  const lines = [columns.map(({ key }) => key), ...rows.map((row) => columns.map((column) => column.value(row)))];
  const text = lines.map((line) => `${line.map(csvField).join()}\n`).join("");
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  h("a", { href, download: file }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
