// The speculation panel: the latest reply's speed, its drafters, and its draft trees.

import { byId, html } from "./dom.js";
import { sourceOf, tint } from "./drafters.js";
import { figure } from "./figures.js";
import { drawTree } from "./tree.js";

/** @typedef {import("./api.js").DraftNode} DraftNode */
/** @typedef {import("./api.js").Timings} Timings */

const MAX_TREES = 1000;

/**
 * @param {string} name
 * @param {{draft_n: number, draft_n_accepted: number}} counts
 */
function legendRow(name, { draft_n: drafted, draft_n_accepted: accepted }) {
  const bar = html("span", { class: "bar" });
  bar.style.setProperty("--share", `${drafted ? (100 * accepted) / drafted : 0}%`);
  const row = html(
    "li",
    {},
    html("span", { class: "name" }, name),
    html("span", { class: "source" }, sourceOf(name)),
    html("span", { class: "count" }, `${accepted} of ${drafted}`),
    bar,
  );
  return tint(row, name);
}

export class Panel {
  /** @type {DraftNode[][]} */
  #trees = [];
  #forgotten = 0;
  #chosen = -1; // follows the latest tree
  #slider = byId("pass");
  #width = 0;
  /** @type {DraftNode[] | undefined} */
  #drawn;

  constructor() {
    this.#slider.addEventListener("input", () => {
      this.#chosen = this.#slider.value === this.#slider.max ? -1 : Number(this.#slider.value) - 1;
      this.#drawTree();
    });
    new ResizeObserver(([{ contentRect }]) => {
      if (contentRect.width === this.#width) return;
      [this.#width, this.#drawn] = [contentRect.width, undefined];
      requestAnimationFrame(() => this.#drawTree());
    }).observe(byId("tree"));
  }

  /** @param {Timings} timings of a reply whose trees are yet to come, or are gone */
  reset(timings = {}) {
    [this.#trees, this.#forgotten, this.#chosen] = [[], 0, -1];
    this.draw(timings);
  }

  /** @param {DraftNode[]} tree */
  addTree(tree) {
    if (tree.length > 1) this.#trees.push(tree);
    if (this.#trees.length <= MAX_TREES) return;
    this.#trees.shift();
    this.#forgotten++;
    if (this.#chosen > 0) this.#chosen--;
  }

  /** @param {Timings} timings */
  draw(timings) {
    byId("rate").textContent = figure(timings.predicted_per_second, 1) || "–";
    byId("speedup").textContent = figure(timings.estimated_speedup, 2, "×") || "–";
    byId("per-pass").textContent = figure(timings.tokens_per_pass, 2) || "–";

    const drafters = Object.entries(timings.drafters ?? {}).filter(([, counts]) => counts.draft_n > 0);
    byId("legend").replaceChildren(...drafters.map(([name, counts]) => legendRow(name, counts)));
    byId("no-drafts").hidden = drafters.length > 0;
    const reason = timings.speculation_off;
    byId("no-drafts").textContent = reason ? `Nothing was drafted: ${reason}.` : "No guesses yet.";
    this.#drawTree();
  }

  #drawTree() {
    const index = this.#chosen < 0 ? this.#trees.length - 1 : this.#chosen;
    const tree = this.#trees[index];
    byId("no-tree").hidden = !!tree;
    this.#slider.hidden = !tree;
    if (!tree || !this.#width) byId("tree").replaceChildren();
    else if (tree !== this.#drawn) byId("tree").replaceChildren(drawTree(tree, this.#width));
    this.#drawn = tree;
    byId("tree-caption").textContent = tree ? this.#caption(tree, index) : "";
    this.#slider.max = this.#trees.length;
    this.#slider.value = index + 1;
  }

  /**
   * @param {DraftNode[]} tree
   * @param {number} index
   */
  #caption(tree, index) {
    const accepted = tree.slice(1).filter((node) => node.accepted).length;
    return `No. ${this.#forgotten + index + 1}: ${accepted} of ${tree.length - 1} accepted`;
  }
}
