// Connects the page's controls to the chat.

import { acceptFiles, Attachments } from "./attachments.js";
import { Chat } from "./chat.js";
import { byId } from "./dom.js";
import { fitHeight, offerFocus, setUpField } from "./editor.js";
import { setUpScrolling } from "./scroll.js";
import { setUpSettings } from "./settings.js";
import { checkServer } from "./status.js";

/** @type {HTMLTextAreaElement} */
const field = byId("message");
const attachments = new Attachments(field);

setUpSettings();
setUpScrolling();
setUpField(field);
acceptFiles(attachments);

const chat = new Chat((isStreaming) => {
  // The button that had the focus is about to be hidden, or has just been removed.
  if ([document.body, byId("send"), byId("stop")].includes(document.activeElement) && !getSelection()?.toString())
    offerFocus(field);
  byId("send").hidden = isStreaming;
  byId("stop").hidden = !isStreaming;
});

byId("composer").addEventListener("submit", async (/** @type {Event} */ event) => {
  event.preventDefault();
  if (!(await attachments.canBeSent()) || chat.isStreaming) return;
  if (!field.value.trim() && !attachments.pictures.length) return;
  chat.send({ prompt: field.value, images: attachments.clear() });
  field.value = "";
  fitHeight(field);
});

for (const button of byId("examples").children) {
  button.addEventListener("click", () => {
    offerFocus(field);
    chat.send({ prompt: button.dataset.prompt, images: [] });
  });
}

byId("new-chat").addEventListener("click", () => {
  const previous = chat.replace([]);
  offerFocus(field);
  if (!previous.length) return;
  byId("restore").hidden = false;
  byId("restore").onclick = () => {
    chat.replace(previous);
    offerFocus(field);
  };
});

byId("stop").addEventListener("click", () => chat.stop());
addEventListener("keydown", ({ key }) => key === "Escape" && !document.querySelector("dialog[open]") && chat.stop());
addEventListener("pagehide", () => chat.stop());

offerFocus(field);
checkServer();
