// The flame graph's page: its controls, its search and its table of functions.
/* global byId, inputById, create, readData, formatCount, formatRounded, formatDuration,
   formatShare, showHeading, isShortcut, setUpTheme, Stacks, FlameCanvas, Timeline */
"use strict";

const TABLE_ROWS = 50;

/** @param {string} color */
function createSwatch(color) {
  const swatch = create("span");
  swatch.className = "swatch";
  swatch.style.background = color;
  return swatch;
}

/**
 * Plain text matches anywhere in a name, in either case. Throws for a bad /regexp/.
 * @param {string} query @returns {(name: string) => boolean}
 */
function compileSearch(query) {
  const parts = /^\/(.+)\/(i?)$/.exec(query);
  if (!parts) return (name) => query !== "" && name.toLowerCase().includes(query.toLowerCase());
  const pattern = new RegExp(parts[1], parts[2]);
  return (name) => pattern.test(name);
}

class FlamePage {
  /** @param {FlameData} data */
  constructor(data) {
    this.data = data;
    this.stacks = new Stacks(data);
    this.functions = this.stacks.functions();
    this.reversed = data.reversed;
    /** @type {"self"|"total"} */
    this.order = "self";
    /** @type {boolean[]} by label */
    this.matches = [];
    /** @type {FlameCanvas} */
    this.canvas = new FlameCanvas({
      name: (box) => data.labels[box.label][0],
      color: (box) => this.colorOf(box.label, box),
      matches: (box) => this.matches[box.label],
      details: (box) => this.details(box),
    }, this.stacks.forwardBox());
    this.canvas.inverted = data.inverted;

    showHeading(data.title, data.facts);
    for (const [name, color] of data.key) {
      byId("key").append(create("span", createSwatch(color), name));
    }
    byId("swap").hidden = data.comparison !== "diff";
    byId("compared").hidden = data.comparison === "plain";
    const timeline = data.timeline && new Timeline(data.timeline,
      (weight) => this.formatWeight(weight), (pairs) => this.reweigh(pairs));
    this.listen();
    this.showGraph();
    this.showTable();
    setUpTheme(() => {
      this.canvas.paint();
      if (timeline) timeline.paint();
    });
    byId("scroller").focus({ preventScroll: true });
  }

  get total() {
    return this.stacks[this.canvas.side].total[0];
  }

  /** @param {number} weight */
  formatAmount(weight) {
    return this.data.unitNs ? formatDuration(weight * this.data.unitNs) : formatCount(weight);
  }

  /** @param {number} weight */
  formatWeight(weight) {
    return this.formatAmount(weight) + (this.data.unitNs ? "" : ` ${this.data.unit}`);
  }

  /** @param {Weights} weights */
  formatComparison({ main, other }) {
    if (this.data.comparison === "ratio") return other ? formatRounded(main / other) : "none";
    if (!other || !main) return main ? "new" : other ? "gone" : "none";
    const percent = (100 * (main - other)) / other;
    return `${percent < 0 ? "-" : "+"}${Math.abs(percent).toFixed(1)}%`;
  }

  /** @param {number} label @param {Weights} weights */
  colorOf(label, { main, other }) {
    const { comparison, labels, pivot, scale, scaleOctaves } = this.data;
    if (comparison === "plain") return labels[label][2];
    const reach = main || other ? Math.log2(main / other / pivot) / scaleOctaves : 0;
    return scale[Math.round(((scale.length - 1) / 2) * (1 + Math.max(-1, Math.min(1, reach))))];
  }

  /** @param {Box} box */
  details(box) {
    const [name, kind] = this.data.labels[box.label];
    const { side, zoomed, root } = this.canvas;
    const lines = [name, `${this.formatWeight(box[side])}, ${formatShare(box[side], this.total)}`];
    if (zoomed !== root && box.depth > zoomed.depth) {
      lines.push(`${formatShare(box[side], zoomed[side])} of the zoom`);
    }
    if (this.data.comparison === "diff") {
      lines.push(`before ${this.formatAmount(box.other)}, after ${this.formatAmount(box.main)}: ` +
        this.formatComparison(box));
    } else if (this.data.comparison === "ratio") {
      lines.push(`${formatCount(box.other)} ${this.data.otherName}, ratio ` +
        this.formatComparison(box));
    }
    return kind ? [...lines, kind] : lines;
  }

  showGraph() {
    byId("invert").setAttribute("aria-pressed", String(this.canvas.inverted));
    byId("reverse").setAttribute("aria-pressed", String(this.reversed));
    byId("swap").setAttribute("aria-pressed", String(this.canvas.side === "other"));
    this.canvas.show(this.reversed ? this.stacks.reversedBox() : this.stacks.forwardBox());
    if (!this.total) byId("details").textContent = "Nothing was recorded.";
  }

  /** @param {FunctionRow} row */
  createRow(row) {
    const [name, kind] = this.data.labels[row.label];
    const figures = [row.self, row.total].flatMap((weights) => {
      const weight = weights[this.canvas.side];
      return [this.formatAmount(weight), formatShare(weight, this.total)];
    });
    if (this.data.comparison !== "plain") figures.push(this.formatComparison(row[this.order]));

    const button = create("button", createSwatch(this.colorOf(row.label, row[this.order])), name);
    button.title = `${name} (${kind})`;
    button.addEventListener("click", () => {
      inputById("search").value = `/^${name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}$/`;
      this.search();
      byId("search").scrollIntoView({ block: "nearest" });
    });
    return create("tr", ...[...figures, button].map((content) => create("td", content)));
  }

  showTable() {
    const { order, canvas: { side } } = this;
    // A thread is not a function, but one with no frames has weight that no other row shows.
    const rows = this.functions.filter((row) =>
      row[this.data.labels[row.label][1] === "thread" ? "self" : "total"][side] > 0);
    rows.sort((a, b) => b[order][side] - a[order][side] || b.total[side] - a.total[side]);
    byId("rows").replaceChildren(...rows.slice(0, TABLE_ROWS).map((row) => this.createRow(row)));

    const compared = this.data.comparison === "diff" ? "Change" : "Ratio";
    byId("compared").textContent = `${compared} (${order})`;
    for (const column of ["self", "total"]) {
      const heading = /** @type {HTMLElement} */ (byId(`by-${column}`).parentElement);
      if (column === order) heading.setAttribute("aria-sort", "descending");
      else heading.removeAttribute("aria-sort");
    }
  }

  search() {
    const query = inputById("search").value;
    let summary = "";
    try {
      const isMatch = compileSearch(query);
      this.matches = this.data.labels.map(([name], label) => label !== 0 && isMatch(name));
      const weight = this.stacks.matchedWeight(this.matches, this.canvas.side);
      summary = `Matched ${formatShare(weight, this.total)} (${this.formatWeight(weight)})`;
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      this.matches = [];
      summary = "Not a valid regular expression";
    }
    byId("matched").textContent = query ? summary : "";
    this.canvas.paint();
  }

  showAll() {
    this.showGraph();
    this.showTable();
    this.search();
  }

  /** @param {number[]?} pairs nodes and their weights, or null for the whole run's */
  reweigh(pairs) {
    this.stacks.reweigh(pairs || this.data.main);
    this.functions = this.stacks.functions();
    this.showAll();
    byId("selected").textContent = pairs ? `Selected ${this.formatWeight(this.total)}` : "";
  }

  listen() {
    /** @type {Record<string, () => void>} */
    const actions = {
      reset: () => this.canvas.zoom(this.canvas.root),
      invert: () => {
        this.canvas.inverted = !this.canvas.inverted;
        byId("invert").setAttribute("aria-pressed", String(this.canvas.inverted));
        this.canvas.zoom(this.canvas.zoomed);
      },
      reverse: () => {
        this.reversed = !this.reversed;
        this.showGraph();
      },
      swap: () => {
        this.canvas.side = this.canvas.side === "main" ? "other" : "main";
        this.showAll();
      },
      "by-self": () => this.sortBy("self"),
      "by-total": () => this.sortBy("total"),
    };
    for (const [id, action] of Object.entries(actions)) byId(id).addEventListener("click", action);
    byId("search").addEventListener("input", () => this.search());
    document.addEventListener("keydown", (event) => this.press(event));
  }

  /** @param {"self"|"total"} order */
  sortBy(order) {
    this.order = order;
    this.showTable();
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    if (event.target === byId("search") && (event.key === "Enter" || event.key === "Escape")) {
      if (event.key === "Escape") inputById("search").value = "";
      this.search();
      byId("scroller").focus();
    }
    if (!isShortcut(event)) return;
    if (event.key === "/") {
      event.preventDefault();
      byId("search").focus();
    }
    if (event.key === "Escape") byId("reset").click();
    if (event.key === "i") byId("invert").click();
    if (event.key === "r") byId("reverse").click();
  }
}

new FlamePage(readData());
