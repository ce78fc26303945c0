// Draws boxes, and follows the pointer and the keys among them. Only the rows in view are painted.
/* global byId, prepareCanvas, themeColor, showTooltip, hideTooltip, isShortcut */
/* exported FlameCanvas */
"use strict";

const ROW_HEIGHT = 18;
const MIN_BOX_WIDTH = 0.5;
const LABEL_INDENT = 3;
const LABEL_COLOR = "#14171c";
const MATCH_COLOR = "#f455e8";

/**
 * @typedef {{box: Box, x: number, width: number}} Placed
 *
 * @typedef {object} BoxStyle
 * @property {(box: Box) => string} name
 * @property {(box: Box) => string} color
 * @property {(box: Box) => boolean} matches
 * @property {(box: Box) => string[]} details
 */

class FlameCanvas {
  /** @param {BoxStyle} style @param {Box} root */
  constructor(style, root) {
    this.style = style;
    this.canvas = /** @type {HTMLCanvasElement} */ (byId("graph"));
    this.scroller = byId("scroller");
    this.inverted = false;
    /** @type {keyof Weights} */
    this.side = "main";
    this.root = this.zoomed = this.current = root;
    /** @type {Placed[][]} by depth */
    this.rows = [];

    this.canvas.addEventListener("mousemove", (event) => this.hover(event));
    this.canvas.addEventListener("mouseleave", hideTooltip);
    this.canvas.addEventListener("click", (event) => {
      const box = this.boxAt(event);
      if (box) this.zoom(box);
    });
    this.scroller.addEventListener("scroll", () => this.paint());
    this.scroller.addEventListener("keydown", (event) => this.press(event));
    window.addEventListener("resize", () => this.layOut());
  }

  /** @param {Box} root */
  show(root) {
    this.root = root;
    this.zoom(root);
  }

  /** @param {Box} box */
  zoom(box) {
    this.zoomed = box;
    byId("reset").toggleAttribute("disabled", box === this.root);
    hideTooltip();
    this.layOut();
    // Nearly all of the view goes to what lies beyond the box.
    const top = this.rowTop(Math.max(box.depth - 2, 0));
    this.scroller.scrollTop = this.inverted ? top : top + ROW_HEIGHT - this.scroller.clientHeight;
    this.select(box);
  }

  layOut() {
    const width = this.canvas.clientWidth;
    const scale = width / this.zoomed[this.side];
    this.rows = [];
    for (let box = /** @type {Box?} */ (this.zoomed); box; box = box.parent) {
      this.rows[box.depth] = [{ box, x: 0, width }];
    }
    for (let row = this.rows[this.zoomed.depth]; ; this.rows.push(row)) {
      row = row.flatMap((placed) => this.placeChildren(placed, scale));
      if (!row.length) break;
    }
    byId("spacer").style.height = `${this.rows.length * ROW_HEIGHT}px`;
    this.paint();
  }

  /** @param {Placed} parent @param {number} scale */
  placeChildren(parent, scale) {
    const visible = [];
    let x = parent.x;
    for (const box of parent.box.children) {
      const width = box[this.side] * scale;
      if (width >= MIN_BOX_WIDTH) visible.push({ box, x, width });
      x += width;
    }
    return visible;
  }

  /** @param {number} depth */
  rowTop(depth) {
    return (this.inverted ? depth : this.rows.length - 1 - depth) * ROW_HEIGHT;
  }

  paint() {
    const height = Math.min(this.scroller.clientHeight, this.rows.length * ROW_HEIGHT);
    const context = prepareCanvas(this.canvas, height);
    context.font = "11px 'DejaVu Sans Mono', Menlo, Consolas, monospace";
    context.strokeStyle = themeColor("text");
    context.lineWidth = 2;
    const characterWidth = context.measureText("m").width;

    this.rows.forEach((row, depth) => {
      const y = this.rowTop(depth) - this.scroller.scrollTop;
      if (y <= -ROW_HEIGHT || y >= height) return;
      context.globalAlpha = depth < this.zoomed.depth ? 0.65 : 1;
      for (const placed of row) this.paintBox(context, placed, y, characterWidth);
      const current = row.find((placed) => placed.box === this.current);
      if (current && this.current !== this.zoomed) {
        context.strokeRect(current.x, y, Math.max(current.width - 1, 1), ROW_HEIGHT - 1);
      }
    });
  }

  /**
   * @param {CanvasRenderingContext2D} context @param {Placed} placed
   * @param {number} y @param {number} characterWidth
   */
  paintBox(context, { box, x, width }, y, characterWidth) {
    context.fillStyle = this.style.matches(box) ? MATCH_COLOR : this.style.color(box);
    context.fillRect(x, y, width > 3 ? width - 1 : width, ROW_HEIGHT - 1);

    const room = width - 2 * LABEL_INDENT;
    const columns = Math.floor(room / characterWidth);
    if (columns < 3) return;
    const name = this.style.name(box);
    const text = name.length <= columns ? name : `${name.slice(0, columns - 1)}…`;
    context.fillStyle = LABEL_COLOR;
    context.fillText(text, x + LABEL_INDENT, y + ROW_HEIGHT / 2, room);
  }

  /** @param {MouseEvent} event */
  boxAt({ offsetX, offsetY }) {
    const index = Math.floor((offsetY + this.scroller.scrollTop) / ROW_HEIGHT);
    const row = this.rows[this.inverted ? index : this.rows.length - 1 - index] || [];
    const placed = row.find(({ x, width }) => offsetX >= x && offsetX < x + Math.max(width, 1));
    return placed && placed.box;
  }

  /** @param {MouseEvent} event */
  hover(event) {
    const box = this.boxAt(event);
    if (!box) {
      hideTooltip();
      return;
    }
    if (box !== this.current) this.select(box);
    showTooltip(event, this.style.details(box));
  }

  /** @param {Box} box */
  select(box) {
    this.current = box;
    byId("details").textContent = this.style.details(box).join(" · ");
    this.paint();
  }

  /**
   * The box that an arrow key leads to, if any.
   * @param {string} key
   */
  neighbour(key) {
    const row = this.rows[this.current.depth] || [];
    const index = row.findIndex(({ box }) => box === this.current);
    if (index < 0) return this.zoomed;
    if (key === (this.inverted ? "ArrowUp" : "ArrowDown")) return this.current.parent;

    let next = row[key === "ArrowLeft" ? index - 1 : index + 1];
    if (key === "ArrowUp" || key === "ArrowDown") {
      const beyond = this.rows[this.current.depth + 1] || [];
      const children = beyond.filter(({ box }) => box.parent === this.current);
      next = children.sort((a, b) => b.width - a.width)[0];
    }
    return next && next.box;
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    if (!isShortcut(event)) return;
    if (event.key === "Enter") this.zoom(this.current);
    if (!event.key.startsWith("Arrow")) return;
    event.preventDefault();

    const box = this.neighbour(event.key);
    if (!box) return;
    const top = this.rowTop(box.depth);
    const { scrollTop, clientHeight } = this.scroller;
    this.scroller.scrollTop = Math.min(top, Math.max(scrollTop, top + ROW_HEIGHT - clientHeight));
    hideTooltip();
    this.select(box);
  }
}
