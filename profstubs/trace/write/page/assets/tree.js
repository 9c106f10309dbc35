// The state that a table and a flame graph share: what is chosen, open, sorted, found and zoomed.

const FIRST_ROOTS = 24;
const FIRST_CHILDREN = 12;
const MORE_CHILDREN = 200;
const MOST_MATCHES = 200;

function compare(one, other) {
  if (typeof one === "string" || typeof other === "string") {
    return String(other ?? "~").localeCompare(one ?? "~", undefined, { numeric: true });
  }
  return (one ?? -Number.MAX_VALUE) - (other ?? -Number.MAX_VALUE);
}

function hasMinorBars(row) {
  return row.slowest?.some(({ bars }) => bars.some((bar) => bar.isMinor));
}

export class Tree {
  /** The rows come parents first. Siblings are sorted by size, unless it `keepsOrder`. */
  constructor({ columns, rows, chosen, whole }, { firstRows, keepsOrder }) {
    this.root = { name: "all", level: 0, isOpen: true, most: FIRST_ROOTS };
    Object.assign(this, { columns, rows, keepsOrder, direction: -1, zoom: this.root });
    this.chosen = rows[chosen];
    this.canFold = this.folds = rows.some((row) => row.isFolded || hasMinorBars(row));
    this.listeners = [];
    this.query = "";
    this.matches = new Set();
    const latest = [];
    for (const row of rows) {
      row.above = latest[row.depth - 1] ?? this.root;
      latest[row.depth] = row;
    }
    // A row with no time of its own, such as an unfinished one, is as wide as what is inside it.
    for (const row of rows.toReversed()) {
      row.weight = row.size || row.inside || 0;
      row.above.inside = (row.above.inside ?? 0) + row.weight;
    }
    this.root.weight = Math.max(this.root.inside, whole ?? 0);
    this.link();
    this.openLargest(firstRows);
    this.reveal(this.chosen);
  }

  /** The place of the column that has this title, or -1. */
  column(title) {
    return this.columns.findIndex((column) => column.title === title);
  }

  isHidden(row) {
    return this.folds && row.isFolded && !this.matches.has(row) && row !== this.chosen;
  }

  /** Gives each row its nearest ancestor that is not folded away, and sorts the siblings. */
  link() {
    this.root.children = [];
    for (const row of this.rows) {
      row.children = [];
      row.skips = this.isHidden(row.above);
      row.parent = row.skips ? row.above.parent : row.above;
      row.level = row.parent.level + 1;
      if (!this.isHidden(row)) row.parent.children.push(row);
    }
    if (this.isHidden(this.zoom)) this.zoom = this.zoom.parent;
    if (this.sortBy === undefined && this.keepsOrder) return;
    const key = (row) => {
      if (this.sortBy === undefined) return row.weight;
      return this.sortBy < 0 ? row.name : row.figures[this.sortBy];
    };
    for (const row of [this.root, ...this.rows]) {
      row.children.sort((one, other) => this.direction * compare(key(one), key(other)));
    }
  }

  /** It opens rows until about `most` show. In a diff, those that have changed come first. */
  openLargest(most) {
    const closed = [...this.root.children];
    let shown = Math.min(closed.length, FIRST_ROOTS);
    while (closed.length && shown < most) {
      closed.sort((one, other) => !!one.tone - !!other.tone || one.weight - other.weight);
      const row = closed.pop();
      row.isOpen = true;
      closed.push(...row.children.slice(0, FIRST_CHILDREN));
      shown += Math.min(row.children.length, FIRST_CHILDREN);
    }
  }

  /** From the root down to the row itself. */
  pathTo(row) {
    const path = [];
    for (let above = row; above; above = above.parent) path.push(above);
    return path.reverse();
  }

  reveal(row) {
    for (const above of this.pathTo(row?.parent)) above.isOpen = true;
  }

  /** The table's lines, in order. Each is a row, or stands for `count` more children `of` one. */
  lines() {
    const wanted = new Set([...this.matches].flatMap((row) => this.pathTo(row)));
    const leading = new Set([...wanted].map((row) => row.parent));
    const toChosen = new Set(this.query && !this.found ? [] : this.pathTo(this.chosen));
    const linesIn = (row) => {
      if (this.query && (leading.has(row) || row === this.root)) {
        return row.children.filter((child) => wanted.has(child) || toChosen.has(child));
      }
      const most = row.most ?? FIRST_CHILDREN;
      const listed = row.children.filter((child, i) => i < most || toChosen.has(child));
      const count = row.children.length - listed.length;
      if (count < 2) return row.children;
      row.rest ??= { of: row, parent: row, children: [] };
      return [...listed, Object.assign(row.rest, { count, level: row.level + 1 })];
    };
    const [lines, stack] = [[], linesIn(this.root).toReversed()];
    while (stack.length) {
      const line = stack.pop();
      lines.push(line);
      if (line.isOpen) stack.push(...linesIn(line).toReversed());
    }
    return lines;
  }

  changed() {
    for (const listener of this.listeners) listener();
  }

  choose(row, zoom = this.zoom) {
    const mustLink = this.isHidden(row) || this.chosen?.isFolded;
    Object.assign(this, { chosen: row === this.root ? this.chosen : row, zoom });
    if (mustLink) this.link();
    this.reveal(this.chosen);
    this.changed();
  }

  setOpen(row, isOpen) {
    row.isOpen = isOpen;
    this.changed();
  }

  showMore(row) {
    row.most = (row.most ?? FIRST_CHILDREN) + MORE_CHILDREN;
    this.changed();
  }

  /** Column -1 is the name. */
  sort(column) {
    this.direction = column === this.sortBy ? -this.direction : -1;
    this.sortBy = column;
    this.link();
    this.changed();
  }

  setFolding(folds) {
    this.folds = folds;
    this.link();
    this.reveal(this.chosen);
    this.changed();
  }

  /** It chooses the largest row of exactly that name, or else the largest match. */
  search(typed) {
    this.query = typed.trim().toLowerCase();
    const textOf = (row) => `${row.module ?? ""}.${row.name}`.toLowerCase();
    const found = this.query ? this.rows.filter((row) => textOf(row).includes(this.query)) : [];
    const isExact = (row) => row.name?.toLowerCase() === this.query;
    found.sort((one, other) => isExact(other) - isExact(one) || other.weight - one.weight);
    this.found = found.length;
    this.matches = new Set(found.slice(0, MOST_MATCHES));
    this.chosen = found[0] ?? this.chosen;
    this.zoom = this.root;
    this.link();
    for (const row of [...this.matches, this.chosen]) this.reveal(row);
    this.changed();
  }
}
