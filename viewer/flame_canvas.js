// Draws boxes, and follows the pointer and the keys among them. Only the rows in view are painted.
/* global byId, prepareCanvas, themeColor, showTooltip, hideTooltip, isShortcut, fitName */
/* exported FlameCanvas */
"use strict";

const ROW_HEIGHT = window.matchMedia("(pointer: coarse)").matches ? 26 : 18;
const MIN_BOX_WIDTH = 0.5;
const MIN_MATCH_WIDTH = 3;
const LABEL_INDENT = 3;
const TOOLTIP_COLUMNS = 300;
const LABEL_COLOR = "#14171c";
const MATCH_COLOR = "#f455e8";
/** Laid over the boxes that lead to the zoom. Fading them would darken them in the dark theme. */
const PASSED_COLOR = "#ffffff70";

/**
 * @typedef {{box: Box, x: number, width: number}} Placed
 * @typedef {{boxes: Placed[], slivers: Placed[]}} Row the slivers are too narrow to draw
 */

class FlameCanvas {
  /** @param {FlamePage} page */
  constructor(page) {
    this.page = page;
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("graph"));
    this.scroller = byId("scroller");
    this.zoomed = page.graph.root;
    /** The box that was last chosen, and the one that is described: that, or the pointer's. */
    this.chosen = this.current = this.zoomed;
    /** @type {Row[]} by depth, from the lowest */
    this.rows = [];
    this.lowest = 0;

    this.canvas.addEventListener("mousemove", (event) => this.hover(event));
    this.canvas.addEventListener("mouseleave", () => {
      hideTooltip();
      this.describe(this.chosen);
    });
    this.canvas.addEventListener("click", (event) => {
      const box = this.boxAt(event);
      if (box) page.zoomTo(box);
    });
    this.scroller.addEventListener("scroll", () => this.paint());
    this.scroller.addEventListener("keydown", (event) => this.press(event));
    window.addEventListener("resize", () => {
      this.layOut();
      this.paint();
    });
  }

  get inverted() {
    return this.page.view.inverted;
  }

  /** @param {Box} box */
  zoom(box) {
    this.zoomed = box;
    hideTooltip();
    this.layOut();
    // Nearly all of the view goes to what lies beyond the box.
    const { clientHeight } = this.scroller;
    const top = this.rowTop(box.depth);
    const margin = box.depth || !this.lowest ? 2 * ROW_HEIGHT : (clientHeight - ROW_HEIGHT) / 2;
    const growsDown = this.inverted !== box.depth < 0;
    this.scroller.scrollTop = growsDown ? top - margin : top + ROW_HEIGHT + margin - clientHeight;
    this.choose(box);
  }

  layOut() {
    const { zoomed } = this;
    const width = this.canvas.clientWidth;
    /** @type {Row[]} */
    const path = [];
    for (let box = /** @type {Box?} */ (zoomed); box; box = box.parent) {
      path.push({ boxes: [{ box, x: 0, width }], slivers: [] });
    }
    const [below, above] = [-1, 1].map((step) => this.rowsBeyond(path[0], step));
    this.lowest = Math.min(zoomed.depth, 0) - below.length;
    this.rows = [...below.reverse(), ...zoomed.depth < 0 ? path : path.reverse(), ...above];
    byId("spacer").style.height = `${this.rows.length * ROW_HEIGHT}px`;
  }

  /** @param {Row} first @param {number} step */
  rowsBeyond(first, step) {
    const { graph, side } = this.page;
    const scale = first.boxes[0].width / this.zoomed[side];
    const rows = [];
    for (let parents = first.boxes; ;) {
      /** @type {Row} */
      const row = { boxes: [], slivers: [] };
      for (const parent of parents) {
        let { x } = parent;
        for (const box of graph.childrenOf(parent.box)) {
          if (box.wing.step !== step || !box[side]) continue;
          const width = box[side] * scale;
          (width >= MIN_BOX_WIDTH ? row.boxes : row.slivers).push({ box, x, width });
          x += width;
        }
      }
      if (!row.boxes.length && !row.slivers.length) return rows;
      rows.push(row);
      parents = row.boxes;
    }
  }

  /** @param {number} depth */
  boxesAt(depth) {
    return this.rows[depth - this.lowest]?.boxes || [];
  }

  /** @param {number} depth */
  rowTop(depth) {
    const index = depth - this.lowest;
    return (this.inverted ? index : this.rows.length - 1 - index) * ROW_HEIGHT;
  }

  paint() {
    const height = Math.min(this.scroller.clientHeight, this.rows.length * ROW_HEIGHT);
    const context = prepareCanvas(this.canvas, height);
    context.font = "11px 'DejaVu Sans Mono', Menlo, Consolas, monospace";
    context.strokeStyle = themeColor("text");
    context.lineWidth = 2;
    const characterWidth = context.measureText("m").width;

    this.rows.forEach((row, index) => {
      const y = this.rowTop(index + this.lowest) - this.scroller.scrollTop;
      if (y <= -ROW_HEIGHT || y >= height) return;
      for (const placed of row.boxes) this.paintBox(context, placed, y, characterWidth);
      this.paintNarrowMatches(context, row, y);
      // A function's own row is framed, to part its callers from its callees.
      for (const { box, x, width } of row.boxes) {
        if (box.parent ? box === this.current && box !== this.zoomed : box.label) {
          context.strokeRect(x, y, Math.max(width - 1, 1), ROW_HEIGHT - 1);
        }
      }
    });
  }

  /**
   * @param {CanvasRenderingContext2D} context @param {Placed} placed
   * @param {number} y @param {number} characterWidth
   */
  paintBox(context, { box, x, width }, y, characterWidth) {
    const { page } = this;
    context.fillStyle = page.search.matches[box.label] ? MATCH_COLOR : page.colorOf(box.label, box);
    context.fillRect(x, y, width > 3 ? width - 1 : width, ROW_HEIGHT - 1);
    if (Math.abs(box.depth) < Math.abs(this.zoomed.depth)) {
      context.fillStyle = PASSED_COLOR;
      context.fillRect(x, y, width - 1, ROW_HEIGHT - 1);
    }

    const room = width - 2 * LABEL_INDENT;
    const columns = Math.floor(room / characterWidth);
    if (columns < 3) return;
    context.fillStyle = LABEL_COLOR;
    context.fillText(fitName(page.stacks.labels[box.label], columns), x + LABEL_INDENT,
      y + ROW_HEIGHT / 2, room);
  }

  /**
   * Widens a narrow match, and marks a sliver that leads to one.
   * @param {CanvasRenderingContext2D} context @param {Row} row @param {number} y
   */
  paintNarrowMatches(context, { boxes, slivers }, y) {
    const { search, graph } = this.page;
    if (!search.weight) return;
    const last = this.canvas.clientWidth - MIN_MATCH_WIDTH;
    context.fillStyle = MATCH_COLOR;
    for (const { x } of [
      ...boxes.filter(({ box, width }) => width < MIN_MATCH_WIDTH && search.matches[box.label]),
      ...slivers.filter(({ box }) => search.leadsToMatch(graph, box)),
    ]) context.fillRect(Math.min(Math.round(x), last), y, MIN_MATCH_WIDTH, ROW_HEIGHT - 1);
  }

  /** @param {MouseEvent} event */
  boxAt({ offsetX, offsetY }) {
    const index = Math.floor((offsetY + this.scroller.scrollTop) / ROW_HEIGHT);
    return this.boxesAt(this.lowest + (this.inverted ? index : this.rows.length - 1 - index))
      .find(({ x, width }) => offsetX >= x && offsetX < x + Math.max(width, 1))?.box;
  }

  /** @param {MouseEvent} event */
  hover(event) {
    const box = this.boxAt(event);
    if ((box || this.chosen) !== this.current) this.describe(box || this.chosen);
    if (!box) {
      hideTooltip();
      return;
    }
    const name = fitName(this.page.stacks.labels[box.label], TOOLTIP_COLUMNS);
    showTooltip(event, [name, ...this.page.figuresOf(box)]);
  }

  /** @param {Box} box */
  describe(box) {
    this.current = box;
    this.page.showDetails(box);
    this.paint();
  }

  /** @param {Box} box */
  choose(box) {
    const top = this.rowTop(box.depth);
    const { scrollTop, clientHeight } = this.scroller;
    this.scroller.scrollTop = Math.min(top, Math.max(scrollTop, top + ROW_HEIGHT - clientHeight));
    hideTooltip();
    this.describe(this.chosen = box);
  }

  /**
   * Scrolls the page too.
   * @param {Box} box
   */
  reveal(box) {
    this.choose(box);
    const top = this.scroller.getBoundingClientRect().top + this.rowTop(box.depth) -
      this.scroller.scrollTop;
    const room = window.innerHeight - byId("box").offsetHeight - ROW_HEIGHT;
    window.scrollBy(0, Math.min(top, 0) || Math.max(top - room, 0));
  }

  /**
   * The box that an arrow key leads to, if any.
   * @param {string} key
   */
  neighbour(key) {
    const { current } = this;
    const row = this.boxesAt(current.depth);
    const index = row.findIndex(({ box }) => box === current);
    if (index < 0) return this.zoomed;
    if (key === "ArrowLeft" || key === "ArrowRight") {
      return row[key === "ArrowLeft" ? index - 1 : index + 1]?.box;
    }
    const step = (key === "ArrowUp") === this.inverted ? -1 : 1;
    if (current.depth * step < 0) return current.parent;
    return this.boxesAt(current.depth + step).filter(({ box }) => box.parent === current)
      .sort((a, b) => b.width - a.width)[0]?.box;
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    if (!isShortcut(event)) return;
    if (event.key === "Enter") this.page.zoomTo(this.current);
    if (!event.key.startsWith("Arrow")) return;
    event.preventDefault();
    const box = this.neighbour(event.key);
    if (box) this.reveal(box);
  }
}
