// The table of top functions.
/* global byId, create, createName, createSwatch, formatShare */
/* exported FunctionTable */
"use strict";

const TABLE_ROWS = 50;

/**
 * @typedef {object} Column
 * @property {string} id
 * @property {string} title
 * @property {"self"|"total"} measure
 * @property {(weights: Weights) => number} key to sort by
 * @property {(weights: Weights) => string[]} cells
 */

class FunctionTable {
  /** @param {FlamePage} page */
  constructor(page) {
    this.page = page;
    this.isDiff = page.data.comparison === "diff";
    /** @type {FunctionRow[]} */
    this.functions = [];
    this.columns = [...this.columnsOf("self", "Self"), ...this.columnsOf("total", "Total")];

    byId("columns").prepend(...this.columns.map(({ id, title, cells }) => {
      const button = create("button", title);
      button.id = `by-${id}`;
      button.addEventListener("click", () => page.change({ sort: id }));
      const heading = create("th", button);
      heading.setAttribute("colspan", String(cells({ main: 0, other: 0 }).length));
      return heading;
    }));
    byId("functions").className = page.data.comparison;
    byId("measures").hidden = !this.isDiff;
    byId("compared").hidden = page.data.comparison !== "ratio";
    byId("about-waits").hidden = !page.data.offCpu;
    byId("about-wakers").hidden = !page.stacks.isChain;
  }

  /** @param {"self"|"total"} measure @param {string} title @returns {Column[]} */
  columnsOf(measure, title) {
    const { page } = this;
    /** @param {string} id @param {string} title @param {keyof Weights} side @returns {Column} */
    const amount = (id, title, side) => ({
      id, title, measure, key: (weights) => weights[side],
      cells: (weights) => [page.formatAmount(weights[side]),
        ...this.isDiff ? [] : [formatShare(weights[side], page.total)]],
    });
    if (!this.isDiff) return [amount(measure, title, "main")];
    return [amount(`${measure}-before`, "Before", "other"), amount(`${measure}-after`, "After", "main"), {
      id: measure, title: "Change", measure, key: ({ main, other }) => Math.abs(main - other),
      cells: (weights) => this.describeChange(weights),
    }];
  }

  /**
   * Never "gone" or "new": a function may lose all of its own weight, and still be called.
   * @param {Weights} weights
   */
  describeChange({ main, other }) {
    // Scaling leaves a rounding error between two sums that are equal.
    if (Math.abs(main - other) <= other * 1e-12) return ["0", ""];
    const sign = main < other ? "-" : "+";
    const change = Math.abs(main - other);
    return [sign + this.page.formatAmount(change),
      other ? `${sign}${((100 * change) / other).toFixed(1)}%` : ""];
  }

  /** @param {FunctionRow} row @param {"self"|"total"} order */
  createRow(row, order) {
    const { page } = this;
    const label = page.stacks.labels[row.label];
    const figures = this.columns.flatMap(({ cells, measure }) => cells(row[measure]));
    if (page.data.comparison === "ratio") figures.push(page.formatComparison(row[order]));

    const name = create("button", createSwatch(page.colorOf(row.label, row[order])),
      ...label.ofWaker ? [create("i", "waker: ")] : [], createName(label));
    name.addEventListener("click", () => page.searchFor(label));
    const around = create("button");
    around.className = "around";
    around.title = "Callers and callees";
    around.setAttribute("aria-label", around.title);
    around.addEventListener("click", () => page.showAround(label));
    return create("tr", ...[...figures, create("div", name, around)].map((cell) => create("td", cell)));
  }

  /** @param {string} sort a column's id */
  show(sort) {
    const { id, measure, key } = this.columns.find((column) => column.id === sort) ||
      this.columns[this.isDiff ? 2 : 0];
    const rows = this.functions.filter((row) =>
      row[measure].main > 0 || (this.isDiff && row[measure].other > 0));
    rows.sort((a, b) => key(b[measure]) - key(a[measure]) || key(b.total) - key(a.total));
    byId("rows").replaceChildren(
      ...rows.slice(0, TABLE_ROWS).map((row) => this.createRow(row, measure)));

    byId("compared").textContent = `Ratio (${measure})`;
    for (const column of this.columns) {
      const heading = /** @type {HTMLElement} */ (byId(`by-${column.id}`).parentElement);
      if (column.id === id) heading.setAttribute("aria-sort", "descending");
      else heading.removeAttribute("aria-sort");
    }
  }
}
