// The conversation as data: what is stored, and what is sent.

import { ApiError } from "./api.js";
import { Picture } from "./picture.js";
import { loadBytes, storePictures } from "./picture_storage.js";
import { settings } from "./settings.js";
import { CANNOT_SEE, checkSight } from "./sight.js";
import { load, store } from "./storage.js";

/** @typedef {[text: string, drafter: string]} Piece */
/** @typedef {{prompt: string, images: Picture[]}} Message what the user wrote */
/**
 * @typedef {object} Turn
 * @property {string} prompt
 * @property {Picture[]} images
 * @property {Piece[]} reasoning
 * @property {Piece[]} content
 * @property {import("./api.js").Timings} timings
 * @property {string} finish the server's reason; empty if the reply did not reach its end
 * @property {string} error
 */

/**
 * @param {Message} message
 * @returns {Turn}
 */
export function newTurn({ prompt, images }) {
  return { prompt, images, reasoning: [], content: [], timings: {}, finish: "", error: "" };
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

/**
 * @param {string} text
 * @param {Picture[]} images
 */
async function contentOf(text, images) {
  const urls = (await Promise.all(images.map((picture) => picture.dataUrl()))).filter(Boolean);
  if (!urls.length) return text;
  const parts = urls.map((url) => ({ type: "image_url", image_url: { url } }));
  return text.trim() ? [...parts, { type: "text", text }] : parts;
}

/**
 * @param {Turn} turn
 * @param {boolean} withImages
 */
async function messagesOf({ prompt, images, reasoning, content }, withImages) {
  const thoughts = reasoning.length ? { reasoning_content: textOf(reasoning) } : {};
  return [
    { role: "user", content: await contentOf(prompt, withImages ? images : []) },
    { role: "assistant", content: textOf(content), ...thoughts },
  ];
}

/**
 * A model that cannot see gets earlier messages without their images, but is not asked about a new one.
 * @param {Turn[]} turns of which the last awaits its reply
 */
export async function requestFor(turns) {
  const system = settings.system.trim() ? [{ role: "system", content: settings.system }] : [];
  const options = {
    ...(settings.model ? { model: settings.model } : {}),
    ...(settings.temperature ? { temperature: Number(settings.temperature) } : {}),
    ...(settings.speculates ? {} : { speculative: false }),
  };
  // A turn that failed before any reply may have the very message that the server refused.
  const kept = turns.filter(({ error, content }) => !error || content.length);
  const withImages = kept.some(({ images }) => images.length) && (await checkSight());
  if (!withImages && kept.at(-1)?.images.length) throw new ApiError(CANNOT_SEE, 400);
  const messages = await Promise.all(kept.map((turn) => messagesOf(turn, withImages)));
  return { messages: [...system, ...messages.flat().slice(0, -1)], ...options };
}

/** @param {any} pieces */
function arePieces(pieces) {
  return Array.isArray(pieces) && pieces.every((piece) => [0, 1].every((i) => typeof piece?.[i] === "string"));
}

/** @param {any} turn */
function isTurn(turn) {
  return typeof turn?.prompt === "string" && arePieces(turn.reasoning) && arePieces(turn.content) && !!turn.timings;
}

/** @param {any} images as stored; a chat from an earlier version has none */
function loadPictures(images) {
  return (Array.isArray(images) ? images : [])
    .filter((image) => typeof image?.id === "string" && typeof image.name === "string")
    .map(({ id, name }) => new Picture(name, loadBytes(id), id));
}

/** @returns {Turn[]} */
export function loadTurns() {
  const turns = load("chat");
  if (!Array.isArray(turns) || !turns.every(isTurn)) return [];
  return turns.map((turn) => ({ ...turn, images: loadPictures(turn.images) }));
}

/**
 * Stores the text at once, since the page may be closing, and then the images.
 * @param {Turn[]} turns
 * @returns {Promise<string>} a warning for the user, or nothing
 */
export async function storeTurns(turns) {
  // If this fails, the chat that was stored before stays, and so must its images.
  if (!store("chat", turns.length ? turns : null)) return "The browser would not store this chat, so a reload will lose it.";
  if (await storePictures(turns.flatMap(({ images }) => images))) return "";
  return "The browser would not store all of this chat’s images, so a reload will keep its text but lose those.";
}
