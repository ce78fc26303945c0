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

/** @param {Int32Array} nodes @param {Series} series @param {"self"|"total"} measure */
function weightsAt(nodes, series, measure) {
  const { leaves, [measure]: byNode } = series;
  const weights = new Float64Array(nodes.length);
  for (let i = 0; leaves.length && i < nodes.length; i++) weights[i] = byNode[nodes[i]];
  return weights;
}

/** @param {Float64Array} weights */
function sumOf(weights) {
  let sum = 0;
  for (let i = 0; i < weights.length; i++) sum += weights[i];
  return sum;
}

class Graph {
  /** @param {Sums} sums @param {number} label the root's @param {Wing[]} wings of the same starts */
  constructor(sums, label, wings) {
    this.sums = sums;
    this.wings = wings;
    /** @type {(Box|null)[]} while a box is being expanded; quicker than a Map */
    this.boxByLabel = new Array(sums.stacks.labels.length).fill(null);
    const { starts, measure } = wings[0];
    this.root = new Box(label, null, wings[0]);
    this.root.nodes = starts;
    const nodes = new Int32Array(starts);
    const main = weightsAt(nodes, sums.main, measure), other = weightsAt(nodes, sums.other, measure);
    this.root.main = sumOf(main);
    this.root.other = sumOf(other);

    // Walks towards the root: the node that each has reached, and its weights. A box's lie together
    // in `order`, which expanding it sorts, so that no level needs lists of its own.
    const walks = this.root.to = wings.some((wing) => wing.towardsRoot) ? nodes.length : 0;
    this.reached = nodes;
    this.walkMain = main;
    this.walkOther = other;
    this.unsorted = new Int32Array(walks);
    this.walkLabels = new Int32Array(walks);
    const order = this.order = new Int32Array(walks);
    for (let walk = 0; walk < walks; walk++) order[walk] = walk;
  }

  /** @param {Sums} sums */
  static forward(sums) {
    return new Graph(sums, 0, [{ starts: [0], measure: "total", towardsRoot: false, step: 1 }]);
  }

  /** @param {Sums} sums @param {Box} scope of a forward graph; only its stacks are drawn */
  static reversed(sums, scope) {
    const starts = scope.parent ? sums.fold.keepWithin(sums.leaves, scope.nodes) : sums.leaves;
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
    box.children = [];
    for (const wing of box.parent ? [box.wing] : this.wings) {
      for (const child of wing.towardsRoot ? this.callersOf(box, wing) : this.calleesOf(box, wing)) {
        this.boxByLabel[child.label] = null;
        // The walks that have come to the root make no box.
        if (child.label) box.children.push(child);
      }
    }
    if (box.children.length < 2) return box.children;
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
    for (const node of sums.fold.childrenOf(parent.nodes)) {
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

  /**
   * Takes a box's walks a step on. In a loop of its own, their reads of memory overlap.
   * @param {Box} box
   */
  advance({ parent, label, from, to }) {
    const { reached, order, walkLabels } = this;
    const { labels, parents } = this.sums.fold;
    const moves = parent !== null || label !== 0;
    for (let i = from; i < to; i++) {
      const walk = order[i];
      if (moves) reached[walk] = parents[reached[walk]];
      walkLabels[i] = labels[reached[walk]];
    }
  }

  /** @param {Box} parent @param {Wing} wing */
  callersOf(parent, wing) {
    const { boxByLabel, order, unsorted, walkLabels, walkMain, walkOther } = this;
    /** @type {Box[]} */
    const boxes = [];
    this.advance(parent);
    for (let i = parent.from; i < parent.to; i++) {
      const walk = unsorted[i] = order[i], label = walkLabels[i];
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
    return boxes;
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
