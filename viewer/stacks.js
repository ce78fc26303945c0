// The stacks as they were recorded, and which of them a filter drops.
/* global readLabels */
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
 * @property {boolean} offCpu
 * @property {boolean} inverted
 * @property {boolean} reversed
 * @property {"plain"|"diff"|"ratio"} comparison
 * @property {string} otherName
 * @property {string[][]} key name, colour
 * @property {string[]} scale a comparison's colours, from low to high
 * @property {number} scaleOctaves how far it reaches on each side of the pivot
 * @property {number} pivot
 * @property {LabelData[]} labels name, kind, colour, roles, and where its method starts and ends.
 *   The last two are in no stack: they are for folded kernel frames, and for a waker's.
 * @property {number[]} branches a node that is no child of the one before, how many levels lower
 *   its parent is, node, levels...
 * @property {string} digits
 * @property {number} labelDigits
 * @property {string[]} nodeLabels by node, in that many of those digits; the string comes in pieces
 * @property {number[]} main node, its own weight, node, its own weight...
 * @property {number[]} other the same, for what it is compared with
 * @property {number[]} idle the nodes whose own weight is a wait for work
 * @property {TimelineData} [timeline]
 *
 * @typedef {object} TimelineData
 * @property {number} startMs since the Unix epoch
 * @property {number} slotNs
 * @property {number} slots
 * @property {number[]} moments node, slot, CPU, weight, node, slot...
 * @property {number[]} waits node, from, to, weight, node...; the times are in slots
 *
 * @typedef {{main: number, other: number}} Weights
 * @typedef {{names: string[], nodes: number[], weight: number}} Owner a service, a thread or a root
 */

/** @param {FlameData} data */
function readNodeLabels({ digits, labelDigits, nodeLabels }) {
  const values = new Uint8Array(128);
  for (let i = 0; i < digits.length; i++) values[digits.charCodeAt(i)] = i;
  const text = new TextEncoder().encode(nodeLabels.join(""));
  const labels = new Int32Array(text.length / labelDigits);
  for (let node = 0, at = 0; node < labels.length; node++) {
    for (let i = 0; i < labelDigits; i++) {
      labels[node] = labels[node] * digits.length + values[text[at++]];
    }
  }
  return labels;
}

class Stacks {
  /** @param {FlameData} data */
  constructor(data) {
    const { branches } = data;
    this.nodeLabels = readNodeLabels(data);
    const count = this.count = this.nodeLabels.length;
    this.data = data;
    this.labels = readLabels(data.labels);
    /** By label. */
    this.functions = Int32Array.from(this.labels, (label) => label.function);
    this.isChain = this.labels.some((label) => label.isHandover);
    const parents = this.parents = new Int32Array(count);
    /** The node after each one's last descendant. */
    const ends = this.ends = new Int32Array(count).fill(count);
    /** @type {Uint8Array?} */
    this.kernelNodes = null;

    for (let node = 1; node < count; node++) parents[node] = node - 1;
    for (let i = 0; i < branches.length; i += 2) {
      const node = branches[i];
      for (let levels = branches[i + 1]; levels > 0; levels--) {
        ends[parents[node]] = node;
        parents[node] = parents[parents[node]];
      }
    }
  }

  /** By node. Where a saved file does not mark them, the way into the kernel tells. */
  get inKernel() {
    if (this.kernelNodes) return this.kernelNodes;
    const { labels, nodeLabels, parents, count } = this;
    const inKernel = this.kernelNodes = new Uint8Array(count);
    const isMarked = labels.slice(0, -2).some((label) => label.isKernel);
    const isSure = Uint8Array.from(labels,
      (label) => Number(isMarked ? label.isKernel : label.entersKernel));
    const isCode = Uint8Array.from(labels, (label) => Number(label.isCode));

    for (let node = 1; node < count; node++) {
      const label = nodeLabels[node];
      if (!isSure[label]) continue;
      inKernel[node] = 1;
      if (isMarked) continue;
      if (this.isChain && labels[label].ofWaker) {
        // A waker's frames lie leaf first.
        for (let at = node; isCode[nodeLabels[at]]; at = parents[at]) inKernel[at] = 1;
      } else if (!inKernel[parents[node]]) {
        for (let at = node + 1; at < this.ends[node]; at++) {
          inKernel[at] = inKernel[parents[at]] & isCode[nodeLabels[at]];
        }
      }
    }
    return inKernel;
  }

  /** @param {number} parent */
  childrenOf(parent) {
    const children = [];
    for (let node = parent + 1; node < this.ends[parent]; node = this.ends[node]) children.push(node);
    return children;
  }

  /**
   * The roots, heaviest first, each followed by its threads if it is a service.
   * @param {Float64Array} totals by node @returns {Owner[]}
   */
  owners(totals) {
    /** @param {number[]} nodes @param {string[]} above */
    const group = (nodes, above) => {
      /** @type {Map<string, Owner>} */
      const owners = new Map();
      for (const node of nodes) {
        const { name } = this.labels[this.nodeLabels[node]];
        const owner = owners.get(name) || { names: [...above, name], nodes: [], weight: 0 };
        owners.set(name, owner);
        owner.nodes.push(node);
        owner.weight += totals[node];
      }
      return Array.from(owners.values()).sort((a, b) => b.weight - a.weight);
    };
    /** @param {number} node */
    const isThread = (node) => this.labels[this.nodeLabels[node]].kind === "thread";
    return group(this.childrenOf(0), []).flatMap((root) => [root, ...group(
      root.nodes.filter(isThread).flatMap((node) => this.childrenOf(node)).filter(isThread),
      root.names)]);
  }

  /**
   * Marks, by node, the stacks that a view leaves out.
   * @param {Owner?} owner @param {boolean} hidesIdle
   * @param {{matches: Uint8Array, isWanted: boolean}[]} patterns the matches are by label
   * @param {Int32Array} foldedLabels by node; a pattern may name these too
   */
  dropped(owner, hidesIdle, patterns, foldedLabels) {
    const { count, ends, nodeLabels } = this;
    const dropped = new Uint8Array(count).fill(owner ? 1 : 0);
    for (const node of owner ? owner.nodes : []) dropped.fill(0, node, ends[node]);
    for (const node of hidesIdle ? this.data.idle : []) dropped[node] = 1;

    for (const { matches, isWanted } of patterns) {
      for (let node = 0; node < count; node++) {
        if (matches[nodeLabels[node]] || matches[foldedLabels[node]]) {
          if (!isWanted) dropped.fill(1, node, ends[node]);
          node = ends[node] - 1;
        } else if (isWanted) {
          dropped[node] = 1;
        }
      }
    }
    return dropped;
  }
}
