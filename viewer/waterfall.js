// One span's path: a lane for each thread, and a bar for each piece of its time.
/* global byId, create, formatDuration, formatShare, showTooltip, hideTooltip */
/* exported Waterfall, createState, nameThread, describePiece, revealWithin */
"use strict";

/**
 * What libtrace/path/span_page_data.c writes.
 * @typedef {{ns: number, who: string, state: string, stack: string, notes?: string[]}} Cause
 *
 * @typedef {object} Piece a part of the path, or a wait that other pieces explain
 * @property {number} at nanoseconds into the span
 * @property {number} ns
 * @property {string} state
 * @property {string} comm
 * @property {number} pid
 * @property {number} tid
 * @property {number} [kernel] a place in `stacks`
 * @property {number} [user]
 * @property {number} [brief] a place in `names`: the frames that say most
 * @property {number} [heldUp] a place in `pieces`, before its own
 * @property {string[]} [notes]
 *
 * @typedef {object} Span
 * @property {number} number
 * @property {string} title
 * @property {string} time
 * @property {string} ended local date and time
 * @property {number} endMs
 * @property {number} ns
 * @property {string} outcome
 * @property {number} standsFor
 * @property {Cause[]} causes
 * @property {number} causesNs
 * @property {Piece[]} pieces the waits, and then the path in order of time
 * @property {number} leftOut
 * @property {number} leftOutNs
 * @property {number[][]} stacks places in `names`, leaf first
 * @property {string[]} names
 */

const WAIT_STATE = "held up";
const PIXELS_PER_TICK = 90;
const MIN_LABELLED_PIXELS = 40;

/** @param {string} state */
function createState(state) {
  const swatch = create("span");
  swatch.className = "swatch";
  swatch.dataset.state = state;
  return create("span", ...(state ? [swatch, state] : []));
}

/** @param {Piece} piece */
function nameThread({ comm, pid, tid }) {
  if (!pid && !tid) return comm || "no known thread";
  return `${comm}/${pid}${tid && tid !== pid ? `, thread ${tid}` : ""}`;
}

/** @param {Span} span @param {Piece} piece */
function describePiece(span, { state, ns, at }) {
  return `${state} for ${formatDuration(ns)} (${formatShare(ns, span.ns)}), ` +
    `from ${formatDuration(at)}`;
}

class Waterfall {
  /** @param {Span} span */
  constructor(span) {
    this.span = span;
    /** Places in `pieces`, without the waits. */
    this.byTime = [...span.pieces.keys()].filter((i) => span.pieces[i].state !== WAIT_STATE);
    this.byLength = [...this.byTime].sort((a, b) => span.pieces[b].ns - span.pieces[a].ns);
    this.bars = span.pieces.map((piece, place) => {
      const bar = create("div");
      bar.className = "bar";
      Object.assign(bar.dataset, { state: piece.state, place });
      return bar;
    });
    this.drawnFor = "";
    this.showLanes();
    this.showStates();
  }

  /** The span's own thread leads, and each other comes after the one that it first held up. */
  showLanes() {
    const { pieces } = this.span;
    /** @type {number[]} */
    const depths = [];
    for (const { heldUp } of pieces) depths.push(heldUp === undefined ? 0 : depths[heldUp] + 1);
    const order = [...pieces.keys()]
      .sort((a, b) => pieces[a].at - pieces[b].at || depths[a] - depths[b]);

    /** @type {Map<string, {name: HTMLElement, track: HTMLElement}>} */
    const lanes = new Map();
    for (const place of order) {
      const piece = pieces[place];
      const key = `${piece.pid} ${piece.tid}`;
      const lane = lanes.get(key) || { name: create("div"), track: create("div") };
      // The last name, since a process has its parent's until it execs.
      if (piece.comm || !lanes.has(key)) lane.name.title = nameThread(piece);
      lanes.set(key, lane);
      lane.track.append(this.bars[place]);
    }
    byId("lanes").replaceChildren(...[...lanes.values()].map(({ name, track }) => {
      name.textContent = name.title;
      const lane = create("div", name, track);
      [lane.className, name.className, track.className] = ["lane", "lane-name", "track"];
      return lane;
    }));
  }

  showStates() {
    const { pieces, leftOut, leftOutNs, ns } = this.span;
    const totals = new Map();
    for (const piece of this.byTime.map((place) => pieces[place])) {
      totals.set(piece.state, (totals.get(piece.state) || 0) + piece.ns);
    }
    // With pieces left out, these totals would be too low.
    const key = [...totals].sort((a, b) => b[1] - a[1]).map(([state, total]) =>
      create("span", createState(state), leftOut ? "" : ` ${formatDuration(total)}`));
    if (this.byTime.length < pieces.length) {
      key.push(create("span", createState(WAIT_STATE), " by another thread"));
    }
    byId("states").replaceChildren(...key);
    byId("left-out").hidden = !leftOut;
    byId("left-out").textContent = `The shortest ${leftOut.toLocaleString("en-US")} pieces are ` +
      `not drawn: ${formatDuration(leftOutNs)} in all (${formatShare(leftOutNs, ns)}). ` +
      "The causes below include them.";
  }

  /** @param {number} from @param {number} to nanoseconds into the span */
  draw(from, to) {
    const width = byId("lanes").querySelector(".track")?.clientWidth || 0;
    const drawnFor = `${from} ${to} ${width}`;
    if (drawnFor === this.drawnFor) return;
    this.drawnFor = drawnFor;

    this.span.pieces.forEach((piece, place) => {
      const bar = this.bars[place];
      const left = (Math.max(piece.at, from) - from) / (to - from);
      const right = (Math.min(piece.at + piece.ns, to) - from) / (to - from);
      bar.hidden = right < left;
      bar.style.left = `min(${100 * left}%, 100% - 2px)`;
      bar.style.width = `${100 * (right - left)}%`;
      const isWide = (right - left) * width >= MIN_LABELLED_PIXELS;
      const brief = this.briefOf(piece);
      bar.textContent = isWide ? `${piece.state}${brief && `: ${brief}`}` : "";
    });
    for (const lane of [...byId("lanes").children].slice(1)) {
      lane.toggleAttribute("hidden", !lane.querySelector(".bar:not([hidden])"));
    }
    this.drawAxis(from, to, width);
  }

  /** @param {number} from @param {number} to @param {number} width */
  drawAxis(from, to, width) {
    const least = Math.max(((to - from) * PIXELS_PER_TICK) / (width || 1), 1);
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * ([1, 2, 5].find((multiple) => multiple * power >= least) || 10);
    const unit = Math.min(Math.floor(Math.log10(Math.max(to - 1, 1)) / 3), 3);
    const ticks = create("div");
    for (let at = Math.ceil(from / step) * step; at < to - least / 2; at += step) {
      // With every digit, since a zoom can put ticks close together far from the start.
      const tick = create("span", `${at / 1000 ** unit} ${["ns", "µs", "ms", "s"][unit]}`);
      tick.style.left = `${(100 * (at - from)) / (to - from)}%`;
      ticks.append(tick);
    }
    byId("axis").replaceChildren(ticks);
  }

  /** @param {Piece} piece */
  briefOf({ brief }) {
    return brief === undefined ? "" : this.span.names[brief];
  }

  /**
   * Scrolls the lanes alone, so that the page stays where it is.
   * @param {number} place
   */
  mark(place) {
    byId("lanes").querySelector("[aria-current]")?.removeAttribute("aria-current");
    this.bars[place]?.setAttribute("aria-current", "true");
    // The first lane stays in sight, over the others.
    const lane = this.bars[place]?.closest(".lane:not(:first-child)");
    revealWithin(byId("lanes"), lane, lane?.clientHeight || 0);
  }

  /** @param {Event} event */
  placeAt({ target }) {
    const place = target instanceof HTMLElement ? target.dataset.place : undefined;
    return place === undefined ? undefined : Number(place);
  }

  /** @param {MouseEvent} event */
  point(event) {
    const piece = this.span.pieces[this.placeAt(event) ?? -1];
    if (!piece) return hideTooltip();
    showTooltip(event, [nameThread(piece), describePiece(this.span, piece), this.briefOf(piece),
      ...piece.notes || []]);
  }
}

/** @param {HTMLElement} scroller @param {Element|null|undefined} item @param {number} margin */
function revealWithin(scroller, item, margin) {
  if (!item) return;
  const [outer, inner] = [scroller, item].map((element) => element.getBoundingClientRect());
  scroller.scrollTop += Math.min(inner.top - outer.top - margin, 0) ||
    Math.max(inner.bottom - outer.top - scroller.clientHeight, 0);
}
