// Whether the chosen model sees images. If not, the root has the class "blind", and images.css shows the notices.

import { seesImages } from "./api.js";
import { settings } from "./settings.js";

export const CANNOT_SEE = "This model cannot see images. Remove them from the message, or choose a model that can.";

const root = document.documentElement;

export function isBlind() {
  return root.classList.contains("blind");
}

/** @returns {Promise<boolean>} true as well if the server does not say, since it then judges the request itself */
export async function checkSight() {
  const { model } = settings;
  const sees = await seesImages(model).catch(() => true);
  if (model === settings.model) root.classList.toggle("blind", !sees);
  return sees;
}

/** For when the model or the chat is another. Asking loads the model, so it waits until the page shows an image. */
export function resetSight() {
  root.classList.remove("blind");
  if (document.querySelector(".picture")) checkSight();
}
