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

/** @param {HeatPanel} panel @param {number} x */
function columnAt(panel, x) {
  return panel.columns.find(({ left, right }) => x >= left && x < right);
}

class HeatPage {
  /** @param {HeatData} data */
  constructor(data) {
    this.panels = data.panels;
    this.svg = /** @type {SVGSVGElement} */ (byId("map").querySelector("svg"));
    this.x = -Infinity;
    this.y = 0;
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

  /** The heading is the time of the panel that is pointed at. Other panels may have their own. */
  describe() {
    const found = this.panels.map((panel) => ({
      panel,
      column: columnAt(panel, this.x),
      row: panel.rows.findIndex(({ top, bottom }) => this.y >= top && this.y < bottom),
    }));
    const observed = found.filter(({ column }) => column);
    const time = (observed.find(({ row }) => row >= 0) || observed[0])?.column?.time;
    const lines = [time || "A gap"];

    for (const { panel, column, row } of found) {
      const ownTime = column && column.time !== time ? ` (${column.time})` : "";
      lines.push(`${panel.name}: ${column ? column.summary : "no data"}${ownTime}`);
      if (!column || row < 0) continue;
      const { lowNs, highNs } = panel.rows[row];
      const range = `${formatDuration(lowNs)} to ${formatDuration(highNs)}`;
      lines.push(`↳ ${formatCount(column.counts[row])} from ${range}`);
    }
    return lines;
  }

  /** @param {number} x @param {number} y @param {boolean} scrolls */
  point(x, y, scrolls = false) {
    [this.x, this.y] = [x, y];
    byId("cursor").setAttribute("transform", `translate(${x})`);
    const ringY = y || this.panels[0].rows[0]?.top || 0;
    const ring = { x: x - 5, y: ringY - 5, width: 10, height: 10 };
    for (const [name, value] of Object.entries(ring)) byId("ring").setAttribute(name, `${value}`);
    byId("ring").classList.toggle("cursor", scrolls && y > 0);
    if (scrolls) byId("ring").scrollIntoView({ block: "nearest", inline: "nearest" });

    const onScreen = new DOMPoint(x, y).matrixTransform(this.toScreen);
    showTooltip({ clientX: onScreen.x, clientY: onScreen.y }, this.describe());
  }

  /** The middles of the cells that hold events at the cursor's time, from the top. */
  filledCells() {
    return this.panels.flatMap((panel) => {
      const counts = columnAt(panel, this.x)?.counts || [];
      return panel.rows.filter((_, row) => counts[row])
        .map(({ top, bottom }) => (top + bottom) / 2);
    }).sort((a, b) => a - b);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    if (!isShortcut(event)) return;
    if (event.key === "Escape") hideTooltip();

    const { stops, x, y } = this;
    /** @type {Record<string, () => (number|undefined)[]>} */
    const moves = {
      ArrowLeft: () => [stops.filter((stop) => stop < x - 0.25).pop(), y],
      ArrowRight: () => [stops.find((stop) => stop > x + 0.25), y],
      Home: () => [stops[0], y],
      End: () => [stops[stops.length - 1], y],
      ArrowUp: () => [x, this.filledCells().filter((cell) => cell < y).pop()],
      ArrowDown: () => [x, this.filledCells().find((cell) => cell > y)],
    };
    const [toX, toY] = moves[event.key]?.() || [];
    if (toX === undefined || toY === undefined) return;
    event.preventDefault();
    this.point(toX, toY, true);
  }
}

new HeatPage(readData());
