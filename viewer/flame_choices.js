// The choice of a thread or service, and of idle waits: what each leaves out, and its share.
/* exported Choices */
"use strict";

/** @typedef {{names: string[], nodes: number[], weight: number, root?: Owner}} Owner */

/** Each choice is weighed among the stacks that every other one leaves. */
class Choices {
  /** @param {Stacks} stacks @param {Float64Array} totals by node, of the whole run */
  constructor(stacks, totals) {
    this.stacks = stacks;
    /** @param {number} node */
    const isThread = (node) => stacks.labels[stacks.nodeLabels[node]].isThread;
    /** The roots, heaviest first, each followed by its threads if it is a service. */
    this.owners = this.group(stacks.childrenOf(0), totals).flatMap((root) => [root, ...this.group(
      root.nodes.filter(isThread).flatMap((node) => stacks.childrenOf(node)).filter(isThread),
      totals, root)]);
    /** By node: its nearest owner. */
    this.ownerOf = new Int32Array(stacks.count).fill(-1);
    this.owners.forEach(({ nodes }, index) =>
      nodes.forEach((node) => this.ownerOf.fill(index, node, stacks.ends[node])));
    this.isIdle = new Uint8Array(stacks.count);
    for (const node of stacks.data.idle) this.isIdle[node] = 1;
    this.ofAllOwners = this.ofIdle = this.withIdle = 0;
  }

  /** @param {number[]} nodes @param {Float64Array} totals @param {Owner} [root] */
  group(nodes, totals, root) {
    /** @type {Map<string, Owner>} */
    const owners = new Map();
    for (const node of nodes) {
      const { name } = this.stacks.labels[this.stacks.nodeLabels[node]];
      const owner = owners.get(name) ||
        { names: [...root?.names || [], name], nodes: [], weight: 0, root };
      owners.set(name, owner);
      owner.nodes.push(node);
      owner.weight += totals[node];
    }
    return Array.from(owners.values()).sort((a, b) => b.weight - a.weight);
  }

  /**
   * @param {Uint8Array} dropped by node, by patterns
   * @param {Owner?} chosen @param {boolean} hidesIdle
   * @returns {Uint8Array} by node, by all of them
   */
  narrow(dropped, chosen, hidesIdle) {
    const { ends, count, data } = this.stacks;
    if (!chosen && !hidesIdle) return dropped;
    const all = chosen ? new Uint8Array(count).fill(1) : dropped.slice();
    for (const node of chosen ? chosen.nodes : []) all.set(dropped.subarray(node, ends[node]), node);
    for (const node of hidesIdle ? data.idle : []) all[node] = 1;
    return all;
  }

  /**
   * @param {number[]} pairs node, weight... @param {Uint8Array} dropped by node, by patterns
   * @param {Owner?} chosen @param {boolean} hidesIdle
   */
  weigh(pairs, dropped, chosen, hidesIdle) {
    const { owners, ownerOf, isIdle } = this;
    this.ofAllOwners = this.ofIdle = this.withIdle = 0;
    for (const owner of owners) owner.weight = 0;
    for (let i = 0; i < pairs.length; i += 2) {
      const node = pairs[i], weight = pairs[i + 1];
      if (dropped[node]) continue;
      const owner = node ? owners[ownerOf[node]] : undefined;
      if (!chosen || owner === chosen || owner?.root === chosen) {
        this.withIdle += weight;
        this.ofIdle += isIdle[node] * weight;
      }
      if (hidesIdle && isIdle[node]) continue;
      this.ofAllOwners += weight;
      for (let at = owner; at; at = at.root) at.weight += weight;
    }
  }
}
