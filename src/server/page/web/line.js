import { html } from "./dom.js";
import { tint } from "./drafters.js";

/** A line of a reply, which remembers the drafter of each character through Markdown's rearranging. */
export class Line {
  text = "";
  /** @type {{end: number, drafter: string}[]} */
  #runs = [];

  /**
   * @param {string} text
   * @param {string} drafter
   */
  append(text, drafter) {
    this.text += text;
    if (this.#runs.at(-1)?.drafter === drafter) this.#runs.pop();
    this.#runs.push({ end: this.text.length, drafter });
  }

  /**
   * The text between two offsets, with what was guessed in tinted spans.
   * @param {number} from
   * @param {number} to
   */
  paint(from, to = this.text.length) {
    const nodes = document.createDocumentFragment();
    for (let i = this.#runAt(from); from < to; i++) {
      const { end, drafter } = this.#runs[i];
      const text = this.text.slice(from, Math.min(end, to));
      nodes.append(drafter ? tint(html("span", { class: "guess", title: drafter }, text), drafter) : text);
      from = end;
    }
    return nodes;
  }

  /**
   * Matches a sticky pattern at an offset.
   * @param {RegExp} pattern
   * @param {number} at
   */
  match(pattern, at) {
    pattern.lastIndex = at;
    return pattern.exec(this.text);
  }

  /** @param {number} offset */
  #runAt(offset) {
    let [low, high] = [0, this.#runs.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.#runs[middle].end <= offset) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
