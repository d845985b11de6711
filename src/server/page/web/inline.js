// Markdown within a line: emphasis, code and links. One pass, with a bound on every look back and ahead.

import { html } from "./dom.js";

/** @typedef {import("./line.js").Line} Line */
/** @typedef {{mark: string, start: number, length: number}} Opener Its text is not yet known to be markup. */

const MAX_OPENERS = 32;
const ESCAPABLE = /[\\`*_~#+\-.!|<>$]/; // not brackets, which models escape to write mathematics
const TARGET = /^\(((?:[^\s()]|\([^\s()]{0,200}\)){1,2000})(?: "[^"]{0,200}")?\)/;
const ADDRESS = /^https?:\/\/(?:[^\s<>()"`*]|\([^\s<>()]{0,200}\)){1,2000}/;
const EMPHASIS = new Set(["*", "**", "***", "_", "~~"]); // models write __init__ far more often than __bold__
const WORD = /[\p{L}\p{N}]/u;

/**
 * An empty link, unless the address is relative or of a kind that could run or read something.
 * @param {string} address
 */
function safeLink(address) {
  if (!/^(https?:\/\/|mailto:)/i.test(address) || !URL.canParse(address)) return null;
  const { href } = new URL(address);
  return html("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" });
}

/**
 * For each run of backticks, where the next run of the same length starts.
 * @param {string} text
 */
function pairBackticks(text) {
  /** @type {Map<number, number>} */
  const closers = new Map();
  const latestByLength = new Map();
  for (const { 0: run, index } of text.matchAll(/`+/g)) {
    if (latestByLength.has(run.length)) closers.set(latestByLength.get(run.length), index);
    latestByLength.set(run.length, index);
  }
  return closers;
}

class InlineParser {
  /** @type {(Node | Opener)[]} */
  #items = [];
  /** @type {number[]} indices into #items */
  #openers = [];
  #done = 0; // the text before this offset is in #items

  /**
   * @param {Line} line
   * @param {number} from
   * @param {number} to
   * @param {boolean} isGrowing
   */
  constructor(line, from, to, isGrowing) {
    this.line = line;
    this.from = from;
    this.text = line.text.slice(from, to);
    this.isGrowing = isGrowing;
    this.backticks = pairBackticks(this.text);
  }

  parse() {
    const marks = /\\.|`+|\*+|_+|~+|!?\[|\]|\bhttps?:\/\//g;
    for (let found; (found = marks.exec(this.text)); ) {
      this.#read(found[0], found.index);
      marks.lastIndex = Math.max(marks.lastIndex, this.#done);
    }
    this.#takeText(this.text.length);
    // Bold that is still being written shows as bold, not as stars that vanish a moment later.
    const bold = this.#findOpener("*");
    if (this.isGrowing && bold >= 0 && this.#opener(bold).length === 2) this.#enclose(bold, html("strong"), 2);
    return this.#gather(0, document.createDocumentFragment());
  }

  /**
   * @param {string} mark
   * @param {number} at
   */
  #read(mark, at) {
    if (mark[0] === "\\") this.#escape(at);
    else if (mark[0] === "`") this.#code(at, mark.length);
    else if (mark[0] === "h") this.#address(at);
    else if (mark.endsWith("[")) this.#open("[", at, mark.length);
    else if (mark === "]") this.#link(at);
    else this.#emphasis(mark[0], at, mark.length);
  }

  /** @param {number} at */
  #escape(at) {
    if (ESCAPABLE.test(this.text[at + 1])) this.#takeText(at, at + 1);
  }

  /**
   * @param {number} at
   * @param {number} length
   */
  #code(at, length) {
    const end = this.backticks.get(at) ?? (this.isGrowing ? this.text.length : -1);
    if (end < 0) return;
    const code = this.text.slice(at + length, end);
    const padding = code.startsWith(" ") && code.endsWith(" ") && code.trim() ? 1 : 0;
    this.#takeText(at, end + length);
    this.#items.push(html("code", {}, this.#paint(at + length + padding, end - padding)));
  }

  /** @param {number} at */
  #address(at) {
    if (this.#findOpener("[") >= 0) return;
    const found = ADDRESS.exec(this.text.slice(at))?.[0] ?? "";
    let end = at + found.length;
    while (end > at && ".,;:!?'_~]".includes(this.text[end - 1])) end--;
    const link = safeLink(this.text.slice(at, end));
    if (!link) return this.#takeText(at + found.length);
    const brackets = this.text[at - 1] === "<" && this.text[end] === ">" ? 1 : 0;
    this.#takeText(at - brackets, end + brackets);
    link.append(this.#paint(at, end));
    this.#items.push(link);
  }

  /**
   * An image becomes a link too: loading one would tell its host what the model chose to put in the address.
   * @param {number} at
   */
  #link(at) {
    const index = this.#findOpener("[");
    if (index < 0) return;
    const target = TARGET.exec(this.text.slice(at + 1));
    const link = target && safeLink(target[1]);
    if (!link) return void this.#openers.splice(index, 1);
    this.#takeText(at, at + 1 + target[0].length);
    this.#enclose(index, link, this.#opener(index).length);
    if (!link.textContent) link.append(target[1]);
    this.#openers = this.#openers.filter((_, i) => this.#opener(i).mark !== "["); // links do not nest
  }

  /**
   * @param {string} mark
   * @param {number} at
   * @param {number} length
   */
  #emphasis(mark, at, length) {
    if (!EMPHASIS.has(this.text.slice(at, at + length))) return;
    const [before, after] = [this.text[at - 1] ?? " ", this.text[at + length] ?? " "];
    const isInWord = WORD.test(before) && WORD.test(after);
    if (isInWord && length === 1) return; // snake_case, 2*3*4
    const canClose = /\S/.test(before) && (length > 1 || !WORD.test(after));
    const canOpen = /\S/.test(after) && (mark !== "_" || !WORD.test(before));

    for (let index; canClose && length > 0 && (index = this.#findOpener(mark)) >= 0; ) {
      const used = Math.min(2, length, this.#opener(index).length);
      this.#takeText(at, at + used);
      this.#enclose(index, html(mark === "~" ? "del" : used === 2 ? "strong" : "em"), used);
      at += used;
      length -= used;
    }
    if (canOpen && length > 0) this.#open(mark, at, length);
  }

  /**
   * @param {string} mark
   * @param {number} start
   * @param {number} length
   */
  #open(mark, start, length) {
    if (this.#openers.length === MAX_OPENERS) return;
    this.#takeText(start, start + length);
    this.#openers.push(this.#items.length);
    this.#items.push({ mark, start, length });
  }

  /**
   * Moves everything after an opener into an element, which uses up some of the opener's marks.
   * @param {number} index
   * @param {HTMLElement} element
   * @param {number} used
   */
  #enclose(index, element, used) {
    const opener = this.#opener(index);
    this.#items.push(this.#gather(this.#openers[index] + 1, element));
    opener.length -= used;
    this.#openers.length = opener.length > 0 ? index + 1 : index;
  }

  /**
   * @param {number} first
   * @param {HTMLElement | DocumentFragment} parent
   */
  #gather(first, parent) {
    for (const item of this.#items.splice(first))
      parent.append(item instanceof Node ? item : this.#paint(item.start, item.start + item.length));
    return parent;
  }

  /**
   * Takes the plain text up to `end`, and skips to `next`.
   * @param {number} end
   * @param {number} next
   */
  #takeText(end, next = end) {
    if (end > this.#done) this.#items.push(this.#paint(this.#done, end));
    this.#done = next;
  }

  /** @param {string} mark */
  #findOpener(mark) {
    return this.#openers.findLastIndex((_, i) => this.#opener(i).mark === mark);
  }

  /** @param {number} index */
  #opener(index) {
    return /** @type {Opener} */ (this.#items[this.#openers[index]]);
  }

  /**
   * @param {number} start
   * @param {number} end
   */
  #paint(start, end) {
    return this.line.paint(this.from + start, this.from + end);
  }
}

/**
 * @param {Line} line
 * @param {number} from
 * @param {number} to
 * @param {boolean} isGrowing whether more of the line may come
 */
export function inline(line, from, to, isGrowing) {
  return new InlineParser(line, from, to, isGrowing).parse();
}
