// Samples over time, by offset within each second and by CPU, and the range chosen among them.
/* global byId, inputById, create, prepareCanvas, themeColor, showTooltip, hideTooltip */
/* exported Timeline */
"use strict";

const AXIS_WIDTH = 64;
const AXIS_HEIGHT = 30;
const TICK_SPACING = 90;
const MOMENT_FIELDS = 4;
const WAIT_FIELDS = 4;

/**
 * @typedef {{column: number, row: number}} Cell
 * @typedef {Pick<View, "from"|"to"|"cpu">} TimeRange
 */

/**
 * In UTC, as the heading is.
 * @param {number} ms since the Unix epoch
 */
function formatClock(ms) {
  return new Date(ms).toISOString().slice(11, 23);
}

/** A heat map with a column for each second, and its first row at the bottom. */
class SecondsMap {
  /**
   * @param {string} id @param {number} seconds @param {number} rows @param {number} height
   * @param {(row: number) => string} rowName @param {number} startMs
   */
  constructor(id, seconds, rows, height, rowName, startMs) {
    this.startMs = startMs;
    this.canvas = /** @type {HTMLCanvasElement} */ (byId(id));
    this.seconds = seconds;
    this.rows = rows;
    this.height = height;
    this.rowName = rowName;
    this.weights = new Float64Array(seconds * rows);
    /** Rows at the top of the last column that the run did not reach. */
    this.unreachedRows = 0;
  }

  get cellWidth() {
    return (this.canvas.clientWidth - AXIS_WIDTH) / this.seconds;
  }

  /** @param {Cell} cell */
  indexOf({ column, row }) {
    return column * this.rows + row;
  }

  /**
   * The nearest one, for a pointer outside the map.
   * @param {MouseEvent} event
   */
  cellAt({ offsetX, offsetY }) {
    /** @param {number} value @param {number} count */
    const index = (value, count) => Math.max(0, Math.min(count - 1, Math.floor(value)));
    return {
      column: index((offsetX - AXIS_WIDTH) / this.cellWidth, this.seconds),
      row: index((1 - offsetY / this.height) * this.rows, this.rows),
    };
  }

  /** @param {((cell: Cell) => boolean)?} isChosen null when everything is */
  paint(isChosen) {
    const context = prepareCanvas(this.canvas, this.height + AXIS_HEIGHT);
    const most = this.weights.reduce((a, b) => Math.max(a, b), 1);
    const [width, height] = [this.cellWidth, this.height / this.rows];
    const accent = themeColor("accent");
    context.fillStyle = themeColor("panel");
    context.fillRect(AXIS_WIDTH, 0, width * this.seconds, this.height);
    const lastX = AXIS_WIDTH + width * (this.seconds - 1);
    context.clearRect(lastX, 0, width, this.unreachedRows * height);

    this.weights.forEach((weight, index) => {
      const cell = { column: Math.floor(index / this.rows), row: index % this.rows };
      const chosen = isChosen !== null && isChosen(cell);
      if (!weight && !chosen) return;
      context.fillStyle = chosen ? accent : "#e0391b";
      context.globalAlpha = (weight ? 0.2 : 0.1) + (0.8 * weight) / most;
      context.fillRect(AXIS_WIDTH + cell.column * width, this.height - (cell.row + 1) * height,
        width > 6 ? width - 1 : width, height > 6 ? height - 1 : height);
    });
    context.globalAlpha = 1;
    this.paintAxes(context);
  }

  /** @param {CanvasRenderingContext2D} context */
  paintAxes(context) {
    /** @param {number} least */
    const roundStep = (least) =>
      [1, 2, 5, 10, 20, 30, 60, 120, 300, 600].find((step) => step >= least) ||
      Math.ceil(least / 600) * 600;
    const rowHeight = this.height / this.rows;
    context.fillStyle = themeColor("note");
    context.font = "11px system-ui, sans-serif";

    for (let second = 0; second < this.seconds; second += roundStep(TICK_SPACING / this.cellWidth)) {
      const x = AXIS_WIDTH + second * this.cellWidth;
      context.fillRect(x, this.height, 1, 5);
      context.fillText(`${second} s`, x + 3, this.height + 9);
      const clock = formatClock(this.startMs + 1000 * second);
      if (x + 3 + context.measureText(clock).width > this.canvas.clientWidth) break;
      context.fillText(clock, x + 3, this.height + 23);
    }
    context.textAlign = "right";
    const rowStep = rowHeight >= 12 ? 1 : roundStep(24 / rowHeight);
    for (let row = 0; row < this.rows; row += rowStep) {
      const y = Math.max(this.height - (row + 0.5) * rowHeight, 6);
      context.fillText(this.rowName(row), AXIS_WIDTH - 6, y);
    }
  }
}

class Timeline {
  /**
   * @param {TimelineData} data @param {(weight: number) => string} formatWeight
   * @param {(range: TimeRange) => void} onChoice
   */
  constructor(data, formatWeight, onChoice) {
    this.data = data;
    this.formatWeight = formatWeight;
    this.onChoice = onChoice;
    this.perSecond = Math.round(1e9 / data.slotNs);
    /** The chosen slots, up to but without the last, and the chosen CPU. */
    this.from = 0;
    this.to = data.slots;
    /** @type {number?} */
    this.cpu = null;

    const seen = data.moments.filter((_, i) => i % MOMENT_FIELDS === 2);
    this.cpus = Array.from(new Set(seen)).sort((a, b) => a - b);
    const seconds = Math.ceil(data.slots / this.perSecond);
    const cpuRows = Math.max(this.cpus.length, 1);
    this.byOffset = new SecondsMap("by-offset", seconds, this.perSecond, 3 * this.perSecond,
      (row) => `${(row * data.slotNs) / 1e6} ms`, data.startMs);
    this.byCpu = new SecondsMap("by-cpu", seconds, cpuRows, Math.min(14 * cpuRows, 192),
      (row) => (row < this.cpus.length ? `CPU ${this.cpus[row]}` : ""), data.startMs);
    this.byOffset.unreachedRows = seconds * this.perSecond - data.slots;

    byId("timeline").hidden = false;
    this.listenToFields();
    this.listenToMap(this.byOffset, (cell) => [this.byOffset.indexOf(cell), 1]);
    this.listenToMap(this.byCpu, (cell) => [cell.column * this.perSecond, this.perSecond]);
    window.addEventListener("resize", () => this.paint());
  }

  /** @param {Uint8Array} dropped by node */
  fillMaps(dropped) {
    this.byOffset.weights.fill(0);
    this.byCpu.weights.fill(0);
    const rowOfCpu = new Map(this.cpus.map((cpu, row) => [cpu, row]));
    const { moments } = this.data;
    for (let i = 0; i < moments.length; i += MOMENT_FIELDS) {
      if (dropped[moments[i]]) continue;
      const slot = moments[i + 1], cpu = moments[i + 2], weight = moments[i + 3];
      const cell = { column: Math.floor(slot / this.perSecond), row: Number(rowOfCpu.get(cpu)) };
      this.byOffset.weights[slot] += weight;
      this.byCpu.weights[this.byCpu.indexOf(cell)] += weight;
    }
  }

  listenToFields() {
    byId("cpu").append(...this.cpus.map((cpu) => {
      const option = create("option", `CPU ${cpu}`);
      option.setAttribute("value", String(cpu));
      return option;
    }));
    for (const id of ["from", "to", "cpu"]) {
      byId(id).addEventListener("change", () => {
        const [from, to, cpu] = ["from", "to", "cpu"].map((field) => inputById(field).value);
        this.read({ from, to, cpu });
        if (this.to <= this.from && id === "from") this.to = this.data.slots;
        if (this.to <= this.from && id === "to") this.from = 0;
        this.choose();
      });
    }
    byId("whole-run").addEventListener("click", () => {
      [this.from, this.to, this.cpu] = [0, this.data.slots, null];
      this.choose();
    });
  }

  /** @param {SecondsMap} map @param {(cell: Cell) => number[]} slotsOf the first, and how many */
  listenToMap(map, slotsOf) {
    /** @type {number?} */
    let anchor = null;
    /** @param {PointerEvent} event */
    const follow = (event) => {
      const cell = map.cellAt(event);
      const [first, count] = slotsOf(cell);
      const place = `${this.clockAt(first)} UTC: second ${cell.column}, ${map.rowName(cell.row)}`;
      showTooltip(event, [place, this.formatWeight(map.weights[map.indexOf(cell)])]);
      if (anchor === null) return;
      this.to = Math.min(Math.max(anchor, first) + count, this.data.slots);
      this.from = Math.min(anchor, first, this.to);
      this.paint();
    };

    map.canvas.addEventListener("pointermove", follow);
    map.canvas.addEventListener("pointerleave", hideTooltip);
    map.canvas.addEventListener("pointerdown", (event) => {
      map.canvas.setPointerCapture(event.pointerId);
      anchor = slotsOf(map.cellAt(event))[0];
      follow(event);
    });
    map.canvas.addEventListener("lostpointercapture", () => {
      anchor = null;
      this.choose();
    });
  }

  get isWholeRun() {
    return this.from === 0 && this.to === this.data.slots && this.cpu === null;
  }

  /** @param {number} slot */
  clockAt(slot) {
    return formatClock(this.data.startMs + (slot * this.data.slotNs) / 1e6);
  }

  /** @param {TimeRange} range from the fields or a link, so perhaps nonsense */
  read({ from, to, cpu }) {
    /** @param {string} seconds @param {number} fallback */
    const slotOf = (seconds, fallback) => {
      const slot = Math.round(parseFloat(seconds) * this.perSecond);
      return Number.isNaN(slot) ? fallback : Math.max(0, Math.min(slot, this.data.slots));
    };
    this.from = slotOf(from, 0);
    this.to = slotOf(to, this.data.slots);
    this.cpu = this.cpus.find((known) => String(known) === cpu) ?? null;
  }

  choose() {
    this.paint();
    this.onChoice({
      from: this.from ? String(this.from / this.perSecond) : "",
      to: this.to < this.data.slots ? String(this.to / this.perSecond) : "",
      cpu: String(this.cpu ?? ""),
    });
  }

  /**
   * Returns the range's nodes and weights, or null for the whole run.
   * @param {TimeRange} range @param {Uint8Array} dropped by node
   */
  show(range, dropped) {
    this.read(range);
    this.to = Math.max(this.from, this.to);
    this.fillMaps(dropped);
    this.paint();
    return this.isWholeRun ? null : this.pairsInRange();
  }

  pairsInRange() {
    const { moments, waits } = this.data;
    const pairs = [];
    for (let i = 0; i < moments.length; i += MOMENT_FIELDS) {
      const onCpu = this.cpu === null || this.cpu === moments[i + 2];
      if (onCpu && moments[i + 1] >= this.from && moments[i + 1] < this.to) {
        pairs.push(moments[i], moments[i + 3]);
      }
    }
    // The last slot takes what the run overshot by. A wait is on no CPU.
    const end = this.to === this.data.slots && this.from < this.to ? Infinity : this.to;
    for (let i = 0; this.cpu === null && i < waits.length; i += WAIT_FIELDS) {
      const [node, from, to, weight] = waits.slice(i, i + WAIT_FIELDS);
      const overlap = Math.min(to, end) - Math.max(from, this.from);
      if (overlap > 0) pairs.push(node, (weight * overlap) / (to - from));
    }
    return pairs;
  }

  paint() {
    const { from, to, perSecond, cpu } = this;
    inputById("from").value = String(from / perSecond);
    inputById("to").value = String(to / perSecond);
    inputById("cpu").value = cpu === null ? "" : String(cpu);
    byId("clock").textContent = `${this.clockAt(from)} to ${this.clockAt(to)} UTC`;
    byId("whole-run").toggleAttribute("disabled", this.isWholeRun);

    this.byOffset.paint(this.isWholeRun ? null : (cell) =>
      this.byOffset.indexOf(cell) >= from && this.byOffset.indexOf(cell) < to);
    this.byCpu.paint(this.isWholeRun ? null : ({ column, row }) =>
      (column + 1) * perSecond > from && column * perSecond < to &&
      (cpu === null || cpu === this.cpus[row]));
  }
}
