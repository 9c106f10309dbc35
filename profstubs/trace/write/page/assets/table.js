// A tree as a table that sorts, folds and searches.

import { intervalPlot } from "./charts.js";
import { arrow, element, nameOf, scrollWithin } from "./dom.js";

const DEEPEST_INDENT = 16;

/** `peers` are the places of the columns that a bar among peers is measured against. */
export function cell(row, column, place, peers) {
  const [text, figure] = [row.cells[place], row.figures[place]];
  if (column.plot === "dot") return element("td.plot", {}, intervalPlot(row.plot));
  if (!column.plot)
    return element("td", {}, column.title === "verdict" && text && arrow(row.tone), text);
  const whole = column.plot === "peers" ? Math.max(...peers.map((i) => row.figures[i])) : 1;
  const style = { "--filled": `${100 * Math.min(figure / whole || 0, 1)}%` };
  return element("td.bar", {}, text && element("div", { style }, text));
}

export class Table {
  constructor(tree, label) {
    this.tree = tree;
    this.head = element("thead");
    this.body = element("tbody", { keydown: (event) => this.onKey(event) });
    const table = element("table", { role: "treegrid", "aria-label": label }, this.head, this.body);
    this.node = element("div.scroller", {}, table);
    this.showMeasure(tree.columns[0].measure);
    tree.listeners.push(() => this.draw());
  }

  /** Columns that have a measure are shown for one measure at a time. */
  showMeasure(measure) {
    this.measure = measure;
    this.draw();
  }

  /** A column is left out while it is empty in all the rows that are not folded away. */
  drawHead() {
    const { columns } = this.tree;
    const rows = this.tree.rows.filter((row) => !this.tree.isHidden(row));
    const isFilled = (place) => columns[place].plot || rows.some((row) => row.cells[place]);
    const places = [...columns.keys()].filter(
      (place) => columns[place].measure === this.measure && isFilled(place),
    );
    if (String(places) === String(this.places)) return;
    this.places = places;
    this.headings = [-1, ...this.places].map((place) => {
      const { title, hint } = columns[place] ?? { title: "range" };
      const button = element("button", { click: () => this.tree.sort(place), title: hint }, title);
      return [place, element("th", { scope: "col" }, button)];
    });
    this.head.style.setProperty("--width", `${70 / places.length}%`);
    this.head.replaceChildren(element("tr", {}, ...this.headings.map(([, heading]) => heading)));
  }

  draw() {
    const { tree } = this;
    const hadFocus = this.body.contains(document.activeElement);
    this.drawHead();
    for (const [place, heading] of this.headings) {
      const order = tree.direction < 0 === place >= 0 ? "descending" : "ascending";
      heading.ariaSort = place === tree.sortBy ? order : null;
    }
    this.lines = tree.lines();
    const isNew = this.chosen !== tree.chosen;
    if (isNew || !this.lines.includes(this.current)) {
      this.current = tree.pathTo(tree.chosen).findLast((row) => this.lines.includes(row));
    }
    this.chosen = tree.chosen;
    this.current ??= this.lines[0];
    this.body.replaceChildren(...this.lines.map((line) => this.drawLine(line)));
    const node = this.body.children[this.lines.indexOf(this.current)];
    if (node && hadFocus) node.focus({ preventScroll: true });
    if (node && (isNew || hadFocus)) scrollWithin(this.node, node, this.head.offsetHeight);
  }

  drawLine(line) {
    const { tree } = this;
    const attributes = {
      tabindex: line === this.current ? 0 : -1,
      "aria-level": line.level,
      "aria-selected": line === tree.chosen,
      "aria-expanded": line.children.length ? !!line.isOpen : undefined,
      style: { "--level": Math.min(line.level - 1, DEEPEST_INDENT) },
      click: (event) => this.onClick(line, event),
    };
    if (line.of) {
      const name = element(
        "div",
        {},
        element("span.twisty"),
        `${line.count.toLocaleString("en")} more…`,
      );
      const rest = element("td", { colspan: this.places.length });
      return element("tr.more", attributes, element("th", { scope: "row" }, name), rest);
    }
    const level = line.level > DEEPEST_INDENT + 1 && element("small", {}, `(${line.level}) `);
    const text = element(
      tree.matches.has(line) ? "mark" : "span",
      {},
      line.skips && "… ",
      nameOf(line),
    );
    const name = element("div", { title: line.name }, element("span.twisty"), level, text);
    const cells = this.places.map((place) => cell(line, tree.columns[place], place, this.places));
    const classes = `${line.tone ?? ""}.${line.isCause ? "cause" : ""}`;
    return element(`tr.${classes}`, attributes, element("th", { scope: "row" }, name), cells);
  }

  onClick(line, event) {
    if (line.of) return this.showMore(line);
    if (event.target.matches(".twisty")) line.isOpen = !line.isOpen;
    this.goTo(line);
  }

  showMore(line) {
    const place = this.lines.indexOf(line);
    this.tree.showMore(line.of);
    this.goTo(this.lines[place]);
  }

  goTo(line) {
    if (!line?.level) return;
    this.current = line;
    if (line.of) this.draw();
    else this.tree.choose(line);
  }

  onKey(event) {
    const { tree, lines, current } = this;
    const step = (by) =>
      lines[Math.min(Math.max(lines.indexOf(current) + by, 0), lines.length - 1)];
    const [hasChildren, { isOpen }] = [current.children.length > 0, current];
    const action = {
      ArrowDown: () => this.goTo(step(1)),
      ArrowUp: () => this.goTo(step(-1)),
      PageDown: () => this.goTo(step(10)),
      PageUp: () => this.goTo(step(-10)),
      Home: () => this.goTo(lines[0]),
      End: () => this.goTo(lines.at(-1)),
      ArrowRight: () => hasChildren && (isOpen ? this.goTo(step(1)) : tree.setOpen(current, true)),
      ArrowLeft: () =>
        hasChildren && isOpen ? tree.setOpen(current, false) : this.goTo(current.parent),
      Enter: () => (current.of ? this.showMore(current) : tree.choose(current, current)),
      Escape: () => tree.choose(tree.root, tree.root),
    }[event.key];
    if (!action || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    action();
  }
}
