// The stacks as they were recorded, and which of them a pattern drops.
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
 * @property {LabelData[]} labels name, kind, colour, whether every wait has it, and where its
 *   method starts and ends. The last two are in no stack: they are for folded kernel frames, and
 *   for a waker's.
 * @property {number[]} branches a node that is no child of the one before, how many levels lower
 *   its parent is, node, levels...
 * @property {string} digits
 * @property {number} labelDigits
 * @property {string[]} nodeLabels by node, in that many of those digits; the string comes in pieces
 * @property {number[]} kernelRuns how many nodes are outside the kernel, within it, outside...
 *   The last run is not listed
 * @property {number[]} main node, its own weight, node, its own weight...
 * @property {number[]} other the same, for what it is compared with
 * @property {number[]} ownCredits node, how many levels lower the function is whose own weight
 *   it has, node, levels... Most often that is its own, and it is not listed
 * @property {number[]} wakerCredits the same, for a chain's waker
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
 */

/** @param {FlameData} data */
function readNodeLabels({ digits, labelDigits, nodeLabels, labels: list }) {
  const values = new Uint8Array(128), base = digits.length;
  for (let i = 0; i < base; i++) values[digits.charCodeAt(i)] = i;
  const text = new TextEncoder().encode(nodeLabels.join(""));
  const labels = new (list.length <= 2 ** 16 ? Uint16Array : Int32Array)(text.length / labelDigits);
  for (let node = 0, at = 0; node < labels.length; node++) {
    let label = 0;
    for (let i = 0; i < labelDigits; i++) label = label * base + values[text[at++]];
    labels[node] = label;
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

    for (let node = 1; node < count; node++) parents[node] = node - 1;
    for (let i = 0; i < branches.length; i += 2) {
      const node = branches[i];
      for (let levels = branches[i + 1]; levels > 0; levels--) {
        ends[parents[node]] = node;
        parents[node] = parents[parents[node]];
      }
    }
    this.inKernel = new Uint8Array(count);
    for (let i = 0, end = 0; i < data.kernelRuns.length; i += 2) {
      const start = end + data.kernelRuns[i];
      end = start + (data.kernelRuns[i + 1] ?? count);
      this.inKernel.fill(1, start, end);
    }
    this.ownCredits = this.readCredits(data.ownCredits);
    this.wakerCredits = this.readCredits(data.wakerCredits);
  }

  /**
   * By node: the one that is credited with its weight, or 0. Empty if none is listed.
   * @param {number[]} pairs node, levels...
   */
  readCredits(pairs) {
    const credits = new Int32Array(pairs.length && this.count);
    for (let i = 0; i < pairs.length; i += 2) {
      let node = pairs[i];
      for (let levels = pairs[i + 1]; levels > 0; levels--) node = this.parents[node];
      credits[pairs[i]] = node;
    }
    return credits;
  }

  /** @param {number} parent @param {number[]} children to add to */
  childrenOf(parent, children = []) {
    for (let node = parent + 1; node < this.ends[parent]; node = this.ends[node]) children.push(node);
    return children;
  }

  /**
   * Marks, by node, the stacks that patterns leave out.
   * @param {{matches: Uint8Array, isWanted: boolean}[]} patterns the matches are by label
   * @param {Uint16Array|Int32Array} foldedLabels by node; a pattern may name these too
   */
  dropped(patterns, foldedLabels) {
    const { count, ends, nodeLabels } = this;
    const dropped = new Uint8Array(count);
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
