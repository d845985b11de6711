// Markdown's blocks, built a line at a time. Where models stray from CommonMark, this follows the models: a line break
// stays one, two spaces nest any list, and fenced code need not keep its list item's indentation.

import { copyButton } from "./copy.js";
import { html } from "./dom.js";
import { inline } from "./inline.js";
import { alignments, tableRow } from "./table.js";

/** @typedef {import("./line.js").Line} Line */
/** @typedef {{element: HTMLElement, indent?: {least: number, full: number}}} Container A list item, or a quote. */
/**
 * The block that the next line may continue.
 * @typedef {{kind: "paragraph", element: HTMLElement, line: Line, from: number}
 *   | {kind: "fenced", element: HTMLElement, fence: string, indent: number}
 *   | {kind: "indented", element: HTMLElement, blankLines: number}
 *   | {kind: "table", element: HTMLElement, columns: string[]}} Leaf
 */

const MAX_DEPTH = 16;
const BLANK = /\s*$/y;
const INDENT = /\t| */y;
const CODE_INDENT = /\t| {4}/y;
const QUOTE = / {0,3}> ?/y;
const ITEM = /( *)(?:[-*+•]|(\d{1,9})[.)]) {1,4}/y;
const FENCE = /( *)(`{3,}(?=[^`]*$)|~{3,})([^]*)/y;
const CLOSING_FENCE = /( *)(`{3,}|~{3,})\s*$/y;
const HEADING = / {0,3}(#{1,6}) +/y;
const UNDERLINE = / {0,3}={3,}\s*$/y;
const RULE = / {0,3}([-*_])(?: *\1){2,400} *$/y;

export class Blocks {
  /** @type {Container[]} */
  #containers = [];
  /** @type {Leaf | null} */
  #leaf = null;
  /** @type {Element[] | null} what an unfinished line has added */
  #provisional = null;

  /** @param {HTMLElement} root */
  constructor(root) {
    this.root = root;
  }

  /** @param {Line} line that is finished */
  add(line) {
    const { depth, at } = this.#continueContainers(line);
    if (this.#continueFence(line, at, depth)) return;
    if (depth < this.#containers.length) this.#leaf = null;
    this.#containers = this.#containers.slice(0, depth);
    if (!this.#continueIndented(line, at)) this.#addLeaf(line, this.#openContainers(line, at));
  }

  /**
   * Shows a line that is still being written, and forgets it.
   * @param {Line} line
   * @returns {Element[]} the elements to remove before the next call
   */
  preview(line) {
    const [containers, leaf] = [this.#containers, this.#leaf];
    const added = (this.#provisional = /** @type {Element[]} */ ([]));
    this.add(line);
    [this.#containers, this.#leaf, this.#provisional] = [containers, leaf, null];
    return added;
  }

  get #parent() {
    return this.#containers.at(-1)?.element ?? this.root;
  }

  /**
   * @template {Element} T
   * @param {T} element
   * @param {Element} parent
   */
  #append(element, parent = this.#parent) {
    this.#provisional?.push(element);
    return parent.appendChild(element);
  }

  /** @param {Line} line */
  #continueContainers(line) {
    let [depth, at] = [0, 0];
    for (const { indent } of this.#containers) {
      const prefix = line.match(indent ? INDENT : QUOTE, at)?.[0];
      if (prefix === undefined) break;
      if (indent && prefix !== "\t" && prefix.length < indent.least && !line.match(BLANK, at)) break;
      at += Math.min(prefix.length, indent?.full ?? Infinity);
      depth++;
    }
    return { depth, at };
  }

  /**
   * @param {Line} line
   * @param {number} at
   */
  #openContainers(line, at) {
    while (this.#containers.length < MAX_DEPTH && !line.match(RULE, at)) {
      const quote = line.match(QUOTE, at);
      const marker = quote ?? line.match(ITEM, at);
      if (!marker) break;
      this.#containers.push(quote ? { element: this.#append(html("blockquote")) } : this.#openItem(marker));
      this.#leaf = null;
      at += marker[0].length;
    }
    return at;
  }

  /** @param {string[]} marker a match of ITEM */
  #openItem([whole, spaces, number]) {
    const tag = number ? "ol" : "ul";
    const last = this.#parent.lastElementChild;
    const list = last?.localName === tag ? last : this.#append(html(tag, number ? { start: number } : {}));
    return { element: this.#append(html("li"), list), indent: { least: spaces.length + 2, full: whole.length } };
  }

  /**
   * @param {Line} line
   * @param {number} at
   * @param {number} depth how many containers the line continues
   */
  #continueFence(line, at, depth) {
    const leaf = this.#leaf;
    if (leaf?.kind !== "fenced" || this.#containers.slice(depth).some(({ indent }) => !indent)) return false;
    const closing = line.match(CLOSING_FENCE, at);
    if (closing?.[2].startsWith(leaf.fence) && closing[1].length < leaf.indent + 4) {
      this.#leaf = null;
    } else {
      const indent = Math.min(leaf.indent, line.match(INDENT, at)?.[0].length ?? 0);
      this.#append(html("span", {}, line.paint(at + indent), "\n"), leaf.element);
    }
    return true;
  }

  /**
   * @param {Line} line
   * @param {number} at
   */
  #continueIndented(line, at) {
    const leaf = this.#leaf?.kind === "indented" ? this.#leaf : null;
    if (line.match(BLANK, at)) {
      this.#leaf = leaf && { ...leaf, blankLines: leaf.blankLines + 1 };
      return true;
    }
    const indent = line.match(CODE_INDENT, at);
    if (!indent || this.#containers.length > 0 || this.#leaf !== leaf) return false;
    if (!leaf && line.match(FENCE, at)) return false;
    const element = leaf?.element ?? this.#openCode("");
    const gap = "\n".repeat(leaf?.blankLines ?? 0);
    this.#append(html("span", {}, gap, line.paint(at + indent[0].length), "\n"), element);
    this.#leaf = { kind: "indented", element, blankLines: 0 };
    return true;
  }

  /** @param {string} language */
  #openCode(language) {
    const code = html("code");
    const copy = copyButton("Copy code", () => code.textContent?.slice(0, -1) ?? "");
    const caption = html("figcaption", {}, html("span", {}, language), copy);
    this.#append(html("figure", { class: "code" }, caption, html("pre", { tabindex: 0 }, code)));
    return code;
  }

  /**
   * @param {Line} line
   * @param {number} at
   */
  #addLeaf(line, at) {
    const leaf = this.#leaf;
    this.#leaf = null;
    const fence = line.match(FENCE, at);
    const heading = line.match(HEADING, at);
    if (fence) {
      const [, spaces, marks, language] = fence;
      this.#leaf = { kind: "fenced", element: this.#openCode(language.trim()), fence: marks, indent: spaces.length };
    } else if (heading) {
      this.#addHeading(heading[1].length, line, at + heading[0].length);
    } else if (line.match(RULE, at)) {
      this.#append(html("hr"));
    } else if (leaf?.kind === "table" && line.text.includes("|", at)) {
      this.#append(tableRow("td", line, at, leaf.columns), leaf.element);
      this.#leaf = leaf;
    } else if (leaf?.kind !== "paragraph") {
      this.#addText(line, at, this.#append(html("p")));
    } else if (this.#provisional || !this.#promote(leaf, line, at)) {
      this.#addText(line, at, leaf.element);
    }
  }

  /**
   * @param {number} level
   * @param {Line} line
   * @param {number} at
   */
  #addHeading(level, line, at) {
    const tag = /** @type {"h2"} */ (`h${Math.min(level + 1, 6)}`); // h1 is the page's own
    this.#append(html(tag, {}, inline(line, at, line.text.length, !!this.#provisional)));
  }

  /**
   * @param {Line} line
   * @param {number} from
   * @param {HTMLElement} element a paragraph
   */
  #addText(line, from, element) {
    const lineBreak = element.firstChild ? html("br") : "";
    this.#append(html("span", {}, lineBreak, inline(line, from, line.text.length, !!this.#provisional)), element);
    this.#leaf = { kind: "paragraph", element, line, from };
  }

  /**
   * Makes a paragraph's last line a table's head or a heading, if this line underlines it so.
   * @param {Leaf & {kind: "paragraph"}} above
   * @param {Line} line
   * @param {number} at
   */
  #promote(above, line, at) {
    const columns = alignments(line, at);
    if (!columns && !line.match(UNDERLINE, at)) return false;
    above.element.lastChild?.remove();
    if (!above.element.firstChild) above.element.remove();
    if (!columns) {
      this.#addHeading(1, above.line, above.from);
      return true;
    }
    const head = html("thead", {}, tableRow("th", above.line, above.from, columns));
    const body = html("tbody");
    this.#append(html("div", { class: "table", tabindex: 0 }, html("table", {}, head, body)));
    this.#leaf = { kind: "table", element: body, columns };
    return true;
  }
}
