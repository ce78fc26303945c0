// The boxes of a view: from the roots, from the leaves, or both ways from one function.
/* exported Box, Graph */
"use strict";

/**
 * Stacks that are drawn in one direction. Towards the leaves, they are all that lie beyond `starts`.
 * Towards the root, each start is a stack, and weighs its `measure`.
 * @typedef {object} Wing
 * @property {number[]} starts
 * @property {"self"|"total"} measure
 * @property {boolean} towardsRoot
 * @property {1|-1} step how the depth changes
 */

/** One rectangle. Its children are worked out only once it is wide enough to see. */
class Box {
  /** @param {number} label @param {Box?} parent @param {Wing} wing */
  constructor(label, parent, wing) {
    this.label = label;
    this.parent = parent;
    this.wing = wing;
    /** @type {number} */
    this.depth = parent ? parent.depth + wing.step : 0;
    this.main = 0;
    this.other = 0;
    /** @type {number[]} towards the leaves: those that it merges */
    this.nodes = [];
    /** Towards the root: its part of the graph's `order`. */
    this.from = 0;
    this.to = 0;
    /** @type {Box[]?} */
    this.children = null;
  }
}

class Graph {
  /** @param {Sums} sums @param {number} label the root's @param {Wing[]} wings */
  constructor(sums, label, wings) {
    this.sums = sums;
    this.wings = wings;
    /** @type {(Box|null)[]} while a box is being expanded; quicker than a Map */
    this.boxByLabel = new Array(sums.stacks.labels.length).fill(null);
    const { starts, measure } = wings[0];
    this.root = new Box(label, null, wings[0]);
    this.root.nodes = starts;
    for (const start of starts) {
      this.root.main += sums.main[measure][start];
      this.root.other += sums.other[measure][start];
    }

    // Walks towards the root: the node that each has reached, and its weights. A box's lie together
    // in `order`, which expanding it sorts, so that no level needs lists of its own.
    const walks = wings.find((wing) => wing.towardsRoot)?.starts || [];
    this.root.to = walks.length;
    this.reached = new Int32Array(walks);
    this.order = this.reached.map((_, walk) => walk);
    this.unsorted = this.order.slice();
    this.walkLabels = this.order.slice();
    this.walkMain = new Float64Array(walks.length).map((_, i) => sums.main[measure][walks[i]]);
    this.walkOther = new Float64Array(walks.length).map((_, i) => sums.other[measure][walks[i]]);
  }

  /** @param {Sums} sums */
  static forward(sums) {
    return new Graph(sums, 0, [{ starts: [0], measure: "total", towardsRoot: false, step: 1 }]);
  }

  /** @param {Sums} sums @param {Box} scope of a forward graph; only its stacks are drawn */
  static reversed(sums, scope) {
    const { parents } = sums.fold;
    const isScope = new Uint8Array(parents.length);
    for (const node of scope.nodes) isScope[node] = 1;
    const starts = !scope.parent ? sums.leaves : sums.leaves.filter((node) => {
      while (node && !isScope[node]) node = parents[node];
      return node !== 0;
    });
    return new Graph(sums, 0, [{ starts, measure: "self", towardsRoot: true, step: 1 }]);
  }

  /** @param {Sums} sums @param {number} label */
  static around(sums, label) {
    const starts = sums.callsOf(label);
    // A chain has its wakers' frames leaf first.
    const step = sums.stacks.isChain && sums.stacks.labels[label].ofWaker ? -1 : 1;
    return new Graph(sums, label, [
      { starts, measure: "total", towardsRoot: false, step },
      { starts, measure: "total", towardsRoot: true, step: step > 0 ? -1 : 1 }]);
  }

  /**
   * In order of name. Only the root can have some on each side.
   * @param {Box} box
   */
  childrenOf(box) {
    const { labels } = this.sums.stacks;
    if (box.children) return box.children;
    box.children = (box.parent ? [box.wing] : this.wings).flatMap((wing) => {
      const boxes = wing.towardsRoot ? this.callersOf(box, wing) : this.calleesOf(box, wing);
      for (const { label } of boxes) this.boxByLabel[label] = null;
      return boxes;
    });
    return box.children.sort((a, b) => {
      const first = labels[a.label].name, second = labels[b.label].name;
      return first === second ? a.label - b.label : first < second ? -1 : 1;
    });
  }

  /** @param {Box} parent @param {Wing} wing */
  calleesOf(parent, wing) {
    const { sums, boxByLabel } = this;
    /** @type {Box[]} */
    const boxes = [];
    for (const node of parent.nodes.flatMap((own) => sums.fold.childrenOf(own))) {
      if (!sums.hasWeight(node)) continue;
      const label = sums.fold.labels[node];
      let box = boxByLabel[label];
      if (!box) boxes.push(box = boxByLabel[label] = new Box(label, parent, wing));
      box.main += sums.main.total[node];
      box.other += sums.other.total[node];
      box.nodes.push(node);
    }
    return boxes;
  }

  /** @param {Box} parent @param {Wing} wing */
  callersOf(parent, wing) {
    const { boxByLabel, reached, order, unsorted, walkLabels, walkMain, walkOther } = this;
    const { labels, parents } = this.sums.fold;
    const advances = parent.parent !== null || this.root.label !== 0;
    /** @type {Box[]} */
    const boxes = [];
    for (let i = parent.from; i < parent.to; i++) {
      const walk = unsorted[i] = order[i];
      if (advances) reached[walk] = parents[reached[walk]];
      const label = walkLabels[i] = labels[reached[walk]];
      let box = boxByLabel[label];
      if (!box) boxes.push(box = boxByLabel[label] = new Box(label, parent, wing));
      box.main += walkMain[walk];
      box.other += walkOther[walk];
      box.to++;
    }
    let from = parent.from;
    for (const box of boxes) {
      const size = box.to;
      box.from = box.to = from;
      from += size;
    }
    for (let i = parent.from; i < parent.to; i++) {
      order[/** @type {Box} */ (boxByLabel[walkLabels[i]]).to++] = unsorted[i];
    }
    // The walks that have come to the root make no box.
    boxByLabel[0] = null;
    return boxes.filter((box) => box.label);
  }

  /**
   * A box's place, as a URL has it: its labels' ids, after a "-" if it lies below the root.
   * @param {Box} box
   */
  addressOf(box) {
    const ids = [];
    for (let at = box; at.parent; at = at.parent) ids.push(this.sums.stacks.labels[at.label].id);
    return (box.depth < 0 ? "-" : "") + ids.reverse().join(".");
  }

  /**
   * The box at an address, or else the nearest on the way to it that has a width.
   * @param {string} address @param {keyof Weights} side
   */
  find(address, side) {
    const { labels } = this.sums.stacks;
    const step = address.startsWith("-") ? -1 : 1;
    let box = this.root;
    for (const id of address ? address.replace(/^-/, "").split(".") : []) {
      const next = this.childrenOf(box).find((child) =>
        child.wing.step === step && child[side] > 0 && labels[child.label].id === id);
      if (!next) break;
      box = next;
    }
    return box;
  }
}
