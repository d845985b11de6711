// The rows of a Markdown table.

import { html } from "./dom.js";
import { inline } from "./inline.js";

/** @typedef {import("./line.js").Line} Line */

/**
 * Where each cell starts and ends.
 * @param {Line} line
 * @param {number} from
 */
function cells(line, from) {
  const { text } = line;
  const ranges = [];
  for (let start = from, at = from; at <= text.length; at++) {
    if (at < text.length && (text[at] !== "|" || text[at - 1] === "\\")) continue;
    const isOutside = (start === from || at === text.length) && !text.slice(start, at).trim();
    if (!isOutside) ranges.push([start, at]);
    start = at + 1;
  }
  return ranges;
}

/**
 * Each column's alignment, if this line is the rule below a table's head.
 * @param {Line} line
 * @param {number} from
 */
export function alignments(line, from) {
  const rules = cells(line, from).map(([start, end]) => line.text.slice(start, end).trim());
  if (!line.text.includes("|", from) || !rules.length || !rules.every((rule) => /^:?-+:?$/.test(rule))) return null;
  return rules.map((rule) => (!rule.endsWith(":") ? "left" : rule.startsWith(":") ? "center" : "right"));
}

/**
 * @param {"th" | "td"} tag
 * @param {Line} line
 * @param {number} from
 * @param {string[]} columns their alignments
 */
export function tableRow(tag, line, from, columns) {
  const row = html("tr");
  for (const [i, [start, end]] of cells(line, from).entries())
    row.append(html(tag, { class: columns[i] ?? "left" }, inline(line, start, end, false)));
  return row;
}
