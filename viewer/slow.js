// whyslow's page: the summary, the list of spans, and the chosen one's path and stacks.
/* global byId, inputById, create, readData, formatCount, formatDuration, showHeading, hideTooltip,
   isShortcut, setUpTheme, Waterfall, createState, nameThread, describePiece, revealWithin */
"use strict";

/**
 * What libtrace/path/span_page.c writes.
 * @typedef {object} SlowData
 * @property {string} title
 * @property {boolean} isCommand
 * @property {string[][]} facts
 * @property {string[]} remarks
 * @property {string} causesTitle
 * @property {Cause[]} causes
 * @property {number} causesNs
 * @property {Span[]} spans
 */

/** What the address keeps. An empty value leaves the choice to the page. */
const SLOW_START = { sort: "-duration", search: "", span: "", piece: "", from: "", to: "" };
/** Browsers refuse to change the address as fast as a key repeats. */
const ADDRESS_REST_MS = 100;
const MIN_ZOOM_NS = 100;

/** @type {Map<string, (span: Span) => string|number>} */
const SPAN_ORDERS = new Map(Object.entries({
  time: (/** @type {Span} */ span) => span.endMs,
  duration: (/** @type {Span} */ span) => span.ns,
  title: (/** @type {Span} */ span) => span.title,
  cause: (/** @type {Span} */ { causes: [main] }) => `${main?.state} ${main?.stack}`,
}));

/** @param {string} tag @param {string} className @param {(Node|string)[]} children */
function createOfClass(tag, className, ...children) {
  return Object.assign(create(tag, ...children), { className });
}

/** @param {string} id @param {{causes: Cause[], causesNs: number}} list */
function showCauses(id, { causes, causesNs }) {
  byId(id).replaceChildren(...causes.map(({ ns, who, state, stack, notes = [] }) => {
    const percent = (100 * ns) / causesNs;
    const bar = createOfClass("div", "share");
    bar.dataset.state = state;
    bar.style.width = `${percent}%`;
    return create("li", create("div", formatDuration(ns)), create("div", `${percent.toFixed(0)}%`),
      bar, createState(state), create("div", who),
      create("div", stack, ...notes.map((note) => createOfClass("div", "note", note))));
  }));
}

/** @param {Span} span @param {boolean} withDate */
function createSpanRow(span, withDate) {
  const [main] = span.causes;
  const ended = `${span.ended}.${`${span.endMs % 1000}`.padStart(3, "0")}`;
  const cause = main ? [createState(main.state), `: ${main.stack || main.who}`] : [];
  const row = create("tr", create("td", withDate ? ended : ended.split(" ")[1]),
    create("td", `${span.outcome === "still open" ? "> " : ""}${formatDuration(span.ns)}`),
    create("td", span.title), create("td", ...cause));
  row.dataset.span = `${span.number}`;
  return row;
}

/**
 * A piece's notes and stack, and then those of each wait that it held up.
 * @param {Span} span @param {Piece} first
 */
function createStacks(span, first) {
  const lines = [];
  for (let piece = first; piece; piece = span.pieces[piece.heldUp ?? -1]) {
    if (piece !== first) {
      lines.push(create("h3", `${nameThread(piece)}: ${describePiece(span, piece)}`));
    }
    lines.push(...(piece.notes || []).map((note) => create("div", note)));
    const frames = (/** @type {number|undefined} */ stack, /** @type {string} */ className) =>
      (span.stacks[stack ?? -1] || []).map((i) => createOfClass("div", className, span.names[i]));
    const stack = [...frames(piece.kernel, "frame note"), ...frames(piece.user, "frame")];
    lines.push(...stack.length ? stack : [createOfClass("div", "note", "No stack was taken.")]);
  }
  return lines;
}

class SlowPage {
  /** @param {SlowData} data */
  constructor(data) {
    const days = new Set(data.spans.map(({ ended }) => ended.split(" ")[0]));
    this.rows = new Map(data.spans.map((span) => [span, createSpanRow(span, days.size > 1)]));
    this.view = SLOW_START;
    /** @type {Span[]} */
    this.listed = [];
    this.listedFor = "";
    /** @type {Waterfall|undefined} */
    this.waterfall = undefined;
    this.place = -1;
    this.range = [0, 1];
    /** A run of changes of one kind is one step for Back. */
    this.lastKind = "";
    this.rest = { timer: 0, isOwed: false };

    showHeading(data.title, data.facts);
    setUpTheme(() => {});
    byId("remarks").append(...data.remarks.map((remark) => create("li", remark)));
    byId("summary-title").textContent = data.causesTitle;
    showCauses("all-causes", data);
    byId("summary").hidden = data.isCommand || !data.causes.length;
    byId("spans").hidden = data.isCommand || !data.spans.length;
    this.listen();
    this.readAddress();
  }

  listen() {
    /** @param {string} id @param {string} type @param {(event: any) => void} action */
    const on = (id, type, action) => byId(id).addEventListener(type, action);
    for (const name of SPAN_ORDERS.keys()) {
      const [first, second] = name === "duration" ? [`-${name}`, name] : [name, `-${name}`];
      on(`by-${name}`, "click", () => this.change({
        sort: this.view.sort === first ? second : first,
        span: `${this.waterfall?.span.number ?? ""}`,
      }));
    }
    on("search", "input", () => this.change({ search: inputById("search").value }, "search"));
    on("rows", "click", ({ target }) => this.chooseSpan(target.closest("tr")?.dataset.span));
    on("lanes", "click", (event) => this.choosePiece(this.waterfall?.placeAt(event)));
    on("lanes", "dblclick", (event) => {
      if (this.waterfall?.placeAt(event) !== undefined) this.zoomToPiece();
    });
    on("lanes", "mousemove", (event) => this.waterfall?.point(event));
    on("lanes", "mouseleave", hideTooltip);
    on("zoom", "click", () => this.zoomToPiece());
    on("whole", "click", () => this.changePath({ from: "", to: "" }));
    on("copy", "click", () => this.copy());
    document.addEventListener("keydown", (event) => this.press(event));
    window.addEventListener("popstate", () => this.readAddress());
    window.addEventListener("resize", () => this.waterfall?.draw(this.range[0], this.range[1]));
  }

  readAddress() {
    const fields = new URLSearchParams(location.hash.slice(1));
    this.view = /** @type {typeof SLOW_START} */ (Object.fromEntries(
      Object.entries(SLOW_START).map(([key, start]) => [key, fields.get(key) ?? start])));
    this.lastKind = "";
    this.rest.isOwed = false;
    this.show();
  }

  /** @param {"pushState"|"replaceState"} method */
  writeAddress(method) {
    const starts = new Map(Object.entries(SLOW_START));
    const chosen = Object.entries(this.view).filter(([key, value]) => value !== starts.get(key));
    try {
      history[method](null, "", `#${new URLSearchParams(chosen)}`);
    } catch (error) {
      if (!(error instanceof DOMException)) throw error; // a sandboxed frame has no history
    }
    clearTimeout(this.rest.timer);
    const timer = setTimeout(() => {
      this.rest.timer = 0;
      if (this.rest.isOwed) this.writeAddress("replaceState");
    }, ADDRESS_REST_MS);
    this.rest = { timer, isOwed: false };
  }

  /** @param {Partial<typeof SLOW_START>} changes @param {string} kind */
  change(changes, kind = "") {
    const view = { ...this.view, ...changes };
    if (JSON.stringify(view) === JSON.stringify(this.view)) return;
    const goesOn = kind && kind === this.lastKind;
    if (!goesOn && this.rest.isOwed) this.writeAddress("replaceState");
    [this.view, this.lastKind] = [view, kind];
    if (goesOn && this.rest.timer) this.rest.isOwed = true;
    else this.writeAddress(goesOn ? "replaceState" : "pushState");
    this.show();
  }

  /**
   * A piece and a zoom belong to one span, so they name it.
   * @param {Partial<typeof SLOW_START>} changes @param {string} kind
   */
  changePath(changes, kind = "") {
    if (!this.waterfall) return;
    const span = `${this.waterfall.span.number}`;
    const afresh = span === this.view.span ? {} : { span, piece: "", from: "", to: "" };
    this.change({ ...afresh, ...changes }, kind);
  }

  /** @param {string|number|undefined} number @param {string} kind */
  chooseSpan(number, kind = "") {
    if (number !== undefined) this.change({ span: `${number}`, piece: "", from: "", to: "" }, kind);
  }

  /**
   * The zoom follows a piece that is out of sight.
   * @param {number|undefined} place
   */
  choosePiece(place) {
    const piece = this.waterfall?.span.pieces[place ?? -1];
    if (!piece) return;
    const [from, to] = this.range;
    const isInSight = piece.at < to && piece.at + piece.ns > from;
    const zoom = isInSight ? {} : this.around(piece, to - from);
    this.changePath({ piece: `${place}`, ...zoom }, "piece");
  }

  /** @param {Piece} piece @param {number} length */
  around({ at, ns }, length) {
    const whole = this.waterfall?.span.ns || 0;
    const shown = Math.round(Math.max(length, MIN_ZOOM_NS));
    const from = Math.round(Math.max(Math.min(at + (ns - shown) / 2, whole - shown), 0));
    return shown >= whole ? { from: "", to: "" } : { from: `${from}`, to: `${from + shown}` };
  }

  /** @param {number} [factor] of the present range; without one, it fits the piece */
  zoomToPiece(factor) {
    const piece = this.waterfall?.span.pieces[this.place];
    if (!piece) return;
    const length = factor ? factor * (this.range[1] - this.range[0]) : 1.2 * piece.ns;
    this.changePath(this.around(piece, length), "zoom");
  }

  /** navigator.clipboard would not do, since a page from a plain HTTP server lacks it. */
  copy() {
    const lines = [byId("piece-title"), ...byId("stacks").children]
      .map((line) => `${line.matches(".frame") ? "    " : ""}${line.textContent}\n`);
    const fill = (/** @type {ClipboardEvent} */ event) => {
      event.clipboardData?.setData("text/plain", lines.join(""));
      event.preventDefault();
    };
    document.addEventListener("copy", fill);
    if (document.execCommand("copy")) byId("copy").textContent = "Copied";
    document.removeEventListener("copy", fill);
  }

  /** @param {number} step */
  stepSpan(step) {
    const at = this.listed.findIndex((span) => span === this.waterfall?.span);
    const next = this.listed[Math.max(Math.min(at + step, this.listed.length - 1), 0)];
    if (next !== this.listed[at]) this.chooseSpan(next.number, "span");
  }

  /**
   * From a wait, it goes to the first piece under it.
   * @param {"byTime"|"byLength"} order @param {number} step
   */
  stepPiece(order, step) {
    if (!this.waterfall) return;
    const { [order]: places, span: { pieces } } = this.waterfall;
    const at = places.indexOf(this.place);
    this.choosePiece(at < 0 ? places.find((place) => pieces[place].at >= pieces[this.place].at)
      : places[Math.max(Math.min(at + step, places.length - 1), 0)]);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const inSearch = event.target === byId("search");
    if (inSearch && ["Enter", "ArrowDown", "Escape"].includes(event.key)) {
      if (event.key === "Escape") this.change({ search: "" }, "search");
      byId("list").focus();
      return event.preventDefault();
    }
    if (!isShortcut(event)) return;

    const inLanes = event.target === byId("lanes");
    /** @param {number} step */
    const toEnd = (step) => (inLanes ? this.stepPiece("byTime", step) : this.stepSpan(step));
    /** @type {Record<string, () => void>} */
    const actions = {
      j: () => this.stepSpan(1),
      k: () => this.stepSpan(-1),
      ArrowRight: () => this.stepPiece("byTime", 1),
      ArrowLeft: () => this.stepPiece("byTime", -1),
      n: () => this.stepPiece("byLength", 1),
      p: () => this.stepPiece("byLength", -1),
      z: () => this.zoomToPiece(),
      "+": () => this.zoomToPiece(0.5),
      "=": () => this.zoomToPiece(0.5),
      "-": () => this.zoomToPiece(2),
      Escape: () => byId("whole").click(),
      c: () => this.copy(),
      "/": () => byId("search").focus(),
    };
    // Elsewhere these keys scroll the page, or press a button.
    if (inLanes || byId("list").contains(/** @type {Node} */ (event.target))) {
      Object.assign(actions, { Home: () => toEnd(-Infinity), End: () => toEnd(Infinity) },
        inLanes ? { Enter: actions.z } : { ArrowDown: actions.j, ArrowUp: actions.k,
          PageDown: () => this.stepSpan(10), PageUp: () => this.stepSpan(-10) });
    }
    if (!actions[event.key]) return;
    event.preventDefault();
    actions[event.key]();
  }

  showList() {
    const { sort, search } = this.view;
    if (this.listedFor === `${sort} ${search}`) return;
    this.listedFor = `${sort} ${search}`;

    const known = SPAN_ORDERS.has(sort.replace(/^-/, "")) ? sort : SLOW_START.sort;
    const [name, sign] = known[0] === "-" ? [known.slice(1), -1] : [known, 1];
    const keyOf = /** @type {(span: Span) => string|number} */ (SPAN_ORDERS.get(name));
    const wanted = search.toLowerCase();
    const holds = (/** @type {string} */ text) => text.toLowerCase().includes(wanted);
    // A cause may lie wholly in pieces that are too short to be drawn.
    this.listed = [...this.rows.keys()]
      .filter(({ title, outcome, names, causes, pieces }) => [title, outcome].some(holds) ||
        causes.some(({ who, state, stack, notes = [] }) => state &&
          [who, `${state}: ${stack}`, ...notes].some(holds)) ||
        names.some(holds) || pieces.some((piece) =>
        [nameThread(piece), piece.state, ...piece.notes || []].some(holds)))
      .sort((a, b) => sign * (Number(keyOf(a) > keyOf(b)) - Number(keyOf(a) < keyOf(b))) ||
        b.ns - a.ns);

    byId("rows").replaceChildren(...this.listed.map((span) => this.rows.get(span) || ""));
    byId("list").querySelector("[aria-sort]")?.removeAttribute("aria-sort");
    byId(`by-${name}`).parentElement
      ?.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    byId("listed").textContent =
      `${search && `${formatCount(this.listed.length)} of `}${formatCount(this.rows.size)} listed`;
    if (inputById("search").value !== search) inputById("search").value = search;
  }

  /** @param {Span} span */
  showSpan(span) {
    const outcome = span.outcome && `, ${span.outcome}`;
    const sample = span.standsFor > 1 ? `; a sample of ${formatCount(span.standsFor)}` : "";
    byId("span-title").textContent = `${span.title}: ${formatDuration(span.ns)}${outcome}`;
    byId("span-facts").textContent = `${span.time}${sample}`;
    showCauses("span-causes", span);
    return new Waterfall(span);
  }

  show() {
    this.showList();
    hideTooltip();
    const named = this.listed.find(({ number }) => `${number}` === this.view.span);
    const span = named || this.listed[0];
    byId("path").hidden = !span;
    byId("empty").hidden = Boolean(span);
    byId("empty").textContent = this.rows.size ? "Nothing matches." : "There is nothing to list.";
    if (span !== this.waterfall?.span) {
      if (this.waterfall) this.rows.get(this.waterfall.span)?.removeAttribute("aria-current");
      this.waterfall = span && this.showSpan(span);
    }
    if (!this.waterfall) return;
    this.rows.get(span)?.setAttribute("aria-current", "true");
    revealWithin(byId("list"), this.rows.get(span), byId("rows").offsetTop);
    this.showPath(this.waterfall, named ? this.view : SLOW_START);
  }

  /**
   * An address may come from anyone, so what does not fit the span is passed over.
   * @param {Waterfall} waterfall @param {typeof SLOW_START} view
   */
  showPath(waterfall, view) {
    const { span } = waterfall;
    const [from, to] = [Number(view.from), Number(view.to)];
    const isZoomed = from >= 0 && to - from >= MIN_ZOOM_NS && to <= span.ns;
    this.range = isZoomed ? [from, to] : [0, span.ns];
    this.place = view.piece && span.pieces[Number(view.piece)]
      ? Number(view.piece) : waterfall.byLength[0] ?? -1;
    waterfall.draw(this.range[0], this.range[1]);
    waterfall.mark(this.place);
    byId("whole").toggleAttribute("disabled", !isZoomed);

    const piece = span.pieces[this.place];
    byId("piece").hidden = !piece;
    if (!piece) return;
    byId("piece-title").textContent = `${nameThread(piece)}: ${describePiece(span, piece)}`;
    byId("stacks").replaceChildren(...createStacks(span, piece));
    byId("copy").textContent = "Copy";
  }
}

new SlowPage(readData());
