// The latency heat map's page: a cursor across all panels, and their figures at that time.
/* global byId, readData, formatCount, formatDuration, showHeading, showTooltip, hideTooltip,
   isShortcut, setUpTheme */
"use strict";

/**
 * What libtrace/hist/heat_svg.c writes. Positions are in the picture's own units.
 * @typedef {object} HeatColumn
 * @property {number} left
 * @property {number} right
 * @property {string} time
 * @property {string} summary
 * @property {number[]} counts by row
 *
 * @typedef {{top: number, bottom: number, lowNs: number, highNs: number}} HeatRow
 * @typedef {{name: string, rows: HeatRow[], columns: HeatColumn[]}} HeatPanel
 * @typedef {{title: string, facts: string[][], panels: HeatPanel[]}} HeatData
 */

class HeatPage {
  /** @param {HeatData} data */
  constructor(data) {
    this.panels = data.panels;
    this.svg = /** @type {SVGSVGElement} */ (byId("map").querySelector("svg"));
    this.x = -Infinity;
    /** The middle of every column, where the arrow keys stop. */
    this.stops = data.panels
      .flatMap((panel) => panel.columns.map(({ left, right }) => (left + right) / 2))
      .sort((a, b) => a - b);

    showHeading(data.title, data.facts);
    setUpTheme(() => {});
    this.svg.addEventListener("mousemove", (event) => {
      const { x, y } = new DOMPoint(event.clientX, event.clientY)
        .matrixTransform(this.toScreen.inverse());
      this.point(x, y);
    });
    this.svg.addEventListener("mouseleave", hideTooltip);
    document.addEventListener("keydown", (event) => this.press(event));
  }

  get toScreen() {
    return /** @type {DOMMatrix} */ (this.svg.getScreenCTM());
  }

  /** @param {number} x @param {number} y */
  point(x, y) {
    const lines = [];
    let time = "";
    for (const { name, rows, columns } of this.panels) {
      const column = columns.find(({ left, right }) => x >= left && x < right);
      const index = rows.findIndex(({ top, bottom }) => y >= top && y < bottom);
      lines.push(`${name}: ${column ? column.summary : "no data"}`);
      if (!column) continue;
      if (index >= 0 || !time) time = column.time;
      if (index < 0) continue;
      const range = `${formatDuration(rows[index].lowNs)} to ${formatDuration(rows[index].highNs)}`;
      lines.push(`↳ ${formatCount(column.counts[index])} from ${range}`);
    }

    this.x = x;
    byId("cursor").setAttribute("transform", `translate(${x})`);
    const onScreen = new DOMPoint(x, y).matrixTransform(this.toScreen);
    showTooltip({ clientX: onScreen.x, clientY: onScreen.y }, [time || "A gap", ...lines]);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    if (!isShortcut(event) || !["ArrowLeft", "ArrowRight"].includes(event.key)) return;
    const next = event.key === "ArrowRight"
      ? this.stops.find((x) => x > this.x + 1)
      : this.stops.filter((x) => x < this.x - 1).pop();
    if (next !== undefined) this.point(next, 0);
  }
}

new HeatPage(readData());
