// Every node, searched, sorted and paged in the browser.

import * as api from "../api.js";
import * as columns from "../columns.js";
import { h } from "../dom.js";
import { field } from "../parts.js";
import { PAGE, pager, table } from "../table.js";

const names = new Intl.Collator("en", { numeric: true });

function compare(a, b) {
  if (typeof a === "string") return names.compare(a, b);
  const rank = (value) => (Number.isFinite(value) ? value : -Number.MAX_VALUE);
  return Math.sign(rank(a) - rank(b));
}

function matches(node, words) {
  const text = [node.name, node.class, node.zone, node.source, node.stale ? "stale" : ""].join(" ").toLowerCase();
  return words.every((word) => text.includes(word));
}

export function nodes() {
  let [all, now] = [[], null];
  let [column, descending] = [columns.node.name, false];

  const fromTheTop = () => {
    pages.offset = 0;
    show();
  };
  const onSort = (clicked) => {
    descending = clicked === column ? !descending : clicked.kind === "number";
    column = clicked;
    fromTheTop();
  };
  const search = h("input", { type: "search", class: "long", placeholder: "Name, class, zone, source or “stale”", oninput: fromTheTop });
  const list = table("Nodes", Object.values(columns.node), { nothing: "No such node has reported.", onSort });
  const pages = pager(show);

  function show() {
    const words = search.value.toLowerCase().split(/\s+/);
    const rows = all.filter((node) => matches(node, words));
    rows.sort((a, b) => compare(column.sortBy(a), column.sortBy(b)) * (descending ? -1 : 1));
    const most = all.reduce((most, node) => Math.max(most, node.power?.watts ?? 0), 0);
    pages.show(rows.length);
    list.markSorted(column, descending);
    list.show(rows.slice(pages.offset, pages.offset + PAGE), { now, most });
  }

  return {
    title: "Nodes",
    content: [
      h("div", { class: "view-head" }, h("h1", {}, "Nodes"), field("Search", search)),
      h("section", { class: "card" }, list.element, pages.element),
    ],
    async refresh(fleet) {
      [all, now] = [(await api.get("nodes")).nodes, fleet.now];
      show();
    },
  };
}
