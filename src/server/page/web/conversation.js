// The conversation as data: what is stored, and what is sent.

import { settings } from "./settings.js";
import { load, store } from "./storage.js";

/** @typedef {[text: string, drafter: string]} Piece */
/**
 * @typedef {object} Turn
 * @property {string} prompt
 * @property {Piece[]} reasoning
 * @property {Piece[]} content
 * @property {import("./api.js").Timings} timings
 * @property {string} finish the server's reason; empty if the reply did not reach its end
 * @property {string} error
 */

/**
 * @param {string} prompt
 * @returns {Turn}
 */
export function newTurn(prompt) {
  return { prompt, reasoning: [], content: [], timings: {}, finish: "", error: "" };
}

/**
 * @param {Piece[]} pieces
 * @param {string} text
 * @param {string} drafter
 */
export function extend(pieces, text, drafter) {
  const last = pieces.at(-1);
  if (last?.[1] === drafter) last[0] += text;
  else pieces.push([text, drafter]);
}

/** @param {Piece[]} pieces */
export function textOf(pieces) {
  return pieces.map(([text]) => text).join("");
}

/** @param {Turn} turn */
function messagesOf({ prompt, reasoning, content, error }) {
  if (error && !content.length) return []; // it may be the very message that the server refused
  const thoughts = reasoning.length ? { reasoning_content: textOf(reasoning) } : {};
  return [
    { role: "user", content: prompt },
    { role: "assistant", content: textOf(content), ...thoughts },
  ];
}

/** @param {Turn[]} turns of which the last awaits its reply */
export function requestFor(turns) {
  const system = settings.system.trim() ? [{ role: "system", content: settings.system }] : [];
  return {
    messages: [...system, ...turns.flatMap(messagesOf).slice(0, -1)],
    ...(settings.model ? { model: settings.model } : {}),
    ...(settings.temperature ? { temperature: Number(settings.temperature) } : {}),
    ...(settings.speculates ? {} : { speculative: false }),
  };
}

/** @param {any} pieces */
function arePieces(pieces) {
  return Array.isArray(pieces) && pieces.every((piece) => [0, 1].every((i) => typeof piece?.[i] === "string"));
}

/** @param {any} turn */
function isTurn(turn) {
  return typeof turn?.prompt === "string" && arePieces(turn.reasoning) && arePieces(turn.content) && !!turn.timings;
}

/** @returns {Turn[]} */
export function loadTurns() {
  const turns = load("chat");
  return Array.isArray(turns) && turns.every(isTurn) ? turns : [];
}

/** @param {Turn[]} turns */
export function storeTurns(turns) {
  return store("chat", turns.length ? turns : null);
}
