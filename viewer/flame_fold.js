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
    this.parents = stacks.parents.slice();
    /** The node that stands for a folded one, or 0. */
    this.heirs = new Int32Array(stacks.count);
    /** Each node's list of the children that it took over. */
    this.firstAdopted = new Int32Array(stacks.count);
    this.nextAdopted = new Int32Array(stacks.count);
  }

  /**
   * In place: fresh arrays of millions of nodes would cost more than the fold.
   * @param {boolean} ofRecursion @param {boolean} ofKernel
   */
  choose(ofRecursion, ofKernel) {
    this.labels.set(this.stacks.nodeLabels);
    this.parents.set(this.stacks.parents);
    this.heirs.fill(0);
    this.firstAdopted.fill(0);
    if (ofKernel || ofRecursion) this.foldAll(ofRecursion, ofKernel ? this.stacks.inKernel : null);
  }

  /** @param {boolean} ofRecursion @param {Uint8Array?} inKernel */
  foldAll(ofRecursion, inKernel) {
    const { labels, parents, heirs, firstAdopted, nextAdopted, stacks } = this;
    const { count, functions, ends } = stacks;
    const kernelLabels = Int32Array.from(stacks.labels,
      ({ ofWaker }) => functions.length - (ofWaker ? 1 : 2));
    /** By function: the nodes before this one lie within a call of it. */
    const calledUntil = new Int32Array(functions.length);

    for (let node = 1; node < count; node++) {
      const adopter = heirs[parents[node]];
      if (adopter) parents[node] = adopter;
      let heir = 0;
      if (inKernel !== null && inKernel[node]) {
        labels[node] = kernelLabels[labels[node]];
        if (labels[parents[node]] === labels[node]) heir = parents[node];
      }
      if (ofRecursion && !heir) {
        const own = functions[labels[node]];
        if (node < calledUntil[own]) heir = this.endOfEarlierRound(node);
        else calledUntil[own] = ends[node];
      }
      if (heir) {
        heirs[node] = heir;
      } else if (adopter) {
        nextAdopted[node] = firstAdopted[adopter];
        firstAdopted[adopter] = node;
      }
    }
  }

  /** @param {number} node one that is not folded */
  childrenOf(node) {
    const children = this.stacks.childrenOf(node).filter((child) => !this.heirs[child]);
    for (let child = this.firstAdopted[node]; child; child = this.nextAdopted[child]) {
      children.push(child);
    }
    return children;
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
    for (let at = this.heirs[node] || node; at; at = this.parents[at]) path.push(this.labels[at]);
    return path.reverse();
  }
}
