// Tables, and paging through long ones: no more than a page of rows is ever in the document.

import { fill, h } from "./dom.js";
import { whole } from "./format.js";

export const PAGE = 50;

/**
 * A column is `{ title, cell(row, context), kind, hint, sortBy(row) }`, where `kind` holds its cells'
 * classes. With `onSort`, the headings of the columns that have `sortBy` are buttons.
 */
export function table(label, columns, { nothing, onSort } = {}) {
  const headings = columns.map((column) => {
    const sorter = onSort && column.sortBy;
    const title = sorter ? h("button", { type: "button", onclick: () => onSort(column) }, column.title) : column.title;
    return h("th", { scope: "col", class: column.kind, title: column.hint }, title);
  });
  const body = h("tbody");
  const grid = h("table", { "aria-label": label }, h("thead", {}, h("tr", {}, headings)), body);
  return {
    // Focus lets the arrow keys scroll a table that is wider than the window.
    element: h("div", { class: "scroller", tabindex: 0 }, grid),
    show(rows, context) {
      const line = (row) => h("tr", {}, columns.map(({ cell, kind }) => h("td", { class: kind }, cell(row, context))));
      const none = h("tr", {}, h("td", { class: "empty", colspan: columns.length }, nothing));
      fill(body, rows.length ? rows.map(line) : none);
    },
    markSorted(column, descending) {
      for (const heading of headings) heading.removeAttribute("aria-sort");
      headings[columns.indexOf(column)].setAttribute("aria-sort", descending ? "descending" : "ascending");
    },
  };
}

export function pager(onTurn) {
  let total = 0;
  const turn = (rows) => () => {
    if (self.offset + rows < 0 || self.offset + rows >= total) return;
    self.offset += rows;
    onTurn();
  };
  const range = h("span", { class: "muted" });
  const back = h("button", { type: "button", onclick: turn(-PAGE) }, "Previous");
  const next = h("button", { type: "button", onclick: turn(PAGE) }, "Next");
  const self = {
    element: h("div", { class: "pager", hidden: true }, range, back, next),
    offset: 0,
    /** Takes the number of rows, and falls back to the last page if they have become fewer. */
    show(rows) {
      total = rows;
      self.offset = Math.min(self.offset, Math.max(0, Math.ceil(total / PAGE) - 1) * PAGE);
      const end = Math.min(total, self.offset + PAGE);
      range.textContent = `${whole(self.offset + 1)}–${whole(end)} of ${whole(total)}`;
      // A button that is truly disabled would drop the keyboard's focus.
      back.ariaDisabled = self.offset === 0;
      next.ariaDisabled = end === total;
      self.element.hidden = total <= PAGE;
    },
  };
  return self;
}
