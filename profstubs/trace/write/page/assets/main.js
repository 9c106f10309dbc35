// The sections of the page, in order.

import { counterChart } from "./charts.js";
import { detailPanel } from "./detail.js";
import { arrow, element, nameOf, plainTable } from "./dom.js";
import { Flame } from "./flame.js";
import { cell, Table } from "./table.js";
import { Tree } from "./tree.js";

const data = JSON.parse(document.getElementById("data").textContent);
const mainTree = data.tree.rows?.length
  ? new Tree(data.tree, { firstRows: 36, keepsOrder: data.isDiff })
  : null;
const searchBox = element("input", {
  type: "search",
  placeholder: "Search ranges  ( / )",
  "aria-label": "Search ranges",
  input: () => mainTree.search(searchBox.value),
});

function section(id, title, ...children) {
  return element("section", { id }, element("h2", {}, title), ...children);
}

function link(text, action) {
  const click = () => {
    action();
    document.getElementById("tree").scrollIntoView();
    document.querySelector("#tree tr[tabindex='0']")?.focus({ preventScroll: true });
  };
  return element("button.link", { click }, text);
}

function list(selector, lines = []) {
  const items = lines.map(({ text, isInner, tone, row }) => {
    const choose = () => mainTree.choose(mainTree.rows[row]);
    const said = row === undefined ? text : link(text, choose);
    const sign = arrow(tone) && element("span.sign", {}, arrow(tone));
    return element(`li.${isInner ? "inner" : ""}.${tone ?? ""}`, {}, sign, said);
  });
  return items.length > 0 && element(selector, {}, items);
}

function hotspotTable({ title, columns, rows }) {
  const lines = rows.map((row) => {
    const find = () => {
      searchBox.value = row.name === "imports" ? "import " : row.name;
      mainTree.search(searchBox.value);
    };
    const name = element("th", { scope: "row" }, element("div", {}, link(nameOf(row), find)));
    return element(
      "tr",
      {},
      name,
      columns.map((column, place) => cell(row, column, place)),
    );
  });
  return plainTable([title, ...columns.map((column) => column.title)], lines);
}

function findings() {
  const caveats = list("ul", data.caveats);
  const selfTimes = list("ul", data.selfTimes);
  const said = [
    list("ul.card.said", data.findings),
    caveats &&
      element("div.card.caveats", {}, element("h3", {}, "What these numbers lack"), caveats),
    selfTimes && element("div.card.note", {}, element("h3", {}, "About the self times"), selfTimes),
    data.advice && element("pre.card", {}, data.advice),
  ].filter(Boolean);
  const parts = [
    data.hotspots && hotspotTable(data.hotspots),
    said.length > 0 && element("div.stack", {}, said),
  ];
  return parts.some(Boolean) && section("findings", "Findings", element("div.pair", {}, parts));
}

function foldingSwitch(tree) {
  const change = (event) => tree.setFolding(event.target.checked);
  const box = element("input", { type: "checkbox", checked: "", change });
  const title = "Pass-through frames, nested imports and small calls. A search looks in them too.";
  return tree.canFold && element("label", { title }, box, " Hide minor frames");
}

function treeSection(tree) {
  const status = element("span.note", { role: "status" });
  tree.listeners.push(() => {
    const some = tree.found > tree.matches.size ? `, ${tree.matches.size} shown` : "";
    status.textContent = tree.query && `${tree.found.toLocaleString("en")} found${some}`;
  });
  const widths = data.isDiff ? "the larger side's total time" : "total time";
  const squeezed = "squeezed where children overlap or outlast their parent";
  const hint = `Width is ${widths}, ${squeezed}. Click a frame to zoom.`;
  const overview = element(
    "div",
    {},
    element("div.tools", {}, searchBox, foldingSwitch(tree), status),
    new Flame(tree, data.isDiff).node,
    element("p.note", {}, hint),
    new Table(tree, "Ranges").node,
    list("ul.note", data.tableNotes),
  );
  const title = data.isDiff ? "Where it changed" : "Where the time went";
  return section("tree", title, element("div.split", {}, overview, detailPanel(tree, data.isDiff)));
}

function sideBySide(groups) {
  const tree = new Tree(groups, { firstRows: 16 });
  const table = new Table(tree, groups.title);
  const measures = [...new Set(groups.columns.map((column) => column.measure))].map(
    (measure, i) => {
      const change = () => table.showMeasure(measure);
      const radio = element("input", {
        type: "radio",
        name: "measure",
        checked: i ? undefined : "",
        change,
      });
      return element("label", {}, radio, ` ${measure}`);
    },
  );
  const tools = element("div.tools", {}, measures, foldingSwitch(tree));
  return section("groups", groups.title, tools, table.node, list("ul.note", groups.notes));
}

const sections = [
  findings(),
  mainTree && treeSection(mainTree),
  data.sideBySide && sideBySide(data.sideBySide),
  data.charts?.length > 0 &&
    section("counters", "Counters", element("div.charts", {}, data.charts.map(counterChart))),
];
const keys = "Keys: / searches, the arrows move and fold, Enter zooms in, and Escape zooms out.";
const footer = [data.contents, mainTree && keys].map((text) => text && element("p", {}, text));
document.body.append(element("main", {}, sections), element("footer", {}, footer));
mainTree?.changed();
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === searchBox || !mainTree) return;
  event.preventDefault();
  searchBox.select();
  searchBox.focus();
});
