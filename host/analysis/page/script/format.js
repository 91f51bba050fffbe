// Numbers as people read them, spelt as in the terminal's report.

export const UNKNOWN = "–";

const known =
  (format) =>
  (value, ...rest) =>
    value == null ? UNKNOWN : format(value, ...rest);

/** An exact tie goes to the even digit, as in the terminal. `toFixed` alone would round it away from zero. */
export const fixed = known((value, digits) => {
  // In binary, the only exact ties are the odd multiples of 2 ** -(digits + 1).
  const isTie = Math.abs(value * 2 ** (digits + 1)) % 2 === 1;
  const cut = Math.trunc(value * 10 ** digits);
  return (isTie && cut % 2 === 0 ? cut / 10 ** digits : value).toFixed(digits);
});

export function significant(value) {
  const size = Math.abs(value);
  return fixed(value, size >= 99.95 || size === 0 ? 0 : size >= 9.995 ? 1 : size >= 0.9995 ? 2 : 3);
}

function scaled(value, units) {
  let unit = 0;
  for (; Math.abs(value) >= 999.5 && unit + 1 < units.length; unit++) value /= 1000;
  return (unit === 0 && Number.isInteger(value) ? value : significant(value)) + units[unit];
}

const grouped = new Intl.NumberFormat("en-US");

export const time = known((ns) => scaled(ns, [" ns", " µs", " ms", " s"]));
export const cycles = known((value) => scaled(value, [" cyc", "k cyc", "M cyc", "G cyc", "T cyc"]));
export const count = known((value) => scaled(value, ["", " k", " M", " G", " T", " P"]));
export const bytes = known((value) => scaled(value, [" B", " kB", " MB", " GB", " TB"]));
export const joules = known((value) => (value ? scaled(value * 1e9, [" nJ", " µJ", " mJ", " J", " kJ"]) : "0 J"));
export const watts = known((value) => `${significant(value)} W`);
export const decimal = known(significant);
export const exact = known((value) => grouped.format(value));
export const percent = known((share) => (share > 0 && share < 0.0005 ? "<0.1%" : `${fixed(share * 100, 1)}%`));
export const cost = (value, measure) => (measure === "cycles" ? cycles(value) : time(value));
export const plural = (number, noun) => `${exact(number)} ${noun}${number === 1 ? "" : "s"}`;
export const signed = known((value, format) => (value < 0 ? "−" : value > 0 ? "+" : "") + format(Math.abs(value)));
export const words = (code) => code.replaceAll("_", " ").replace(/^./, (first) => first.toUpperCase());
export const title = (code) => words(code).replace(/\b(cpu|dram|npu|kv|io)\b/gi, (word) => word.toUpperCase());
export const deviceName = (kind) => (kind === "emulator" || kind === "other" ? words(kind) : kind?.toUpperCase());

/** The report's SQNR for identical tensors. Its negative stands for NaN or infinities. */
export const IDENTICAL_DB = 200;
export const decibels = known((db) =>
  Math.abs(db) < IDENTICAL_DB ? `${fixed(db, 1).replace("-", "−")} dB` : db > 0 ? "identical" : "NaN or infinite",
);

/** A point in time with every digit, since neighbouring events differ only in the last ones. */
export function moment(value, measure) {
  return measure === "cycles" ? `${exact(value)} cyc` : tickFormat(1, value)(value);
}

/** At most `length` characters: the start, and more of the end. */
export function shorten(text, length) {
  const letters = [...text];
  const start = Math.floor((length - 1) / 3);
  return letters.length <= length
    ? text
    : `${letters.slice(0, start).join("")}…${letters.slice(start + 1 - length).join("")}`;
}

export function metric(value, unit) {
  const formats = { ns: time, cycles, bytes, count, ratio: percent, percent: (part) => percent(part / 100) };
  return (formats[unit] ?? decimal)(value);
}

export function shape({ dims, element_type }) {
  return `${element_type ?? ""}[${dims.map((size) => (size < 0 ? "?" : size)).join("×")}]`;
}

/** Labels for evenly spaced ticks, in one unit and with just enough digits to tell them apart. */
export function tickFormat(step, largest, measure) {
  const units = measure === "cycles" ? [" cyc", "k cyc", "M cyc", "G cyc"] : [" ns", " µs", " ms", " s"];
  const power = Math.max(0, Math.min(3, Math.floor(Math.log10(largest || 1) / 3)));
  const digits = Math.max(0, Math.min(9, Math.ceil(power * 3 - Math.log10(step) - 1e-9)));
  return (value) => fixed(value / 1000 ** power, digits) + units[power];
}
