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

class Search {
  /** @param {Sums} sums @param {Uint8Array} matches by label @param {keyof Weights} side */
  constructor(sums, matches, side) {
    const { count, ends } = sums.stacks;
    const { labels, parents } = sums.fold;
    const { total } = sums[side];
    this.matches = matches;
    this.side = side;
    /** Of the stacks that hold a match, each counted once. */
    this.weight = 0;
    /** By node: whether it or a caller matches, and whether it or a callee does. */
    const atOrBefore = this.atOrBefore = new Uint8Array(count);
    const atOrBeyond = this.atOrBeyond = new Uint8Array(count);

    for (let node = matches.includes(1) ? 1 : count; node < count; node++) {
      if (!matches[labels[node]] || !total[node]) continue;
      for (let at = node; !atOrBeyond[at]; at = parents[at]) atOrBeyond[at] = 1;
      if (atOrBefore[node]) continue;
      this.weight += total[node];
      atOrBefore.fill(1, node, ends[node]);
    }
  }

  /**
   * Whether it, or any box beyond it, matches.
   * @param {Box} box
   */
  leadsToMatch({ nodes, wing }) {
    const marks = wing.towardsRoot ? this.atOrBefore : this.atOrBeyond;
    return nodes.some((node) => marks[node]);
  }

  /**
   * Finds them without making any box.
   * @param {Graph} graph @returns {Place[]}
   */
  places(graph) {
    const { sums, root } = graph;
    if (!this.weight) return [];
    if (this.matches[root.label]) return [{ weight: root[this.side], wing: root.wing, node: 0 }];
    /** @type {Map<number, Place>} by a hash of the path */
    const places = new Map();
    /** @type {number[]} */
    const path = [];
    for (const wing of graph.wings) {
      const read = this.pathReader(graph, wing);
      const weights = sums[this.side][wing.towardsRoot ? wing.measure : "self"];
      for (const node of wing.towardsRoot ? wing.starts : sums[this.side].leaves) {
        const length = weights[node] && this.atOrBefore[node] ? read(node, path) : 0;
        if (!length) continue;
        let low = Number(wing.step), high = length;
        for (let i = 0; i < length; i++) {
          low = Math.imul(low ^ (low >>> 15) ^ path[i], 0x85ebca6b);
          high = Math.imul(high ^ (high >>> 13) ^ path[i], 0xc2b2ae35);
        }
        const hash = (high >>> 12) * 2 ** 32 + (low >>> 0);
        const place = places.get(hash);
        if (place) place.weight += weights[node];
        else places.set(hash, { weight: weights[node], wing, node });
      }
    }
    return Array.from(places.values());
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
        for (let length = 0, node = graph.firstNode(start); node; node = parents[node]) {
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
