// Making elements. Strings only ever become text nodes, so no data is read as markup.

const HUES = 8;

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (name === "style") for (const key in value) node.style.setProperty(key, value[key]);
    else if (value !== undefined) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter(Boolean));
  return node;
}

/** `selector` is a tag with classes, as in "p.note". A function among the attributes listens. */
export function element(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = filled(document.createElement(tag), attributes, children);
  node.classList.add(...classes.filter(Boolean));
  return node;
}

export function shape(tag, attributes, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** The style that puts a box between two places, each from 0 to 1 across its container. */
export function between(from, to) {
  return { left: `${100 * from}%`, width: `${100 * (to - from)}%` };
}

/** The class that gives a name the same color wherever it appears. */
export function colorOf(name) {
  let hash = 0;
  for (const letter of name) hash = (hash * 31 + letter.codePointAt(0)) % 1009;
  return `hue${hash % HUES}`;
}

/** Says better or worse without color. */
export function arrow(tone) {
  return { worse: "▲ ", better: "▼ " }[tone] ?? "";
}

/** A name that may wrap after a dot or between the words of an identifier. */
export function breakable(name) {
  const parts = name.split(/(?<=\.)(?=\D)|(?<=[a-z\d]_)(?=[a-z])/i);
  return parts.flatMap((part, i) => (i ? [element("wbr"), part] : part));
}

export function nameOf(row) {
  const module = row.module && row.module !== "__main__" && element("small", {}, ` ${row.module}`);
  return [...breakable(row.name ?? '""'), module];
}

export function plainTable(titles, rows) {
  const head = element("tr", {}, ...titles.map((title) => element("th", {}, title)));
  const table = element("table", {}, element("thead", {}, head), element("tbody", {}, rows));
  return element("div.scroller.plain", {}, table);
}

/** Scrolls a box, and not the page, so that `inner` is in it and below its `header` pixels. */
export function scrollWithin(box, inner, header = 0) {
  const [outside, inside] = [box.getBoundingClientRect(), inner.getBoundingClientRect()];
  const below = inside.bottom - outside.top - box.clientHeight;
  box.scrollTop += Math.min(inside.top - outside.top - header, Math.max(below, 0));
}
