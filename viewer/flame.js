// The flame graph's page. Whatever it shows is worked out from the view, in render().
/* global byId, create, readData, formatCount, formatRounded, formatDuration, formatShare,
   showHeading, setUpTheme, createName, createSwatch, matchLabels, exactPattern, Stacks, Fold, Sums,
   Choices, Graph, Search, ViewHistory, FunctionTable, FlameCanvas, FlameControls, Timeline */
"use strict";

/** Going to a match zooms in until it has this share of the width. */
const MATCH_SHARE = 0.1;

class FlamePage {
  /** @param {FlameData} data */
  constructor(data) {
    this.data = data;
    this.stacks = new Stacks(data);
    this.fold = new Fold(this.stacks);
    this.sums = new Sums(this.fold);
    this.sums.weigh();
    this.byPatterns = this.sums.dropped;
    this.whole = { main: this.sums.main.total[0], other: this.sums.other.total[0] };
    this.choices = new Choices(this.stacks, this.sums.main.total);
    /** @type {Graph} */
    this.graph = this.forward = Graph.forward(this.sums);
    /** The forward graph's zoom. */
    this.scope = this.graph.root;
    /** @type {Label|undefined} the function whose callers and callees are drawn */
    this.around = undefined;
    /** @type {Owner?} */
    this.owner = null;
    this.search = new Search(this.sums, new Uint8Array(0), "main");
    this.isValidSearch = true;
    /** @type {Place[]} */
    this.places = [];
    this.placeIndex = -1;
    /** @type {Map<string, string>} what each part was last worked out from */
    this.inputs = new Map([["fold", "[false,false]"]]);

    showHeading(data.title, data.facts);
    byId("key").append(...data.key.map(([name, color]) => create("span", createSwatch(color), name)));
    /** @type {ViewHistory} */
    this.history = new ViewHistory(data, () => this.render());
    /** @type {Timeline|undefined} */
    this.timeline = data.timeline && new Timeline(data.timeline,
      (weight) => this.formatWeight(weight), (range) => this.change(range));
    /** @type {FlameCanvas} */
    this.canvas = new FlameCanvas(this);
    /** @type {FunctionTable} */
    this.table = new FunctionTable(this);
    /** @type {FlameControls} */
    this.controls = new FlameControls(this);
    this.render();
    setUpTheme(() => {
      this.canvas.paint();
      this.timeline?.paint();
    });
    byId("scroller").focus({ preventScroll: true });
  }

  get view() {
    return this.history.view;
  }

  /** @returns {keyof Weights} */
  get side() {
    return this.view.before && this.data.comparison === "diff" ? "other" : "main";
  }

  get total() {
    return this.sums[this.side].total[0];
  }

  /** @returns {"zoom"|"reversedZoom"|"functionZoom"} */
  get zoomKey() {
    return this.around ? "functionZoom" : this.view.reversed ? "reversedZoom" : "zoom";
  }

  /** @param {number} weight */
  formatAmount(weight) {
    return this.data.unitNs && weight ? formatDuration(weight * this.data.unitNs) : formatCount(weight);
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
    const { comparison, pivot, scale, scaleOctaves } = this.data;
    if (comparison === "plain") return this.stacks.labels[label].color;
    const reach = main || other ? Math.log2(main / other / pivot) / scaleOctaves : 0;
    return scale[Math.round(((scale.length - 1) / 2) * (1 + Math.max(-1, Math.min(1, reach))))];
  }

  /** @param {Box} box @returns {string[]} */
  figuresOf(box) {
    const { kind } = this.stacks.labels[box.label];
    const { side, canvas: { zoomed } } = this;
    const lines = [`${this.formatWeight(box[side])}, ${formatShare(box[side], this.total)}`];
    if (zoomed[side] !== this.total && Math.abs(box.depth) > Math.abs(zoomed.depth)) {
      const whole = this.around && !zoomed.parent ? "function" : "zoom";
      lines.push(`${formatShare(box[side], zoomed[side])} of the ${whole}`);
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

  /** @param {Box} box */
  showDetails(box) {
    const label = this.stacks.labels[box.label];
    const isEmpty = !this.graph.root[this.side];
    if (!isEmpty) {
      byId("details").replaceChildren(createName(label), create("span", " · "),
        create("span", this.figuresOf(box).join(" · ")));
    } else {
      byId("details").textContent = this.whole.main || this.whole.other
        ? "No stack is left in this view." : "Nothing was recorded.";
    }
    byId("copy").textContent = "Copy name";
    for (const id of ["around", "copy", "hide-box"]) {
      byId(id).toggleAttribute("disabled", isEmpty || !label.kind);
    }
  }

  /** @param {Partial<View>} changes @param {string} [kind] */
  change(changes, kind) {
    this.history.change(changes, kind);
  }

  /** @param {Box} box @param {string} [kind] */
  zoomTo(box, kind) {
    // A zoom among some stacks' leaves means little among others'.
    this.change({ reversedZoom: this.around ? this.view.reversedZoom : "",
      [this.zoomKey]: this.graph.addressOf(box) }, kind);
  }

  /** @param {"inverted"|"reversed"|"before"|"hideIdle"|"foldKernel"|"foldRecursion"} key */
  toggle(key) {
    const view = { ...this.view, [key]: !this.view[key] };
    if (key === "reversed" && this.around) {
      Object.assign(view, { reversed: true, function: "", functionZoom: "" });
    }
    if (key === "foldKernel" || key === "foldRecursion") {
      // Folding changes addresses, so the zoom follows the first node that its box stands for.
      const node = this.scope.nodes.reduce((a, b) => Math.min(a, b));
      this.refold(view);
      view.zoom = this.fold.pathTo(node).map((label) => this.stacks.labels[label].id).join(".");
    }
    this.change(view);
  }

  /** @param {Label} label */
  searchFor(label) {
    this.change({ search: exactPattern(label, this.stacks.isChain) });
    byId("search").scrollIntoView({ block: "nearest" });
    byId("scroller").focus({ preventScroll: true });
  }

  /** @param {Label} label */
  showAround(label) {
    this.change({ function: label.functionKey, functionZoom: "" });
    byId("search").scrollIntoView({ block: "nearest" });
    byId("scroller").focus({ preventScroll: true });
  }

  /** @param {1|-1} step the widest comes first */
  goToMatch(step) {
    const { places, side } = this;
    if (this.placeIndex < 0) places.sort((a, b) => b.weight - a.weight);
    this.placeIndex = (Math.max(this.placeIndex + step, -1) + places.length) % places.length;
    const match = this.search.boxAt(this.graph, places[this.placeIndex]);
    let zoom = match;
    while (zoom.parent && match[side] >= MATCH_SHARE * zoom.parent[side]) zoom = zoom.parent;
    this.zoomTo(zoom, "match");
    this.canvas.reveal(match);
  }

  /**
   * Whether a part must be worked out again.
   * @param {string} part @param {unknown[]} inputs
   */
  isStale(part, ...inputs) {
    const before = this.inputs.get(part);
    return this.inputs.set(part, JSON.stringify(inputs)).get(part) !== before;
  }

  /** @param {View} view */
  refold({ foldRecursion, foldKernel }) {
    if (this.isStale("fold", foldRecursion, foldKernel)) this.fold.choose(foldRecursion, foldKernel);
  }

  /** Finds the stacks that patterns leave out. Returns whether one names the folded kernel. */
  refilter() {
    const { stacks, view } = this;
    const patterns = [...view.hide, ...view.only].flatMap((pattern, index) => {
      const matches = matchLabels(stacks.labels, pattern);
      return matches ? [{ matches, isWanted: index >= view.hide.length }] : [];
    });
    const namesFold = view.foldKernel && patterns.some(({ matches }) => matches.includes(1, -2));
    if (this.isStale("patterns", view.hide, view.only, namesFold)) {
      this.byPatterns = stacks.dropped(patterns, this.fold.labels);
    }
    return namesFold;
  }

  /** Finds the stacks in view, which folding does not change. */
  rechoose() {
    const { view, timeline, choices, data, byPatterns } = this;
    const thread = JSON.stringify(view.thread);
    this.owner = choices.owners.find(({ names }) => JSON.stringify(names) === thread) || null;
    const dropped = choices.narrow(byPatterns, this.owner, view.hideIdle);
    const pairs = timeline?.show(view, dropped) || data.main;
    this.sums.choose(pairs, dropped);
    choices.weigh(this.side === "main" ? pairs : data.other, byPatterns, this.owner, view.hideIdle);
    this.controls.showShares();
  }

  regraph() {
    const { sums, view, stacks: { labels } } = this;
    const index = view.function
      ? labels.findIndex((label) => label.kind && label.functionKey === view.function) : -1;
    this.around = labels[index];
    this.graph = this.forward;
    this.scope = this.graph.find(view.zoom, this.side);
    if (this.around) this.graph = Graph.around(sums, index);
    else if (view.reversed) this.graph = Graph.reversed(sums, this.scope);
  }

  showSummaries() {
    const { view, search, places, placeIndex, total, side } = this;
    byId("matched").textContent = !view.search ? "" : !this.isValidSearch
      ? "Not a valid regular expression"
      : `Matched ${formatShare(search.weight, total)} (${this.formatWeight(search.weight)})`;
    byId("places").textContent = !view.search || !this.isValidSearch ? ""
      : view.foldKernel && search.weight && !places.length && !this.around ? "within [kernel]"
      : `${placeIndex < 0 ? "in" : `${formatCount(placeIndex + 1)} of`} ` +
        `${formatCount(places.length)} place${places.length === 1 ? "" : "s"}`;

    const isFiltered = this.owner || view.hideIdle || view.hide.length || view.only.length;
    const hasRange = this.timeline && !this.timeline.isWholeRun;
    byId("left").textContent = !isFiltered ? ""
      : `Showing ${this.formatWeight(total)}, ${formatShare(total, this.whole[side])} of the ` +
        (hasRange ? "whole run" : "total");
    byId("selected").textContent = hasRange ? `Selected ${this.formatWeight(total)}` : "";
  }

  render() {
    const { view, side } = this;
    this.refold(view);
    const chosen = [view.hide, view.only, this.refilter(), view.thread, view.hideIdle, view.from,
      view.to, view.cpu];
    // Folding recursion changes no function's figures.
    const functions = [chosen, view.foldKernel];
    const weights = [functions, view.foldRecursion];
    const isForward = !view.reversed && !view.function;
    const graph = [weights, side, view.reversed, view.function, isForward || view.zoom];

    if (this.isStale("chosen", chosen, side)) this.rechoose();
    if (this.isStale("weights", weights)) {
      this.sums.weigh();
      this.forward = Graph.forward(this.sums);
    }
    if (this.isStale("functions", functions)) this.table.functions = this.sums.functions();
    if (this.isStale("table", functions, view.sort)) this.table.show(view.sort);
    if (this.isStale("graph", graph)) this.regraph();
    if (this.isStale("search", weights, side, view.search)) {
      const matches = matchLabels(this.stacks.labels, view.search);
      this.isValidSearch = matches !== null;
      this.search = new Search(this.sums, matches || new Uint8Array(0), side);
      if (view.foldKernel && matches?.includes(1)) {
        this.search.weight = this.sums.weightWith(matches, side);
      }
    }
    if (this.isStale("places", graph, view.search)) {
      this.places = this.search.places(this.graph);
      this.placeIndex = -1;
    }
    this.showSummaries();
    if (this.isStale("zoom", graph, view.inverted, view[this.zoomKey])) {
      const zoomed = this.graph.find(view[this.zoomKey], side);
      if (isForward) this.scope = zoomed;
      this.canvas.zoom(zoomed);
    } else {
      this.canvas.paint();
    }
    this.controls.show();
  }
}

new FlamePage(readData());
