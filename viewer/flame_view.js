// All that the reader has chosen, kept in the URL's fragment and in the browser's history.
/* global mayBeSlow */
/* exported ViewHistory */
"use strict";

const MAX_LIST = 32;

/**
 * @typedef {object} View
 * @property {string} zoom an address in the forward graph. The reversed one is of its stacks alone
 * @property {string} reversedZoom
 * @property {string} function whose callers and callees are drawn
 * @property {string} functionZoom
 * @property {string} search
 * @property {string[]} hide patterns
 * @property {string[]} only patterns
 * @property {string[]} thread a root's name, and then perhaps one of its threads'
 * @property {boolean} hideIdle
 * @property {boolean} foldRecursion
 * @property {boolean} foldKernel
 * @property {boolean} inverted
 * @property {boolean} reversed
 * @property {boolean} before widths are a diff's first series
 * @property {string} sort
 * @property {string} from seconds
 * @property {string} to seconds
 * @property {string} cpu
 */

/** A fragment comes from anyone. Only known keys are read, and each only as its own type. */
class ViewHistory {
  /** @param {FlameData} data @param {() => void} onChange */
  constructor({ inverted, reversed }, onChange) {
    /** @type {View} */
    this.start = {
      thread: [], hideIdle: false, hide: [], only: [], foldRecursion: false, foldKernel: false,
      from: "", to: "", cpu: "", inverted, reversed, before: false, sort: "", search: "",
      function: "", zoom: "", reversedZoom: "", functionZoom: "",
    };
    this.view = this.start;
    /** @type {Partial<View>?} a link's patterns, if they wait for the reader's consent */
    this.held = null;
    /** Which change made the current entry, if more of its kind may overwrite it. */
    this.lastKind = "";
    this.onChange = onChange;
    this.read();
    window.addEventListener("popstate", () => {
      this.read();
      onChange();
    });
  }

  read() {
    const fields = new URLSearchParams(location.hash.slice(1));
    const view = /** @type {View} */ (Object.fromEntries(Object.entries(this.start).map(
      ([key, start]) => {
        if (!fields.has(key)) return [key, start];
        if (Array.isArray(start)) return [key, fields.getAll(key).slice(0, MAX_LIST)];
        return [key, typeof start === "boolean" ? fields.get(key) === "1" : fields.get(key)];
      })));
    // No link can set an entry's state, so one that has it was made here.
    const { search, hide, only } = view;
    const isSafe = history.state === "own" || ![search, ...hide, ...only].some(mayBeSlow);
    this.held = isSafe ? null : { search, hide, only };
    this.view = isSafe ? view : { ...view, search: "", hide: [], only: [] };
    this.lastKind = "";
  }

  get fragment() {
    const fields = new URLSearchParams();
    for (const [key, value] of Object.entries(this.view)) {
      if (value === this.start[/** @type {keyof View} */ (key)]) continue;
      if (Array.isArray(value)) value.forEach((item) => fields.append(key, item));
      else fields.append(key, typeof value === "boolean" ? String(Number(value)) : value);
    }
    return `#${fields}`;
  }

  /**
   * @param {Partial<View>} changes
   * @param {string} kind a run of one kind, such as typing, is one step for Back
   */
  change(changes, kind = "") {
    const before = this.fragment;
    this.view = { ...this.view, ...changes };
    if (this.fragment !== before) {
      const method = kind && kind === this.lastKind ? "replaceState" : "pushState";
      this.lastKind = kind;
      try {
        history[method]("own", "", this.fragment);
      } catch (error) {
        // A sandboxed frame, or a key that is held down, gets no entry. The view still changes.
        if (!(error instanceof DOMException)) throw error;
      }
    }
    this.onChange();
  }
}
