// Draws a draft tree from left to right, a column for each depth. Like a musical score, one that is too long for the
// width goes on in further bands below.

import { svg } from "./dom.js";
import { tint } from "./drafters.js";

/** @typedef {import("./api.js").DraftNode} DraftNode */
/** @typedef {{node: DraftNode, label: string, width: number, depth: number, children: Box[]}} Box */

const FONT = "12px ui-monospace, Menlo, Consolas, monospace";
const [BOX_HEIGHT, ROW_HEIGHT, PADDING, GAP, STUB, BAND_GAP] = [22, 30, 6, 14, 12, 6];
const MAX_LABEL = 12;
const ruler = /** @type {CanvasRenderingContext2D} */ (document.createElement("canvas").getContext("2d"));
ruler.font = FONT;

/** @param {string} text */
function labelOf(text) {
  const characters = [...(text.trim() ? text.replace(/^ (?! )/, "") : text)];
  const label = characters.length > MAX_LABEL ? [...characters.slice(0, MAX_LABEL - 1), "…"] : characters;
  return label.join("").replaceAll("\n", "↵").replaceAll("\t", "→").replaceAll(" ", "·") || "∅";
}

/**
 * The boxes of each depth. Among siblings the accepted one comes first, so the accepted path is the top row.
 * @param {DraftNode[]} nodes
 */
function columnsOf(nodes) {
  /** @type {Box[]} */
  const boxes = [];
  for (const node of nodes) {
    const [label, parent] = [labelOf(node.text), boxes[node.parent]];
    const width = Math.ceil(ruler.measureText(label).width) + 2 * PADDING;
    const box = { node, label, width, depth: parent ? parent.depth + 1 : 0, children: [] };
    parent?.children[node.accepted ? "unshift" : "push"](box);
    boxes.push(box);
  }
  const columns = [];
  for (let column = [boxes[0]]; column.length; column = column.flatMap((box) => box.children)) columns.push(column);
  return columns;
}

/**
 * The left edges of as many columns as fit, and at least one.
 * @param {Box[][]} columns
 * @param {number} width
 */
function fitColumns(columns, width) {
  const lefts = [];
  let x = columns[0][0].depth > 0 ? STUB : 1;
  for (const column of columns) {
    const right = x + Math.max(...column.map((box) => box.width));
    if (lefts.length && right + STUB > width) break;
    lefts.push(x);
    x = right + GAP;
  }
  return lefts;
}

/**
 * @param {Box} box
 * @param {number} x
 * @param {number} y of its middle
 */
function drawBox({ node, label, width, depth }, x, y) {
  const state = depth === 0 ? "root" : node.accepted ? "accepted" : "rejected";
  const story = depth === 0 ? "the last token" : `${node.drafter}, ${Math.round(100 * node.chance)}% likely, ${state}`;
  const group = svg(
    "g",
    { class: `node ${state}` },
    svg("title", {}, `${JSON.stringify(node.text)}: ${story}`),
    svg("rect", { x, y: y - BOX_HEIGHT / 2, width, height: BOX_HEIGHT, rx: 6 }),
    svg("text", { x: x + width / 2, y }, label),
  );
  return depth === 0 ? group : tint(group, node.drafter);
}

/**
 * @param {DraftNode[]} nodes root first
 * @param {number} width in pixels
 */
export function drawTree(nodes, width) {
  const [edges, boxes] = [svg("g"), svg("g")];
  let y = ROW_HEIGHT / 2;

  /** @type {(to: Box, d: string, kind?: string) => void} */
  const drawEdge = (to, d, kind = "") =>
    edges.prepend(svg("path", { d, class: `edge ${kind} ${to.node.accepted ? "accepted" : ""}` }));

  /** @type {(box: Box, lefts: number[]) => void} */
  const drawBranch = (box, [left, ...lefts]) => {
    const [right, top] = [left + box.width, y];
    boxes.append(drawBox(box, left, top));
    if (box.children.length && !lefts.length) drawEdge(box.children[0], `M${right} ${top}h${STUB}`, "stub");
    if (!box.children.length || !lefts.length) return void (y += ROW_HEIGHT);
    for (const child of box.children) {
      const bend = y === top ? "" : `H${lefts[0] - GAP + 2}q5 0 5 5V${y - 5}q0 5 5 5`;
      drawEdge(child, `M${right} ${top}${bend}H${lefts[0]}`, bend && "branch");
      drawBranch(child, lefts);
    }
  };

  for (const columns = columnsOf(nodes); columns.length; y += BAND_GAP) {
    const lefts = fitColumns(columns, width);
    for (const box of columns.splice(0, lefts.length)[0]) {
      if (box.depth > 0) drawEdge(box, `M0 ${y}h${STUB}`, "stub");
      drawBranch(box, lefts);
    }
  }

  const accepted = nodes.slice(1).filter((node) => node.accepted);
  const label = `Draft tree. Accepted: ${accepted.map((node) => node.text).join("") || "nothing"}`;
  const picture = svg("svg", { width, height: y - ROW_HEIGHT / 2, role: "img", "aria-label": label }, edges, boxes);
  picture.style.font = FONT;
  return picture;
}
