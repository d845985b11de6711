import { Blocks } from "./blocks.js";
import { html } from "./dom.js";
import { Line } from "./line.js";

// A longer line is parsed again only when it has grown by a quarter, which keeps the total work linear.
const LONG_LINE = 2000;

/** Markdown that arrives in pieces. A finished line is never touched again, so a selection in it survives. */
export class Markdown {
  element = html("div", { class: "markdown" });
  #blocks = new Blocks(this.element);
  #line = new Line();
  /** @type {Element[]} what shows the unfinished line */
  #preview = [];
  #parsed = 0; // characters of that line
  #shown = 0;

  /**
   * @param {string} text
   * @param {string} drafter that guessed it, or empty
   */
  append(text, drafter) {
    for (const [i, part] of text.replaceAll("\r", "").split("\n").entries()) {
      if (i > 0) this.#endLine();
      if (part) this.#line.append(part, drafter);
    }
  }

  /** Shows the unfinished line too. */
  draw() {
    const { length } = this.#line.text;
    if (length === this.#shown) return;
    if (length > LONG_LINE && length < 1.25 * this.#parsed) {
      const last = this.#preview.at(-1);
      const lineEnd = last?.matches("code > *") ? last.lastChild : null;
      last?.insertBefore(this.#line.paint(this.#shown), lineEnd);
    } else {
      this.#removePreview();
      this.#preview = this.#blocks.preview(this.#line);
      this.#parsed = length;
    }
    this.#shown = length;
  }

  finish() {
    if (this.#line.text) this.#endLine();
  }

  #endLine() {
    this.#removePreview();
    this.#blocks.add(this.#line);
    this.#line = new Line();
    this.#parsed = this.#shown = 0;
  }

  #removePreview() {
    for (const element of this.#preview.splice(0)) element.remove();
  }
}
