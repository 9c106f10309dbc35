// The panel about the chosen row.

import { histogram, waterfall } from "./charts.js";
import { arrow, element, nameOf, plainTable } from "./dom.js";

const MOST_ANCESTORS = 6;

function ancestors(tree) {
  const names = tree
    .pathTo(tree.chosen.parent)
    .slice(1)
    .map((row) => row.name);
  const shown = names.length > MOST_ANCESTORS ? ["…", ...names.slice(-MOST_ANCESTORS)] : names;
  return names.length > 0 && element("p.note", {}, `in ${shown.join(" › ")}`);
}

function figures(row, columns) {
  const pairs = columns.map(({ title, hint, plot }, i) => {
    const pair = [element("dt", {}, title), element("dd", {}, row.cells[i])];
    return !plot && row.cells[i] && element("div", { title: hint }, pair);
  });
  return element("dl", {}, pairs);
}

function instance({ at, values, where, bars }, place, folds) {
  const { duration, error } = bars[0];
  const about = element("span", {}, error && element("em", {}, `${error} `), values ?? `at ${at}`);
  return element(
    "details",
    { open: place ? undefined : "" },
    element("summary", {}, element("b", {}, duration), about),
    waterfall(bars, folds),
    element("p.note", {}, where),
  );
}

function ofRecording(row, tree) {
  const slowest = (row.slowest ?? []).map((each, i) => instance(each, i, tree.folds));
  const which = slowest.length ? "more of the" : "the";
  const advice = "`profstubs report --slowest NAME` has them.";
  const noRoom = `The page has no room for ${which} slowest calls of this row. ${advice}`;
  const title = (text, note) => element("h4", {}, text, element("small", {}, note));
  return [
    figures(row, tree.columns),
    ...(row.notes ?? []).map((text) => element("p", {}, text)),
    ...(row.histogram ? [title("Durations", " on a log scale"), histogram(row.histogram)] : []),
    ...(row.slowest ? [title("Slowest calls"), ...slowest] : []),
    slowest.length < row.slowCalls && element("p.note", {}, noRoom),
  ];
}

function ofDiff(row) {
  const lines = (row.changes ?? []).map(({ cells: [title, ends, change, interval], tone }) =>
    element(
      `tr.${tone ?? ""}.cause`,
      {},
      element("th", { scope: "row" }, title),
      element("td", {}, ends),
      element("td", {}, change && arrow(tone) + change, element("small", {}, interval)),
    ),
  );
  return plainTable(["", "before→after", "change, 95% interval"], lines);
}

export function detailPanel(tree, isDiff) {
  const panel = element("aside.card.detail", { "aria-label": "The chosen range" });
  let shown, folds;
  const draw = () => {
    if (shown === tree.chosen && folds === tree.folds) return;
    [shown, folds] = [tree.chosen, tree.folds];
    const parts = isDiff ? ofDiff(shown) : ofRecording(shown, tree);
    panel.replaceChildren(
      element("div", {}, element("h3", {}, nameOf(shown)), ancestors(tree), parts),
    );
  };
  tree.listeners.push(draw);
  draw();
  return panel;
}
