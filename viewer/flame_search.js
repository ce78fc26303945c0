// Patterns, and where one matches: in which stacks, and at which places of a graph.
/* exported matchLabels, exactPattern, mayBeSlow, Search */
"use strict";

const MAX_BRANCHES = 8;

/** @param {string} pattern */
function parsePattern(pattern) {
  const [, side, text] = /^(?:(waker|sleeper):(?!:))?(.*)$/s.exec(pattern) || [];
  const [, source, flags] = /^\/(.+)\/(i?)$/s.exec(text) || [];
  return { side, text, source, flags };
}

/**
 * By label, or null for a bad /regexp/. Plain text matches anywhere in a name, in either case.
 * @param {Label[]} labels @param {string} pattern
 */
function matchLabels(labels, pattern) {
  const { side, text, source, flags } = parsePattern(pattern);
  const lowerCase = text.toLowerCase();
  try {
    const regexp = source ? new RegExp(source, flags) : null;
    return Uint8Array.from(labels, ({ name, ofWaker }, index) => {
      if (!pattern || !index || (side && ofWaker !== (side === "waker"))) return 0;
      return Number(regexp ? regexp.test(name) : name.toLowerCase().includes(lowerCase));
    });
  } catch {
    return null; // one that is too big to run is no SyntaxError in Firefox
  }
}

/** @param {Label} label @param {boolean} isChain */
function exactPattern({ name, ofWaker }, isChain) {
  const side = ofWaker ? "waker:" : isChain ? "sleeper:" : "";
  return `${side}/^${name.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}$/`;
}

/**
 * Whether it might backtrack for long enough to hang the page. Only simple ones surely do not.
 * @param {string} pattern
 */
function mayBeSlow(pattern) {
  const { source = "" } = parsePattern(pattern);
  const bare = source.replace(/\\[^1-9k]|\[(?:\\.|[^\\\]])*\]/gs, "x");
  const groups = bare.split("(").length - 1;
  const branches = bare.split("|");
  return groups > 1 || branches.length > MAX_BRANCHES || /\\|\)[*+?{]|\(\?/.test(bare) ||
    (groups ? [bare] : branches).some((branch) => branch.split(/[*+?{]/).length > 2);
}

/**
 * A box where some stacks first match. It is known by one of them.
 * @typedef {{weight: number, wing: Wing, node: number}} Place
 */

/** Numbers by a 64-bit hash of a path. A Map of such keys is slow. */
class PathTable {
  /** @param {number} most */
  constructor(most) {
    this.mask = 2 ** Math.ceil(Math.log2(2 * most + 1)) - 1;
    /** The hash's halves, and the number plus one. */
    this.slots = new Int32Array(3 * (this.mask + 1));
  }

  /**
   * Returns the number that the path has, or is now given.
   * @param {number[]} path @param {number} length @param {number} number
   */
  insert(path, length, number) {
    const { slots, mask } = this;
    let low = 1, high = length;
    for (let i = 0; i < length; i++) {
      low = Math.imul(low ^ (low >>> 15) ^ path[i], 0x85ebca6b);
      high = Math.imul(high ^ (high >>> 13) ^ path[i], 0xc2b2ae35);
    }
    for (let index = low ^ (low >>> 16); ; index++) {
      const at = 3 * (index & mask);
      if (!slots[at + 2]) {
        slots[at] = low;
        slots[at + 1] = high;
        slots[at + 2] = number + 1;
      }
      if (slots[at] === low && slots[at + 1] === high) return slots[at + 2] - 1;
    }
  }
}

class Search {
  /** @param {Sums} sums @param {Uint8Array} matches by label @param {keyof Weights} side */
  constructor(sums, matches, side) {
    const { count, ends } = sums.stacks;
    const { labels } = sums.fold;
    const { total } = sums[side];
    this.sums = sums;
    this.matches = matches;
    this.side = side;
    /** Of the stacks that hold a match, each counted once. */
    this.weight = 0;
    /** @type {number[]} the matches that no other one calls */
    this.outermost = [];
    /** By node: whether it or a caller matches. */
    this.atOrBefore = new Uint8Array(matches.includes(1) ? count : 0);
    /** @type {WeakMap<Box, boolean>} what leadsToMatch() has found */
    this.leads = new WeakMap();

    for (let node = this.atOrBefore.length ? 1 : count; node < count; node++) {
      if (!matches[labels[node]]) continue;
      if (total[node]) {
        this.weight += total[node];
        this.outermost.push(node);
        this.atOrBefore.fill(1, node, ends[node]);
      }
      node = ends[node] - 1;
    }
  }

  /**
   * Whether it or a callee matches.
   * @param {number} caller
   */
  isAtOrBeyond(caller) {
    const { matches, sums: { fold, stacks, [this.side]: { total } } } = this;
    const { labels } = fold;
    for (let node = caller, end = stacks.ends[caller]; node < end; node++) {
      if (matches[labels[node]] && total[node] && fold.isWithin(node, caller)) return true;
    }
    return false;
  }

  /**
   * Whether it, or any box beyond it, matches.
   * @param {Graph} graph @param {Box} box @returns {boolean}
   */
  leadsToMatch(graph, box) {
    if (!box.wing.towardsRoot) {
      const leads = this.leads.get(box) ?? box.nodes.some((node) => this.isAtOrBeyond(node));
      this.leads.set(box, leads);
      return leads;
    }
    if (box.children) {
      // Its walks have moved on.
      return this.matches[box.label] > 0 ||
        box.children.some((child) => this.leadsToMatch(graph, child));
    }
    for (let i = box.from; i < box.to; i++) {
      if (this.atOrBefore[graph.reached[graph.order[i]]]) return true;
    }
    return false;
  }

  /**
   * Finds them without making any box.
   * @param {Graph} graph @returns {Place[]}
   */
  places(graph) {
    const { sums, root } = graph;
    if (!this.weight) return [];
    if (this.matches[root.label]) return [{ weight: root[this.side], wing: root.wing, node: 0 }];
    /** @type {Place[]} */
    const places = [];
    /** @type {number[]} */
    const path = [];
    for (const wing of graph.wings) {
      const { self, total, leaves } = sums[this.side];
      // As it was recorded, the tree has one node for each path from its root.
      if (!wing.towardsRoot && !root.label && !sums.fold.ofRecursion && !sums.fold.ofKernel) {
        return this.outermost.map((node) => ({ weight: total[node], wing, node }));
      }
      const read = this.pathReader(graph, wing);
      const [nodes, weights] = wing.towardsRoot ? [wing.starts, sums[this.side][wing.measure]]
        : root.label ? [leaves, self] : [this.outermost, total];
      const known = new PathTable(nodes.length);
      for (let i = 0; i < nodes.length; i++) {
        const node = nodes[i];
        const length = this.atOrBefore[node] && weights[node] ? read(node, path) : 0;
        if (!length) continue;
        const index = known.insert(path, length, places.length);
        if (index < places.length) places[index].weight += weights[node];
        else places.push({ weight: weights[node], wing, node });
      }
    }
    return places;
  }

  /**
   * Gives a function that writes a stack's labels, from the graph's root up to the first match,
   * and returns their number: 0 if the stack has no match in this wing.
   * @param {Graph} graph @param {Wing} wing @returns {(node: number, path: number[]) => number}
   */
  pathReader(graph, wing) {
    const { labels, parents } = graph.sums.fold;
    const { matches } = this;
    if (wing.towardsRoot) {
      return (start, path) => {
        // A function is the root of its own graph, and not the first of its callers.
        const first = graph.root.label ? parents[start] : start;
        for (let length = 0, node = first; node; node = parents[node]) {
          if (matches[path[length++] = labels[node]]) return length;
        }
        return 0;
      };
    }
    const isStart = new Uint8Array(parents.length);
    for (const start of wing.starts) isStart[start] = 1;
    return (node, path) => {
      let first = 0, length = 0;
      for (; node && !isStart[node]; node = parents[node]) {
        if (matches[labels[node]]) first = node;
      }
      if (!isStart[node]) return 0;
      for (let at = first; first && at !== node; at = parents[at]) length++;
      for (let i = length; i > 0; first = parents[first]) path[--i] = labels[first];
      return length;
    };
  }

  /** @param {Graph} graph @param {Place} place */
  boxAt(graph, { wing, node }) {
    /** @type {number[]} */
    const path = [];
    const length = node && this.pathReader(graph, wing)(node, path);
    return path.slice(0, length).reduce((box, label) => graph.childrenOf(box).find(
      (child) => child.wing === wing && child.label === label) || box, graph.root);
  }
}
