// The stacks of a flame graph, and the sums that the page shows. Nothing here touches the page.
/* exported Stacks */
"use strict";

/**
 * What libtrace/profile/flame_html.c writes. Nodes are listed each before its children, with the
 * root first.
 * @typedef {object} FlameData
 * @property {string} title
 * @property {string[][]} facts name, value
 * @property {string} unit
 * @property {number} unitNs how long a unit is, or 0
 * @property {boolean} inverted
 * @property {boolean} reversed
 * @property {"plain"|"diff"|"ratio"} comparison
 * @property {string} otherName
 * @property {string[][]} key name, colour
 * @property {string[]} scale a comparison's colours, from low to high
 * @property {number} scaleOctaves how far it reaches on each side of the pivot
 * @property {number} pivot
 * @property {string[][]} labels name, kind, colour
 * @property {number[]} depths by node
 * @property {number[]} nodeLabels by node
 * @property {number[]} main node, its own weight, node, its own weight...
 * @property {number[]} other the same, for what it is compared with
 * @property {TimelineData} [timeline]
 *
 * @typedef {object} TimelineData
 * @property {number} slotNs
 * @property {number} slots
 * @property {number[]} moments node, slot, CPU, weight, node, slot...
 * @property {number[]} waits node, from, to, weight, node...; the times are in slots
 *
 * @typedef {{main: number, other: number}} Weights
 * @typedef {{label: number, self: Weights, total: Weights}} FunctionRow
 */

/** One rectangle of the graph. Its children are worked out only once it is wide enough to see. */
class Box {
  /** @param {number} label @param {Box?} parent @param {(box: Box) => Box[]} expand */
  constructor(label, parent, expand) {
    this.label = label;
    this.parent = parent;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    this.main = 0;
    this.other = 0;
    this.expand = expand;
    /** @type {Box[]?} */
    this.expanded = null;
  }

  get children() {
    if (!this.expanded) this.expanded = this.expand(this);
    return this.expanded;
  }
}

/** Each node's own weight, and that with its descendants'. */
class Series {
  /** @param {Int32Array} parents @param {number[]} pairs node, weight, node, weight... */
  constructor(parents, pairs) {
    this.self = new Float64Array(parents.length);
    for (let i = 0; i < pairs.length; i += 2) this.self[pairs[i]] += pairs[i + 1];
    this.total = this.self.slice();
    if (!pairs.length) return;
    for (let node = parents.length - 1; node > 0; node--) {
      this.total[parents[node]] += this.total[node];
    }
  }
}

class Stacks {
  /** @param {FlameData} data */
  constructor(data) {
    this.count = data.depths.length;
    this.labels = data.labels;
    this.nodeLabels = Int32Array.from(data.nodeLabels);
    this.parents = new Int32Array(this.count);
    /** The node after each one's last descendant. */
    this.ends = new Int32Array(this.count).fill(this.count);

    const path = [0];
    for (let node = 1; node < this.count; node++) {
      while (path.length > data.depths[node]) this.ends[Number(path.pop())] = node;
      this.parents[node] = path[path.length - 1];
      path.push(node);
    }
    this.main = new Series(this.parents, data.main);
    this.other = new Series(this.parents, data.other);
  }

  /** @param {number[]} pairs node, weight, node, weight... */
  reweigh(pairs) {
    this.main = new Series(this.parents, pairs);
  }

  /** @param {number} node @param {Box?} parent @returns {Box} */
  forwardBox(node = 0, parent = null) {
    /** @type {Box} */
    const box = new Box(this.nodeLabels[node], parent, () => {
      const children = [];
      for (let child = node + 1; child < this.ends[node]; child = this.ends[child]) {
        if (this.main.total[child] || this.other.total[child]) {
          children.push(this.forwardBox(child, box));
        }
      }
      return children;
    });
    box.main = this.main.total[node];
    box.other = this.other.total[node];
    return box;
  }

  /** The root of the same stacks, merged from their leaves. */
  reversedBox() {
    /** @type {number[]} */
    const walks = [];
    for (let node = 1; node < this.count; node++) {
      if (this.main.self[node] || this.other.self[node]) walks.push(node, node);
    }
    const root = this.forwardBox();
    root.expand = () => this.callers(root, walks);
    return root;
  }

  /**
   * @param {Box} parent
   * @param {number[]} walks for each stack in the parent: its leaf, then its next node rootwards
   * @returns {Box[]}
   */
  callers(parent, walks) {
    /** @type {Map<number, {box: Box, walks: number[]}>} */
    const groups = new Map();
    for (let i = 0; i < walks.length; i += 2) {
      const leaf = walks[i];
      const node = walks[i + 1];
      const label = this.nodeLabels[node];
      let group = groups.get(label);
      if (!group) {
        /** @type {number[]} */
        const further = [];
        const box = new Box(label, parent, (self) => this.callers(self, further));
        group = { box, walks: further };
        groups.set(label, group);
      }
      group.box.main += this.main.self[leaf];
      group.box.other += this.other.self[leaf];
      if (this.parents[node] !== 0) group.walks.push(leaf, this.parents[node]);
    }
    walks.length = 0;
    return Array.from(groups.values(), (group) => group.box).sort((a, b) =>
      this.labels[a.label][0] < this.labels[b.label][0] ? -1 : 1
    );
  }

  /**
   * The weight of the stacks that hold a matching frame, each counted once.
   * @param {boolean[]} matches by label @param {keyof Weights} side
   */
  matchedWeight(matches, side) {
    let weight = 0;
    for (let node = 1; node < this.count; ) {
      if (matches[this.nodeLabels[node]]) {
        weight += this[side].total[node];
        node = this.ends[node];
      } else {
        node++;
      }
    }
    return weight;
  }

  /** One row per name. A recursive function's total counts each stack once. */
  functions() {
    /** @type {Map<string, FunctionRow & {countedUntil: number}>} */
    const rows = new Map();
    const rowOfLabel = this.labels.map(([name, kind], label) => {
      const key = `${kind.startsWith("waker")} ${name}`;
      const row = rows.get(key) || {
        label, self: { main: 0, other: 0 }, total: { main: 0, other: 0 }, countedUntil: 0,
      };
      if (kind) rows.set(key, row);
      return row;
    });

    for (let node = 1; node < this.count; node++) {
      const row = rowOfLabel[this.nodeLabels[node]];
      row.self.main += this.main.self[node];
      row.self.other += this.other.self[node];
      if (node < row.countedUntil) continue;
      row.total.main += this.main.total[node];
      row.total.other += this.other.total[node];
      row.countedUntil = this.ends[node];
    }
    return Array.from(rows.values());
  }
}
