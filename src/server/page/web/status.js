// The header's word on the server: the model's name or a choice of models, or why there is none.

import { ApiError, chatModels } from "./api.js";
import { byId } from "./dom.js";
import { offerModels } from "./settings.js";
import { resetSight } from "./sight.js";

const RETRY_MS = 2000;
let retry = 0;

/**
 * @param {"ready" | "waiting" | "down"} state
 * @param {string} text
 */
function show(state, text) {
  const status = byId("status");
  status.dataset.state = state;
  if (status.textContent !== text) status.textContent = status.title = text;
}

/** Asks the server, and keeps asking while it loads or is away. */
export async function checkServer() {
  try {
    const { names, hasDefault } = await chatModels();
    if (names.length === 0) return show("down", "This server has no chat model");
    show("ready", names.length > 1 ? "" : names[0]);
    offerModels(names, hasDefault, resetSight);
    resetSight();
  } catch (error) {
    const { status, message } = error instanceof ApiError ? error : { status: 0, message: "" };
    if (status === 401) return show("down", "Needs an API key");
    if (status === 503) show("waiting", /loading/i.test(message) ? "Loading the model…" : "Server unavailable");
    else show("down", "Server unreachable");
    clearTimeout(retry);
    retry = setTimeout(checkServer, RETRY_MS);
  }
}

export function isServerReady() {
  return byId("status").dataset.state === "ready";
}
