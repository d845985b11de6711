// Fields in which a message is written.

import { Attachments } from "./attachments.js";
import { html, textButton } from "./dom.js";

/** @typedef {import("./conversation.js").Message} Message */

const isTouch = matchMedia("(pointer: coarse)");

/** @param {HTMLTextAreaElement} field */
export function fitHeight(field) {
  field.style.height = "auto";
  field.style.height = `${field.scrollHeight}px`;
}

/**
 * Focuses a field, unless that would raise a keyboard over the reply.
 * @param {HTMLTextAreaElement} field
 */
export function offerFocus(field) {
  if (!isTouch.matches) field.focus();
}

/**
 * Makes a field grow with its text, and Enter submit its form. A touch keyboard has no Shift+Enter, so there Enter
 * stays a line break.
 * @param {HTMLTextAreaElement} field
 */
export function setUpField(field) {
  field.addEventListener("input", () => fitHeight(field));
  field.addEventListener("keydown", (event) => {
    const isComposing = event.isComposing || event.keyCode === 229; // Safari reports only the latter
    if (event.key !== "Enter" || event.shiftKey || isComposing || isTouch.matches) return;
    event.preventDefault();
    field.form?.requestSubmit();
  });
}

/**
 * Puts an editor in an element's place.
 * @param {HTMLElement} element
 * @param {Message} message
 * @returns {Promise<Message | null>} the new message, or null if the user cancelled
 */
export function editInPlace(element, { prompt: text, images }) {
  return new Promise((resolve) => {
    /** @param {Message | null} result */
    const close = (result) => {
      form.replaceWith(element);
      resolve(result);
    };
    const field = html("textarea", { rows: 1, "aria-label": "Edit your message", dir: "auto" }, text);
    const buttons = [textButton("Cancel", () => close(null)), html("button", { class: "primary" }, "Save and send")];
    const form = html("form", { class: "field editor" }, field, html("div", { class: "buttons" }, ...buttons));
    const attachments = new Attachments(field, images);
    setUpField(field);
    form.addEventListener("submit", async (event) => {
      event.preventDefault();
      if (!(await attachments.canBeSent()) || !form.isConnected) return;
      if (field.value.trim() || attachments.pictures.length) close({ prompt: field.value, images: attachments.clear() });
    });
    form.addEventListener("keydown", (event) => {
      if (event.key !== "Escape") return;
      event.stopPropagation();
      close(null);
    });
    element.replaceWith(form);
    fitHeight(field);
    field.focus();
    field.setSelectionRange(text.length, text.length);
  });
}
