// The small drawings. Every place in them comes from Python, as a number from 0 to 1.

import { between, breakable, colorOf, element, shape } from "./dom.js";

const DASHES = ["", "6 3", "2 3", "8 3 2 3"];
const FEW_POINTS = 12;

function axis(labels) {
  return element(
    "div.axis",
    {},
    labels.map((label) => element("span", {}, label)),
  );
}

export function intervalPlot(ends) {
  if (!ends) return "";
  const [low, change, high] = ends;
  const dot = element("b", { style: { left: `${100 * change}%` } });
  return element("div.interval", {}, element("i", { style: between(low, high) }), dot);
}

export function histogram({ edges, counts, marks }) {
  const most = Math.max(...counts);
  const said = counts.map(
    (count, i) => `${count.toLocaleString("en")} from ${edges[i]} to ${edges[i + 1]}`,
  );
  const bins = counts.map((count, i) => {
    const bar = count > 0 && element("i", { style: { height: `${(100 * count) / most}%` } });
    return element("div", { title: said[i] }, bar);
  });
  const flags = Object.entries(marks).map(([text, place], i) => {
    const style = { left: `${100 * place}%`, "--level": i };
    return element(`div.flag.${place > 0.7 ? "late" : ""}`, { style }, element("span", {}, text));
  });
  const label = `Calls by duration: ${said.filter((_, i) => counts[i]).join(", ")}`;
  const drawing = element("div.bins", { role: "img", "aria-label": label }, bins, flags);
  const ticks = counts.length % 2 ? [0, counts.length] : [0, counts.length / 2, counts.length];
  return element("div.histogram", {}, drawing, axis(ticks.map((i) => edges[i])));
}

/** Without the minor bars, and with what was inside those moved outwards. */
function withoutMinor(bars) {
  const above = [];
  return bars.flatMap((bar) => {
    above.length = bar.depth;
    const depth = above.filter((each) => !each.isMinor).length;
    const isDetached = !bar.isWait && !bar.gaps && (bar.isDetached || above.at(-1)?.isMinor);
    above.push(bar);
    return bar.isMinor && !bar.error ? [] : { ...bar, depth, isDetached };
  });
}

export function waterfall(bars, folds) {
  const lines = (folds ? withoutMinor(bars) : bars).map((bar) => {
    const own = `${bar.name ?? '""'}${bar.isLinked ? " (linked)" : ""}`;
    const name = bar.isDetached ? `… ${own}` : own;
    const color = bar.gaps ? "rest" : bar.isWait ? "wait" : colorOf(bar.name ?? "");
    const pieces = (bar.gaps ?? [bar.ends]).map((ends) =>
      element(`i.${color}.${bar.isCut ? "cut" : ""}`, { style: between(...ends) }),
    );
    const said = {
      error: bar.error,
      ends: bar.outlasts,
      fields: bar.fields,
      "debug info": bar.info,
    };
    const details = Object.entries(said)
      .filter(([, text]) => text)
      .map(([kind, text]) => element("p", {}, element("small", {}, `${kind} `), text));
    return element(
      `li.${bar.error ? "failed" : ""}.${bar.gaps ? "note" : ""}`,
      { style: { "--level": Math.min(bar.depth, 8) } },
      element("span", { title: name }, breakable(name)),
      element("div.track", {}, pieces),
      element("span", {}, bar.duration),
      details,
    );
  });
  return element("ol.waterfall", {}, lines);
}

/** There are 16 styles, from four colors and four patterns. */
function stroke(i, points) {
  const attributes = {
    points,
    class: `line${i % 4}`,
    "stroke-dasharray": DASHES[(i + (i >> 2)) % 4],
  };
  return shape("polyline", attributes);
}

/** A line follows the mean of each short stretch, and its band the least and the most. */
export function counterChart({ caption, lines, x, y }) {
  const drawn = lines.flatMap(({ points, style: i }) => {
    const at = (figure) => points.map((point) => `${point[0]},${1 - point[figure]}`);
    const band = shape("polygon", {
      points: [...at(1), ...at(3).reverse()],
      class: `line${i % 4}`,
    });
    const dot = (point) => shape("polyline", { points: [point, point], class: `dot line${i % 4}` });
    return [band, stroke(i, at(2)), ...(points.length <= FEW_POINTS ? at(2).map(dot) : [])];
  });
  const box = {
    viewBox: "0 0 1 1",
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": caption,
  };
  const keys = lines.map(({ name, style }) =>
    element("span", {}, shape("svg", { viewBox: "0 -4 24 8" }, stroke(style, "0,0 24,0")), name),
  );
  return element(
    "figure.counter",
    {},
    element("figcaption", {}, caption),
    lines.length > 0 && [axis(y), shape("svg", box, drawn), axis(x)],
    lines.length > 1 && element("div.legend", {}, keys),
  );
}
