// A tree as a flame graph, with the outermost ranges on top.

import { arrow, between, colorOf, element, scrollWithin } from "./dom.js";

const THINNEST_PIXELS = 3;
const NAMED_PIXELS = 24;
const LEAST_ROOM = 0.03; // For children that cover none of their parent, so that they still show.

function widestFirst(row) {
  return row.children.toSorted((one, other) => other.weight - one.weight);
}

export class Flame {
  constructor(tree, isDiff) {
    Object.assign(this, { tree, isDiff, chosen: tree.chosen });
    this.frames = element("div.frames");
    const label = "Flame graph. The arrow keys move, Enter zooms in, and Escape zooms out.";
    const attributes = { tabindex: 0, role: "group", "aria-label": label };
    this.node = element("div.flame", { ...attributes, keydown: (e) => this.onKey(e) }, this.frames);
    tree.listeners.push(() => this.draw());
    new ResizeObserver(() => requestAnimationFrame(() => this.onResize())).observe(this.node);
  }

  /**
   * A row's children, then frames that stand for the thin and missing ones and for waiting. Each
   * comes with its part of the row's width.
   */
  inside(row, pixels) {
    const wait = this.tree.column("wait");
    const waited = row.figures?.[wait] ?? 0;
    const sum = (rows) => rows.reduce((total, each) => total + each.weight, 0);
    // Children that overlap or outlast their parent add up to more than the time that they cover.
    const covered = Math.max(row.weight - (row.own ?? 0) - waited, LEAST_ROOM * row.weight);
    const squeeze = Math.min(covered / sum(row.children) || 1, 1);
    const whole = Math.max(row.weight, squeeze * sum(row.children) + waited) || 1;
    const partOf = (frame) => (frame.weight * (frame.color === "wait" ? 1 : squeeze)) / whole;
    const isWide = (frame) => partOf(frame) * pixels >= THINNEST_PIXELS;
    const thin = row.children.filter((child) => !isWide(child));
    const others = [
      { name: `${thin.length.toLocaleString("en")} smaller`, weight: sum(thin) },
      { name: "left out", weight: row === this.tree.root ? row.weight - row.inside : 0 },
      { name: "waiting", weight: waited, figure: row.cells?.[wait], color: "wait" },
    ].map((other) => ({ ...other, of: row, level: row.level + 1 }));
    return [...widestFirst(row), ...others].filter(isWide).map((frame) => [frame, partOf(frame)]);
  }

  /** Where each frame begins and ends, from 0 to 1. */
  placed() {
    const { zoom } = this.tree;
    const places = new Map(this.tree.pathTo(zoom).map((row) => [row, [0, 1]]));
    for (const [row, [from, to]] of places) {
      if (row.level < zoom.level || row.of) continue;
      let left = from;
      for (const [frame, part] of this.inside(row, (to - from) * this.pixels)) {
        const right = left + (to - from) * part;
        places.set(frame, [left, right]);
        left = right;
      }
    }
    return places;
  }

  draw() {
    const { tree } = this;
    this.pixels = this.node.clientWidth;
    let places = this.placed();
    // It follows the table: to the widest view that shows a newly chosen row.
    const isNew = tree.chosen !== this.chosen;
    for (const above of isNew && !places.has(tree.chosen) ? tree.pathTo(tree.chosen) : []) {
      tree.zoom = above;
      places = this.placed();
      if (places.has(tree.chosen)) break;
    }
    this.chosen = tree.chosen;
    const levels = Math.max(...[...places.keys()].map((row) => row.level)) + 1;
    // It never shrinks, as that would move the table from under the pointer.
    this.levels = Math.max(this.levels ?? 0, levels);
    this.frames.style.setProperty("--levels", this.levels);
    this.frames.replaceChildren(...[...places].map(([row, ends]) => this.frame(row, ends)));
    const chosen = this.frames.querySelector(".chosen");
    if (chosen && isNew) scrollWithin(this.node, chosen);
  }

  frame(row, [from, to]) {
    const { tree } = this;
    const figure =
      row.figure ?? (this.isDiff ? undefined : row.cells)?.[tree.column("total")] ?? "";
    const name = row === tree.root && tree.zoom !== row ? "all (zoom out)" : (row.name ?? "");
    const attributes = {
      style: { ...between(from, to), "--level": row.level },
      title: `${name} ${figure}`,
      click: () => tree.choose(row.of ?? row, row.of ?? row),
    };
    const color = this.isDiff || row.of || !row.level ? (row.tone ?? row.color) : colorOf(name);
    const states = {
      chosen: row === tree.chosen,
      outer: row.level < tree.zoom.level,
      faded: tree.query && !tree.matches.has(row),
      cause: row.isCause,
    };
    const classes = [color || "", ...Object.keys(states).filter((state) => states[state])];
    const isNamed = (to - from) * this.pixels >= NAMED_PIXELS;
    const text = isNamed && [
      element("span", {}, arrow(row.tone), name),
      element("small", {}, figure),
    ];
    return element(`div.frame.${classes.join(".")}`, attributes, text);
  }

  onResize() {
    if (this.node.clientWidth !== this.pixels) this.draw();
  }

  onKey(event) {
    const { tree } = this;
    const siblings = widestFirst(tree.chosen.parent);
    const place = siblings.indexOf(tree.chosen);
    const [row, zoom] =
      {
        ArrowUp: [tree.chosen.parent],
        ArrowDown: [widestFirst(tree.chosen)[0]],
        ArrowLeft: [siblings[place - 1]],
        ArrowRight: [siblings[place + 1]],
        Enter: [tree.chosen, tree.chosen],
        Escape: [tree.root, tree.root],
      }[event.key] ?? [];
    if (!row || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    tree.choose(row, zoom);
  }
}
