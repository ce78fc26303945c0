// What both viewers share. A page's scripts are joined into one, this file first.
// Names come from untrusted processes: they only ever reach the page as text.
/* exported byId, inputById, create, readData, formatCount, formatRounded, formatDuration,
   formatShare, showHeading, showTooltip, hideTooltip, themeColor, isShortcut, setUpTheme,
   prepareCanvas */
"use strict";

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} id */
function inputById(id) {
  return /** @type {HTMLInputElement} */ (byId(id));
}

/** @param {string} tag @param {(Node|string)[]} children */
function create(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

function readData() {
  return JSON.parse(byId("data").textContent || "");
}

// toLocaleString() would make one of these for every number.
const [THREE_DIGITS, WHOLE, TWO_PLACES] = [
  { maximumSignificantDigits: 3 }, { maximumFractionDigits: 0 }, { maximumFractionDigits: 2 },
].map((precision) => new Intl.NumberFormat("en-US", precision));

/**
 * Three digits, or all of a larger whole number.
 * @param {number} value
 */
function formatRounded(value) {
  return (value < 100 ? THREE_DIGITS : WHOLE).format(value);
}

/** @param {number} count */
function formatCount(count) {
  return count < 1 ? formatRounded(count) : TWO_PLACES.format(count);
}

/** @param {number} ns */
function formatDuration(ns) {
  const units = ["ns", "µs", "ms", "s"];
  let unit = 0;
  for (; ns >= 999.5 && unit + 1 < units.length; unit++) ns /= 1000;
  return `${formatRounded(ns)} ${units[unit]}`;
}

/** @param {number} part @param {number} whole */
function formatShare(part, whole) {
  const percent = whole > 0 ? (100 * part) / whole : 0;
  return percent > 0 && percent < 0.005 ? "<0.01%" : `${percent.toFixed(2)}%`;
}

/** @param {string} title @param {string[][]} facts */
function showHeading(title, facts) {
  byId("title").textContent = title;
  for (const [name, value] of facts) {
    byId("facts").append(create("div", create("dt", name), create("dd", value)));
  }
}

/** @param {{clientX: number, clientY: number}} at @param {string[]} lines */
function showTooltip(at, lines) {
  const gap = 14;
  const tooltip = byId("tooltip");
  tooltip.replaceChildren(...lines.map((line) => create("div", line)));
  tooltip.hidden = false;
  tooltip.style.left = "0";

  const { width, height } = tooltip.getBoundingClientRect();
  const left = Math.min(at.clientX + gap, document.documentElement.clientWidth - width - gap);
  const fitsBelow = at.clientY + gap + height < window.innerHeight;
  tooltip.style.left = `${Math.max(left, 0)}px`;
  tooltip.style.top = `${Math.max(fitsBelow ? at.clientY + gap : at.clientY - gap - height, 0)}px`;
}

function hideTooltip() {
  byId("tooltip").hidden = true;
}

/** @param {string} name one of page.css's variables */
function themeColor(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/**
 * Whether a key is the page's, and not the browser's or a field's.
 * @param {KeyboardEvent} event
 */
function isShortcut(event) {
  const { target } = event;
  const inField = target instanceof HTMLInputElement || target instanceof HTMLSelectElement;
  return !inField && !event.ctrlKey && !event.metaKey && !event.altKey;
}

/**
 * Follows the system's theme until the reader picks one.
 * @param {() => void} redraw
 */
function setUpTheme(redraw) {
  const system = window.matchMedia("(prefers-color-scheme: dark)");
  const { dataset } = document.documentElement;
  /** @param {boolean} dark */
  const choose = (dark) => {
    dataset.theme = dark ? "dark" : "light";
    byId("theme").setAttribute("aria-pressed", String(dark));
    redraw();
  };

  system.addEventListener("change", () => choose(system.matches));
  byId("theme").addEventListener("click", () => choose(dataset.theme !== "dark"));
  document.addEventListener("keydown", (event) => {
    if (event.key === "t" && isShortcut(event)) byId("theme").click();
  });
  choose(system.matches);
}

/**
 * Clears a canvas and gives it the screen's resolution. Drawing is then in CSS pixels.
 * @param {HTMLCanvasElement} canvas @param {number} height
 */
function prepareCanvas(canvas, height) {
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  canvas.style.height = `${height}px`;
  canvas.width = Math.round(canvas.clientWidth * window.devicePixelRatio);
  canvas.height = Math.round(height * window.devicePixelRatio);
  context.scale(window.devicePixelRatio, window.devicePixelRatio);
  context.textBaseline = "middle";
  return context;
}
