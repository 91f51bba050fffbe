// The pieces that views are made of.

import { recall, remember } from "./address.js";
import { fill, h, width } from "./dom.js";
import { exact, percent } from "./format.js";
import { sum } from "./report.js";

/** Flags and commands are set between backticks. What is no text passes through. */
export const prose = (text) =>
  typeof text === "string" ? text.split("`").map((piece, index) => (index % 2 ? h("code", piece) : piece)) : text;

/** A titled card. Its `id` and `title` also make its link in the navigation. */
export function section(id, title, note, ...content) {
  const heading = h("header", h("h2", { id: `${id}-title` }, title), note && h("p.note", prose(note)));
  return h("section.card", { id, "aria-labelledby": `${id}-title` }, heading, content);
}

/** Cards side by side, or nothing if there are none. */
export function pair(...cards) {
  const present = cards.filter(Boolean);
  return present.length > 1 ? h("div.pair", present) : present[0];
}

export const part = (title, ...content) => content.flat().some(Boolean) && h("div.part", h("h3", title), content);

/** A large figure, with a caption above it and a note below. */
export function figure(kind, caption, value, detail) {
  return h(
    `div.figure.${kind}`,
    h("div.caption", caption),
    h("div.value", value),
    h("div.note", [detail].flat().map(prose)),
  );
}

/** Names in full, each with `noteOf(name, index)` beside it. */
export function nameList(names = [], noteOf = () => null) {
  const entry = (name, index) => h("li", h("bdi", name), noteOf(name, index) && h("span.note", noteOf(name, index)));
  return names.length > 0 && h("ul.names", names.map(entry));
}

export const meter = (fraction, tone = "work") => h("span.meter", h(`span.fill.${tone}`, { style: width(fraction) }));

/** One bar of `{ title, tone, share }` parts, each labelled where it has room: with its `text`, or else its share. */
export function stackedBar(parts) {
  const whole = sum(parts, (part) => part.share) || 1;
  const describe = (part) => `${part.title} ${part.text ?? percent(part.share)}`;
  const segment = (part) =>
    h(
      `div.fill.${part.tone}`,
      { style: { flexGrow: part.share / whole }, title: describe(part) },
      h("span", h("span.long", `${part.title} `), part.text ?? percent(part.share)),
    );
  const shown = parts.filter((part) => part.share > 0);
  return h("div.stack", { role: "img", "aria-label": parts.map(describe).join(", ") }, shown.map(segment));
}

/** The key to `{ title, tone, detail }` fills. */
export function legend(parts) {
  const entry = (part) =>
    h("li", part.tone && h(`span.swatch.fill.${part.tone}`), part.title, part.detail && h("b", part.detail));
  return h("ul.legend", parts.map(entry));
}

/** A list of `[term, value]`, without those that have no value. */
export function facts(entries) {
  const present = entries.filter((entry) => entry && (entry[1] || entry[1] === 0));
  return (
    present.length > 0 &&
    h(
      "dl.facts",
      present.map(([term, value]) => h("div", h("dt", term), h("dd", value))),
    )
  );
}

/** Buttons of which one is pressed: the one that the address has under `key`, or the first. `choices` are `[value, title]`. */
export function choice(name, choices, choose, key) {
  function onclick(index) {
    remember({ [key]: index > 0 ? choices[index][0] : null });
    press(index);
  }
  const buttons = choices.map(([value, title], index) =>
    h("button", { "data-value": value, onclick: () => onclick(index) }, title),
  );
  function press(chosen) {
    buttons.forEach((button, index) => button.setAttribute("aria-pressed", index === chosen));
    choose(choices[chosen][0]);
  }
  press(
    Math.max(
      0,
      choices.findIndex(([value]) => value === recall(key)),
    ),
  );
  return choices.length > 1 && h("div.choice", { role: "group", "aria-label": name }, buttons);
}

/**
 * The button that lengthens a list, whose length the address has under `key`. `show(length)` draws the list in `holder`.
 * The focus goes on to the first new row.
 */
export function moreButton(key, first, holder, show) {
  const length = () => Math.max(first, Number(recall(key)) || 0);
  function onclick() {
    const before = holder.children.length;
    remember({ [key]: length() * 4 + 50 });
    show(length());
    const row = holder.children[before];
    if (!row.querySelector("button")) row.tabIndex = -1;
    (row.querySelector("button") ?? row).focus({ preventScroll: true });
  }
  return { button: h("button.more", { onclick }, "Show more"), length };
}

/** A small table that shows `limit` rows until asked for more. Columns are `[title, cell(row), class]`. */
export function simpleTable(columns, rows, limit = 12) {
  const cell = (tag, kind, content) => h(kind ? `${tag}.${kind}` : tag, content);
  const head = h(
    "thead",
    h(
      "tr",
      columns.map(([title, , kind]) => cell("th", kind, title)),
    ),
  );
  const line = (row) =>
    h(
      "tr",
      columns.map(([, content, kind]) => cell("td", kind, content(row))),
    );
  const body = h("tbody");
  const name = columns.find(([title]) => title)[0].toLowerCase();
  const more = moreButton(`rows.${name}`, limit, body, show);
  function show(count) {
    fill(body, rows.slice(0, count).map(line));
    fill(more.button, `Show more (${exact(rows.length - count)} left)`).hidden = rows.length <= count;
  }
  show(more.length());
  return rows.length > 0 && h("div.table", h("div.scroll", h("table", head, body)), more.button);
}

const tip = h("div.tip", { role: "status", hidden: true });

/** Shows the tooltip near a point of the window. */
export function showTip({ clientX, clientY }, title, ...lines) {
  if (!tip.isConnected) document.body.append(tip);
  fill(
    tip,
    h("bdi", title),
    lines.filter(Boolean).map((line) => h("div", line)),
  ).hidden = false;
  const fitsBelow = clientY + 18 + tip.offsetHeight < innerHeight;
  tip.style.left = `${Math.max(8, Math.min(clientX + 12, innerWidth - tip.offsetWidth - 24))}px`;
  tip.style.top = `${fitsBelow ? clientY + 18 : clientY - 10 - tip.offsetHeight}px`;
}

export function hideTip() {
  tip.hidden = true;
}
