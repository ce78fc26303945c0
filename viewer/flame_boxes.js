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
    /** @type {number[]} those that it merges */
    this.nodes = [];
    /** @type {number[]} towards the root: where the walk to each node began */
    this.starts = [];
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
   * Where a walk towards the root has its first box. A function is the root of its own graph.
   * @param {number} start
   */
  firstNode(start) {
    return this.root.label ? this.sums.fold.parents[start] : start;
  }

  /**
   * In order of name. Only the root can have some on each side.
   * @param {Box} box
   */
  childrenOf(box) {
    const { labels } = this.sums.stacks;
    if (box.children) return box.children;
    box.children = (box.parent ? [box.wing] : this.wings).flatMap((wing) => this.expand(box, wing));
    return box.children.sort((a, b) => {
      const first = labels[a.label].name, second = labels[b.label].name;
      return first === second ? a.label - b.label : first < second ? -1 : 1;
    });
  }

  /** @param {Box} parent @param {Wing} wing */
  expand(parent, wing) {
    const { sums, boxByLabel } = this;
    const { labels, parents } = sums.fold;
    const main = sums.main[wing.measure], other = sums.other[wing.measure];
    const compares = sums.other.leaves.length > 0;
    /** @type {Box[]} */
    const boxes = [];
    const { nodes: from, starts: fromStarts } = parent;
    let nodes, starts;
    if (!wing.towardsRoot) {
      starts = nodes = from.flatMap((node) => sums.fold.childrenOf(node))
        .filter((node) => sums.hasWeight(node));
    } else {
      nodes = from.map(parent.parent ? (node) => parents[node] : (node) => this.firstNode(node));
      starts = parent.parent ? fromStarts : from;
    }

    for (let i = 0; i < nodes.length; i++) {
      const label = labels[nodes[i]];
      if (!label) continue;
      let box = boxByLabel[label];
      if (!box) boxes.push(box = boxByLabel[label] = new Box(label, parent, wing));
      box.main += main[starts[i]];
      if (compares) box.other += other[starts[i]];
      box.nodes.push(nodes[i]);
      if (wing.towardsRoot) box.starts.push(starts[i]);
    }
    for (const { label } of boxes) boxByLabel[label] = null;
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
