// What is known of each label, and how a long name is shortened around its method.
/* global create */
/* exported Label, readLabels, fitName, createName, createSwatch */
"use strict";

/** @typedef {[string, string, string, number?, number?, number?]} LabelData */

/** @param {string} text */
function shortHash(text) {
  let hash = 0x811c9dc5;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
  return (hash >>> 0).toString(36);
}

class Label {
  /** @param {LabelData} data @param {number} index */
  constructor([name, kind, color, isConstant = 0, methodStart = 0, methodEnd = name.length], index) {
    this.name = name;
    this.kind = kind;
    this.color = color;
    this.methodStart = methodStart;
    this.methodEnd = methodEnd;
    this.ofWaker = kind.startsWith("waker");
    this.isThread = kind.endsWith("thread");
    this.isHandover = kind === "" && name === "--";
    this.isConstant = isConstant !== 0;
    /** The first label of the same function, which may be both compiled and interpreted. */
    this.function = index;
  }

  /** Stands for it in a URL, and means the same in a later recording. */
  get id() {
    return shortHash(`${this.kind} ${this.name}`);
  }

  get functionKey() {
    return `${this.ofWaker ? "waker:" : ""}${this.isThread ? "thread:" : ""}${this.name}`;
  }
}

/** @param {LabelData[]} list */
function readLabels(list) {
  /** @type {Map<string, number>} */
  const functions = new Map();
  return list.map((data, index) => {
    const label = new Label(data, index);
    const key = label.functionKey;
    if (!label.kind) return label;
    if (!functions.has(key)) functions.set(key, index);
    label.function = Number(functions.get(key));
    return label;
  });
}

/**
 * Cuts what follows the method first, and then what comes before it. So does flame_name.c.
 * @param {Label} label @param {number} columns
 */
function fitName({ name, methodStart, methodEnd }, columns) {
  if (name.length <= columns) return name;
  if (methodEnd < columns) return `${name.slice(0, columns - 1)}…`;
  const end = methodEnd < name.length ? "…" : "";
  const from = methodEnd - (columns - 1 - end.length);
  if (from <= methodStart) return `…${name.slice(from, methodEnd)}${end}`;
  const method = name.slice(methodStart, methodEnd);
  return method.length <= columns ? method : `${method.slice(0, columns - 1)}…`;
}

/**
 * The whole name, in three parts that the style sheet shrinks in the same order.
 * @param {Label} label
 */
function createName({ name, methodStart, methodEnd }) {
  const element = create("span", create("span", create("bdo", name.slice(0, methodStart))),
    create("span", name.slice(methodStart, methodEnd)), create("span", name.slice(methodEnd)));
  element.className = "name";
  element.title = name;
  element.querySelector("bdo")?.setAttribute("dir", "ltr");
  return element;
}

/** @param {string} color */
function createSwatch(color) {
  const swatch = create("span");
  swatch.className = "swatch";
  swatch.style.background = color;
  return swatch;
}
