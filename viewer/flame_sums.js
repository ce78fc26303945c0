// The weights of the stacks in view: by node, and by function.
/* exported Sums */
"use strict";

/** @typedef {{label: number, self: Weights, total: Weights}} FunctionRow */

/**
 * Adds each node's weight to its ancestors'. Most nodes follow their parent, and a sum that is
 * carried along such a run need not wait for memory.
 * @param {Float64Array} total @param {Int32Array} parents
 */
function addUp(total, parents) {
  let sum = 0;
  for (let node = parents.length - 1; node >= 0; node--) {
    total[node] = sum += total[node];
    if (node && parents[node] !== node - 1) {
      total[parents[node]] += sum;
      sum = 0;
    }
  }
}

/** Each node's own weight, and that with its descendants'. */
class Series {
  /** @param {number} count */
  constructor(count) {
    this.self = new Float64Array(count);
    this.total = new Float64Array(count);
    /** @type {number[]} the nodes with a weight of their own */
    this.leaves = [];
    /** By function: the weight that is its own, as libtrace/profile/flame_roles.c has it. */
    this.own = new Float64Array(0);
  }

  /** @param {Fold} fold @param {number[]} pairs node, weight... @param {Uint8Array} dropped */
  weighLeaves(fold, pairs, dropped) {
    const { isFolded, parents, labels, stacks: { ownCredits, wakerCredits, functions } } = fold;
    const { self, total, leaves } = this;
    const own = this.own = new Float64Array(functions.length);
    if (total[0]) total.fill(0);
    for (let i = 0; i < leaves.length; i++) self[leaves[i]] = 0;
    leaves.length = 0;
    for (let i = 0; i < pairs.length; i += 2) {
      const node = pairs[i], weight = pairs[i + 1];
      if (dropped[node] || !weight) continue;
      const leaf = isFolded[node] ? parents[node] : node;
      if (!self[leaf]) leaves.push(leaf);
      total[leaf] = self[leaf] += weight;
      own[functions[labels[(ownCredits.length && ownCredits[node]) || node]]] += weight;
      if (wakerCredits.length) own[functions[labels[wakerCredits[node]]]] += weight;
    }
  }
}

class Sums {
  /** @param {Fold} fold */
  constructor(fold) {
    this.fold = fold;
    this.stacks = fold.stacks;
    this.main = new Series(this.stacks.count);
    this.other = new Series(this.stacks.count);
    /** @type {Record<keyof Weights, number[]>} */
    this.pairs = { main: this.stacks.data.main, other: this.stacks.data.other };
    this.dropped = new Uint8Array(this.stacks.count);
  }

  /** @param {number[]} pairs the main series @param {Uint8Array} dropped */
  choose(pairs, dropped) {
    this.pairs.main = pairs;
    this.dropped = dropped;
  }

  weigh() {
    for (const side of /** @type {const} */ (["main", "other"])) {
      this[side].weighLeaves(this.fold, this.pairs[side], this.dropped);
      if (this[side].leaves.length) addUp(this[side].total, this.fold.parents);
    }
  }

  /**
   * Of the stacks that hold a match, even in a frame that is folded away.
   * @param {Uint8Array} matches by label @param {keyof Weights} side
   */
  weightWith(matches, side) {
    const lacks = this.stacks.dropped([{ matches, isWanted: true }], this.fold.labels);
    const pairs = this.pairs[side];
    let weight = 0;
    for (let i = 0; i < pairs.length; i += 2) {
      if (!lacks[pairs[i]] && !this.dropped[pairs[i]]) weight += pairs[i + 1];
    }
    return weight;
  }

  /** The nodes with a weight of their own in either series. */
  get leaves() {
    return this.main.leaves.concat(this.other.leaves.filter((leaf) => !this.main.self[leaf]));
  }

  /** @param {number} node */
  hasWeight(node) {
    return this.main.total[node] > 0 || this.other.total[node] > 0;
  }

  /**
   * The first call of a function in each stack.
   * @param {number} wanted
   */
  callsOf(wanted) {
    const { count, ends, functions } = this.stacks;
    const { labels } = this.fold;
    const calls = [];
    for (let node = 1; node < count; node++) {
      if (functions[labels[node]] !== wanted || !this.hasWeight(node)) continue;
      calls.push(node);
      node = ends[node] - 1;
    }
    return calls;
  }

  /**
   * By function. A recursive one counts each stack once.
   * @param {Series} series
   */
  totals({ total }) {
    const { count, ends, functions } = this.stacks;
    const { labels } = this.fold;
    const totals = new Float64Array(functions.length);
    const countedUntil = new Int32Array(functions.length);
    for (let node = total[0] ? 1 : count; node < count; node++) {
      const own = functions[labels[node]];
      if (node < countedUntil[own] || !total[node]) continue;
      totals[own] += total[node];
      countedUntil[own] = ends[node];
    }
    return totals;
  }

  /** @returns {FunctionRow[]} */
  functions() {
    const [self, total] = [this.main.own, this.totals(this.main)];
    const [otherSelf, otherTotal] = [this.other.own, this.totals(this.other)];
    const { labels, data } = this.stacks;
    /** @type {FunctionRow[]} */
    const rows = [];
    labels.forEach(({ kind, isThread, isConstant }, label) => {
      if (!kind || !(total[label] || otherTotal[label])) return;
      // These are listed only for weight that no other row shows.
      if ((isThread || (isConstant && data.offCpu)) && !self[label] && !otherSelf[label]) return;
      rows.push({ label, self: { main: self[label], other: otherSelf[label] },
        total: { main: total[label], other: otherTotal[label] } });
    });
    return rows;
  }
}
