// The buttons, fields and keys. Each only asks for a change of view, and then shows the view.
/* global byId, inputById, create, createName, formatShare, isShortcut, exactPattern */
/* exported FlameControls */
"use strict";

const MAX_OWNERS = 500;
const OWNER_COLUMNS = 60;

/** @type {[string, "inverted"|"reversed"|"before"|"hideIdle"|"foldKernel"|"foldRecursion"][]} */
const TOGGLES = [["invert", "inverted"], ["reverse", "reversed"], ["swap", "before"],
  ["hide-idle", "hideIdle"], ["fold-kernel", "foldKernel"], ["fold-recursion", "foldRecursion"]];

class FlameControls {
  /** @param {FlamePage} page before any filter is applied */
  constructor(page) {
    const { data, stacks, choices: { owners } } = page;
    this.page = page;
    /** @type {Map<Owner, HTMLOptionElement>} */
    this.options = new Map();
    byId("swap").hidden = data.comparison !== "diff";
    byId("fold-kernel").hidden = !data.kernelRuns.length;
    byId("hide-idle").hidden = !data.idle.length;

    const hasThreads = stacks.labels.some((label) => label.isThread);
    byId("thread").hidden = owners.length < 2;
    byId("thread").append(new Option(hasThreads ? "All threads" : "All roots", ""));
    const least = owners.map(({ weight }) => weight).sort((a, b) => b - a)[MAX_OWNERS - 1] || 0;
    owners.filter(({ weight }) => weight >= least).slice(0, MAX_OWNERS)
      .forEach((owner) => this.addOwner(owner));
    this.listen();
  }

  /** @param {Owner} owner */
  addOwner(owner) {
    const option = new Option("", JSON.stringify(owner.names));
    this.options.set(owner, option);
    byId("thread").append(option);
  }

  showShares() {
    const { choices, owner: chosen } = this.page;
    if (chosen && !this.options.has(chosen)) this.addOwner(chosen);
    for (const [{ names, weight, root }, option] of this.options) {
      const name = names[names.length - 1];
      const shown = name.length > OWNER_COLUMNS ? `…${name.slice(-OWNER_COLUMNS)}` : name;
      option.text = `${root ? "\u2003" : ""}${shown} (${formatShare(weight, choices.ofAllOwners)})`;
    }
    byId("hide-idle").textContent = `Hide idle (${formatShare(choices.ofIdle, choices.withIdle)})`;
  }

  listen() {
    const { page } = this;
    const current = () => page.stacks.labels[page.canvas.current.label];
    /** @param {"hide"|"only"} list @param {string} pattern */
    const adding = (list, pattern) => ({ [list]: [...new Set([...page.view[list], pattern])] });
    /** @type {Record<string, () => void>} */
    const actions = {
      reset: () => page.change({ zoom: "", reversedZoom: "", functionZoom: "" }),
      next: () => page.goToMatch(1),
      previous: () => page.goToMatch(-1),
      "hide-matches": () => page.change({ ...adding("hide", page.view.search), search: "" }),
      "only-matches": () => page.change({ ...adding("only", page.view.search), search: "" }),
      "hide-box": () => page.change(adding("hide", exactPattern(current(), page.stacks.isChain))),
      around: () => page.showAround(current()),
      copy: () => this.copy(current().name),
      trust: () => {
        const { held } = page.history;
        page.history.held = null;
        page.change(held || {});
      },
    };
    for (const [id, key] of TOGGLES) actions[id] = () => page.toggle(key);
    for (const [id, action] of Object.entries(actions)) byId(id).addEventListener("click", action);

    const search = inputById("search"), thread = inputById("thread");
    search.addEventListener("input", () => page.change({ search: search.value }, "search"));
    thread.addEventListener("change",
      () => page.change({ thread: JSON.parse(thread.value || "[]") }));
    document.addEventListener("keydown", (event) => this.press(event));
  }

  /**
   * navigator.clipboard would not do: a page from a plain HTTP server lacks it.
   * @param {string} text
   */
  copy(text) {
    /** @param {ClipboardEvent} event */
    const fill = (event) => {
      event.clipboardData?.setData("text/plain", text);
      event.preventDefault();
    };
    getSelection()?.selectAllChildren(byId("details").children[0]);
    document.addEventListener("copy", fill);
    if (document.execCommand("copy")) byId("copy").textContent = "Copied";
    document.removeEventListener("copy", fill);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const { page } = this;
    const { key } = event;
    if (event.target === byId("search") && (key === "Enter" || key === "Escape")) {
      event.preventDefault();
      if (key === "Escape") page.change({ search: "" }, "search");
      else byId(event.shiftKey ? "previous" : "next").click();
      byId("scroller").focus();
    }
    if (event.target === byId("thread") && key === "Escape") byId("scroller").focus();
    if (!isShortcut(event)) return;
    if (key === "Escape" && page.around && !page.canvas.zoomed.parent) {
      page.change({ function: "", functionZoom: "" });
      return;
    }
    const control = Array.from(document.querySelectorAll("[aria-keyshortcuts]")).find(
      (element) => element.getAttribute("aria-keyshortcuts")?.replace("Shift+", "") === key);
    if (!(control instanceof HTMLElement) || control.hidden) return;
    event.preventDefault();
    // After a button's key, the arrows are the graph's.
    (control instanceof HTMLButtonElement ? byId("scroller") : control).focus({ preventScroll: true });
    if (control instanceof HTMLButtonElement) control.click();
    else control.scrollIntoView({ block: "nearest" });
    if (control instanceof HTMLInputElement) control.select();
  }

  /** @param {string} what @param {Node|string} name @param {Partial<View>} undo */
  createChip(what, name, undo) {
    const chip = create("button", create("i", `${what} `), create("span", name));
    chip.title = "Remove";
    chip.addEventListener("click", () => this.page.change(undo));
    return chip;
  }

  showChips() {
    const { view, around, owner, scope, stacks } = this.page;
    const chips = /** @type {const} */ (["hide", "only"]).flatMap((list) => view[list].map(
      (pattern) => this.createChip(list === "hide" ? "Without" : "Only with", pattern,
        { [list]: view[list].filter((other) => other !== pattern) })));
    if (around) {
      const sides = view.inverted ? "Callers above and callees below" : "Callees above and callers below";
      chips.push(this.createChip(sides, createName(around), { function: "", functionZoom: "" }));
    } else if (view.reversed && scope.parent) {
      chips.push(this.createChip("Only the zoom on", createName(stacks.labels[scope.label]),
        { zoom: "" }));
    }
    if (view.thread.length && !owner) {
      chips.push(this.createChip("Ignored: this page has no thread", view.thread.join(" / "),
        { thread: [] }));
    }
    if (view.function && !around) {
      chips.push(this.createChip("Ignored: this page has no function", view.function,
        { function: "", functionZoom: "" }));
    }
    byId("chips").replaceChildren(...chips);
  }

  show() {
    const { page } = this;
    const { view, owner, history: { held } } = page;
    const focused = document.activeElement;
    /** @param {boolean} isUsable @param {string[]} ids */
    const enable = (isUsable, ...ids) =>
      ids.forEach((id) => byId(id).toggleAttribute("disabled", !isUsable));

    for (const [id, key] of TOGGLES) byId(id).setAttribute("aria-pressed", String(view[key]));
    byId("reverse").setAttribute("aria-pressed", String(view.reversed && !page.around));
    enable(Boolean(view.zoom || view.reversedZoom || view.functionZoom), "reset");
    enable(page.places.length > 0, "next", "previous");
    enable(page.search.weight > 0, "hide-matches", "only-matches");
    if (inputById("search").value !== view.search) inputById("search").value = view.search;

    inputById("thread").value = owner ? JSON.stringify(owner.names) : "";

    byId("held").hidden = !held;
    byId("held-patterns").textContent = Object.values(held || {}).flat().join(" ").trim();
    this.showChips();
    // The keys must not be left with a control that has gone.
    if (focused && (!focused.getClientRects().length || focused.hasAttribute("disabled"))) {
      byId("scroller").focus({ preventScroll: true });
    }
  }
}
