// The shape of the tree, with recursion or the kernel's frames folded away.
/* exported Fold */
"use strict";

/** The longest round of calls that is seen to repeat. */
const MAX_ROUND = 32;

/**
 * Nodes keep their numbers. One that is folded hands its weight and its children to an ancestor, so
 * siblings may have the same label: boxes merge them. Recursion is a round of calls that comes twice
 * in a row, as in a;b;a;b. So a fold invents no call, and changes no function's total.
 */
class Fold {
  /** @param {Stacks} stacks */
  constructor(stacks) {
    this.stacks = stacks;
    this.labels = stacks.nodeLabels.slice();
    /** A folded node has its heir here: the one that stands for it. */
    this.parents = stacks.parents.slice();
    this.isFolded = new Uint8Array(stacks.count);
    /** Each node's list of the folded ones whose children it took over. */
    this.firstFolded = new Int32Array(stacks.count);
    this.nextFolded = new Int32Array(stacks.count);
    /** @type {number[]} the nodes that have such a list */
    this.adopters = [];
    this.ofRecursion = this.ofKernel = false;
  }

  /**
   * In place: fresh arrays of millions of nodes would cost more than the fold.
   * @param {boolean} ofRecursion @param {boolean} ofKernel
   */
  choose(ofRecursion, ofKernel) {
    if (this.ofKernel) this.labels.set(this.stacks.nodeLabels);
    if (this.ofRecursion || this.ofKernel) {
      this.parents.set(this.stacks.parents);
      this.isFolded.fill(0);
      for (const node of this.adopters.splice(0)) this.firstFolded[node] = 0;
    }
    this.ofRecursion = ofRecursion;
    this.ofKernel = ofKernel;
    if (ofRecursion || ofKernel) this.foldAll(ofRecursion, ofKernel);
  }

  /** @param {boolean} ofRecursion @param {boolean} ofKernel */
  foldAll(ofRecursion, ofKernel) {
    const { labels, parents, stacks } = this;
    const { count, functions, ends, inKernel } = stacks;
    const kernelLabels = Int32Array.from(stacks.labels,
      ({ ofWaker }) => functions.length - (ofWaker ? 1 : 2));
    /** By function: the nodes before this one lie within a call of it. */
    const calledUntil = new Int32Array(functions.length);

    for (let node = 1; node < count; node++) {
      let heir = 0;
      if (ofKernel && inKernel[node]) {
        labels[node] = kernelLabels[labels[node]];
        if (labels[parents[node]] === labels[node]) heir = parents[node];
      }
      if (ofRecursion && !heir) {
        const own = functions[labels[node]];
        if (node < calledUntil[own]) heir = this.endOfEarlierRound(node);
        else calledUntil[own] = ends[node];
      }
      if (heir) this.handOver(node, heir);
    }
  }

  /** @param {number} node @param {number} heir */
  handOver(node, heir) {
    const { ends } = this.stacks;
    this.isFolded[node] = 1;
    this.parents[node] = heir;
    if (ends[node] === node + 1) return;
    for (let child = node + 1; child < ends[node]; child = ends[child]) this.parents[child] = heir;
    if (!this.firstFolded[heir]) this.adopters.push(heir);
    this.nextFolded[node] = this.firstFolded[heir];
    this.firstFolded[heir] = node;
  }

  /**
   * Folded children come too, but weigh nothing.
   * @param {number[]} nodes that are not folded
   */
  childrenOf(nodes) {
    /** @type {number[]} */
    const children = [];
    for (const node of nodes) {
      this.stacks.childrenOf(node, children);
      for (let folded = this.firstFolded[node]; folded; folded = this.nextFolded[folded]) {
        this.stacks.childrenOf(folded, children);
      }
    }
    return children;
  }

  /**
   * Whether a node is now at or beyond another.
   * @param {number} node @param {number} ancestor
   */
  isWithin(node, ancestor) {
    while (node > ancestor) node = this.parents[node];
    return node === ancestor;
  }

  /**
   * Those of some nodes that are now at or beyond one of the others.
   * @param {number[]} nodes @param {number[]} ancestors
   */
  keepWithin(nodes, ancestors) {
    const { parents, stacks: { ends } } = this;
    const BEYOND = 1, AT = 2;
    const marks = new Uint8Array(parents.length);
    for (const node of ancestors) if (!marks[node]) marks.fill(BEYOND, node, ends[node]);
    for (const node of ancestors) marks[node] = AT;
    return nodes.filter((node) => {
      // Only a fold of recursion takes a node away from one that was its ancestor.
      while (this.ofRecursion && marks[node] === BEYOND) node = parents[node];
      return marks[node] > 0;
    });
  }

  /** @param {number} node */
  functionOf(node) {
    return this.stacks.functions[this.labels[node]];
  }

  /**
   * If the node ends a round that repeats the one before, where that one ends; else 0.
   * @param {number} node
   */
  endOfEarlierRound(node) {
    const { parents } = this;
    let earlier = parents[node];
    for (let length = 1; earlier && length <= MAX_ROUND; length++, earlier = parents[earlier]) {
      let a = node, b = earlier;
      while (a !== earlier && b && this.functionOf(a) === this.functionOf(b)) {
        a = parents[a];
        b = parents[b];
      }
      if (a === earlier) return earlier;
    }
    return 0;
  }

  /**
   * The labels that lead from the root to where a recorded node now is.
   * @param {number} node
   */
  pathTo(node) {
    const path = [];
    for (let at = node; at; at = this.parents[at]) {
      if (!this.isFolded[at]) path.push(this.labels[at]);
    }
    return path.reverse();
  }
}
