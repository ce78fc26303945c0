// The weights of the stacks in view: by node, and by function.
/* exported Sums */
"use strict";

/** @typedef {{label: number, self: Weights, total: Weights}} FunctionRow */

/** Each node's own weight, and that with its descendants'. */
class Series {
  /** @param {number} count */
  constructor(count) {
    this.self = new Float64Array(count);
    this.total = new Float64Array(count);
    /** @type {number[]} the nodes with a weight of their own */
    this.leaves = [];
  }

  /** @param {Fold} fold @param {number[]} pairs node, weight... @param {Uint8Array} dropped */
  weigh({ heirs, parents }, pairs, dropped) {
    const { self, total } = this;
    if (total[0]) total.fill(0);
    for (const leaf of this.leaves) self[leaf] = 0;
    this.leaves = [];
    for (let i = 0; i < pairs.length; i += 2) {
      if (dropped[pairs[i]] || !pairs[i + 1]) continue;
      const leaf = heirs[pairs[i]] || pairs[i];
      if (!self[leaf]) this.leaves.push(leaf);
      total[leaf] = self[leaf] += pairs[i + 1];
    }
    if (!this.leaves.length) return;
    for (let node = parents.length - 1; node > 0; node--) total[parents[node]] += total[node];
  }
}

class Sums {
  /** @param {Fold} fold */
  constructor(fold) {
    this.fold = fold;
    this.stacks = fold.stacks;
    this.main = new Series(this.stacks.count);
    this.other = new Series(this.stacks.count);
  }

  /** @param {number[]} pairs the main series @param {Uint8Array} dropped */
  weigh(pairs, dropped) {
    this.main.weigh(this.fold, pairs, dropped);
    this.other.weigh(this.fold, this.stacks.data.other, dropped);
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

  /**
   * By function. Every wait ends in the scheduler, so off the CPU a stack's weight goes to the frame
   * that says most: the last in Java, Python or the like, else the last native one, else the
   * kernel's, else the thread. A chain's goes to one frame of the first waker too.
   * @param {Series} series
   */
  selves({ self, leaves }) {
    const { functions, isChain, data } = this.stacks;
    const { labels, parents } = this.fold;
    const selves = new Float64Array(functions.length);
    if (!data.offCpu) {
      for (const leaf of leaves) selves[functions[labels[leaf]]] += self[leaf];
      return selves;
    }

    const [NOTHING, PLUMBING, ROOT, KERNEL, NATIVE, SCRIPT, HANDOVER] = [0, 1, 2, 3, 4, 5, 6];
    const { inKernel } = this.stacks;
    const ranks = Uint8Array.from(this.stacks.labels, (label) => {
      if (!label.kind) return label.isHandover ? HANDOVER : NOTHING;
      if (!label.isCode) return ROOT;
      return label.isWayToSleep ? PLUMBING : label.isScript ? SCRIPT : NATIVE;
    });
    const highest = isChain ? HANDOVER : ranks.includes(SCRIPT) ? SCRIPT : NATIVE;
    for (const leaf of leaves) {
      // Walking from the end of the line, a waker's innermost frame is met last.
      let innermost = 0, outermost = 0, best = PLUMBING, waker = 0;
      for (let node = leaf; node; node = parents[node]) {
        let rank = ranks[labels[node]];
        if (rank === NATIVE) rank = !parents[node] ? ROOT : inKernel[node] ? KERNEL : NATIVE;
        if (rank === HANDOVER) {
          waker = outermost;
          innermost = outermost = 0;
          best = PLUMBING;
        } else if (rank >= best) {
          if (rank > best || !innermost) innermost = node;
          outermost = node;
          best = rank;
          if (rank === highest) break;
        }
      }
      selves[functions[labels[innermost]]] += self[leaf];
      selves[functions[labels[waker]]] += self[leaf];
    }
    return selves;
  }

  /** @returns {FunctionRow[]} */
  functions() {
    const [self, total] = [this.selves(this.main), this.totals(this.main)];
    const [otherSelf, otherTotal] = [this.selves(this.other), this.totals(this.other)];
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
