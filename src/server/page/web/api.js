// Calls to the server. Addresses are relative, so that the page works behind a proxy's prefix.

import { askForKey, authorization } from "./key.js";

/** @typedef {{text: string, parent: number, drafter: string, accepted: boolean, chance: number}} DraftNode */
/**
 * @typedef {object} Timings
 * @property {number} [predicted_n]
 * @property {number} [predicted_per_second]
 * @property {number} [estimated_speedup]
 * @property {number} [tokens_per_pass]
 * @property {string} [speculation_off]
 * @property {Record<string, {draft_n: number, draft_n_accepted: number}>} [drafters]
 */
/**
 * @typedef {object} Chunk
 * @property {{delta?: {content?: string, reasoning_content?: string}, finish_reason?: string}[]} [choices]
 * @property {{drafter: string, tree?: DraftNode[]}} [hunch]
 * @property {Timings} [timings]
 */

/** Its message is for the user. */
export class ApiError extends Error {
  /**
   * @param {string} message
   * @param {number} status 0 if there was no answer
   */
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

/**
 * @param {any} error the server's error object, if it sent one
 * @param {number} status
 */
function explain(error, status) {
  const reason = error?.message ?? `status ${status}`;
  if (error?.type === "exceed_context_size_error") {
    const sizes = `${error.n_prompt_tokens} tokens, and the model’s context holds ${error.n_ctx}`;
    return new ApiError(`This chat is too long: it has ${sizes}. Shorten a message or start a new chat.`, status);
  }
  if (status === 401) return new ApiError("This server needs an API key.", status);
  if (status === 413) return new ApiError(`This chat is too large (${reason}). Remove an image or start a new chat.`, status);
  if (status === 503) return new ApiError(`The server cannot answer just now (${reason}).`, status);
  return new ApiError(`The server ${status < 500 ? "refused the request" : "failed"}: ${reason}`, status);
}

/**
 * @param {string} path
 * @param {RequestInit} options
 * @returns {Promise<Response>}
 */
async function call(path, options = {}) {
  const headers = new Headers({ "Content-Type": "application/json", ...authorization() });
  const response = await fetch(path, { ...options, headers }).catch(() => {
    throw new ApiError("The server cannot be reached. Is it still running?");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  const hasNewKey = headers.get("Authorization") !== (authorization().Authorization ?? null);
  if (response.status === 401 && (hasNewKey || (await askForKey()))) return call(path, options);
  throw explain(body?.error, response.status);
}

/**
 * The data of each server-sent event, until the connection ends or breaks. Our server puts each on one line.
 * @param {Response} response
 */
async function* events(response) {
  const reader = /** @type {ReadableStream} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value } = await reader.read().catch(() => ({ value: undefined }));
    if (value === undefined) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines) if (line.startsWith("data:")) yield line.slice("data:".length).trim();
  }
}

/** @returns {Promise<{names: string[], hasDefault: boolean}>} the models that can chat, the default one first */
export async function chatModels() {
  /** @type {{id: string, purpose: string}[]} */
  const all = (await (await call("v1/models")).json()).data;
  const names = all.filter((model) => model.purpose === "generation").map((model) => model.id);
  return { names, hasDefault: names[0] === all[0].id };
}

/**
 * @param {string} model empty for the default one; the server loads any other to answer
 * @returns {Promise<boolean>}
 */
export async function seesImages(model) {
  const response = await call(model ? `props?model=${encodeURIComponent(model)}` : "props");
  return (await response.json()).modalities.vision;
}

/**
 * @param {object} request
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<Chunk>}
 */
export async function* streamChat(request, signal) {
  const body = JSON.stringify({ ...request, stream: true, timings_per_token: true, show_drafts: true });
  for await (const data of events(await call("v1/chat/completions", { method: "POST", body, signal }))) {
    if (data === "[DONE]") return;
    const chunk = JSON.parse(data);
    if (chunk.error) throw explain(chunk.error, chunk.error.code);
    yield chunk;
  }
  throw new ApiError("The connection to the server broke before the reply was complete.");
}
