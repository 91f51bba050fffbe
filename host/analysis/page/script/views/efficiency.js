// Each operator's rate against its arithmetic intensity. A large mark that lies low is time to win.

import { logAxis, plot } from "../chart.js";
import { h, svg } from "../dom.js";
import { decimal, deviceName, exact, percent } from "../format.js";
import { costText, deviceTone, groupBy, most, shownName } from "../report.js";
import { hideTip, section, showTip, simpleTable } from "../widgets.js";
import { operatorButton, showOperator } from "./detail.js";

const MAX_MARKS = 1000;
const LISTED = 8;

const timeSpent = (operator) => operator.time_ns?.per_run ?? 0;

function scatter(profile, rated) {
  const axis = (key) => {
    const values = rated.map((operator) => operator.efficiency[key]);
    return logAxis(Math.min(...values), Math.max(...values));
  };
  const largest = most(rated, timeSpent) || 1;
  function mark(x, y, operator) {
    const { intensity, gflops } = operator.efficiency;
    const [tone, radius] = [deviceTone(profile, operator.device), 3 + 11 * Math.sqrt(timeSpent(operator) / largest)];
    const about = `${decimal(gflops)} GFLOP/s · ${decimal(intensity)} FLOP/B · ${costText(operator)}`;
    // Fallbacks are square, so that they differ in more than colour.
    return svg(`rect.bubble.${tone}`, {
      x: x(intensity) - radius,
      y: y(gflops) - radius,
      width: 2 * radius,
      height: 2 * radius,
      rx: tone === "work" ? radius : 0,
      onclick: () => showOperator(profile, operator),
      onpointermove: (event) => showTip(event, shownName(operator), about),
      onpointerleave: hideTip,
    });
  }
  const byDevice = [...groupBy(rated, (operator) => operator.device)];
  const ceiling = (y, { left, right }, [device, operators]) => {
    const best = most(operators, (operator) => operator.efficiency.gflops);
    const title = `best ${byDevice.length > 1 ? `on the ${deviceName(device) ?? "device"}` : "in this run"}, ${decimal(best)}`;
    return [
      svg("line.guide", { x1: left, x2: right, y1: y(best), y2: y(best) }),
      svg("text", { x: left + 4, y: y(best) - 6 }, title),
    ];
  };
  return plot({
    description: "Rate against arithmetic intensity; the table beside it lists the same operators",
    height: 320,
    across: axis("intensity"),
    up: axis("gflops"),
    acrossTitle: "arithmetic intensity, FLOP/B",
    upTitle: "GFLOP/s",
    marks: (x, y, frame) => [byDevice.map((entry) => ceiling(y, frame, entry)), rated.map((it) => mark(x, y, it))],
  });
}

export function efficiencyView(profile) {
  const all = profile.operators.filter(({ efficiency }) => efficiency?.gflops > 0 && efficiency.intensity > 0);
  if (all.length < 2) return null;
  const room = (operator) => timeSpent(operator) * (1 - (operator.efficiency.share_of_best ?? 1));
  const columns = [
    ["Most time below the best rate", (operator) => operatorButton(profile, operator), "wide"],
    ["GFLOP/s", (operator) => decimal(operator.efficiency.gflops), "number"],
    ["Of best", (operator) => percent(operator.efficiency.share_of_best), "number"],
    ["Cost", (operator) => costText(operator), "number"],
  ];
  const table = simpleTable(
    columns,
    all.toSorted((a, b) => room(b) - room(a)),
    LISTED,
  );
  const note = `Area grows with cost${all.length > MAX_MARKS ? `; the costliest ${exact(MAX_MARKS)} are drawn` : ""}`;
  return section(
    "efficiency",
    "Efficiency",
    note,
    h(
      "div.pair.inner",
      scatter(profile, all.toSorted((a, b) => timeSpent(b) - timeSpent(a)).slice(0, MAX_MARKS)),
      table,
    ),
  );
}
