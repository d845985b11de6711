// Connects the page's controls to the chat.

import { Chat } from "./chat.js";
import { byId } from "./dom.js";
import { fitHeight, offerFocus, setUpField } from "./editor.js";
import { setUpScrolling } from "./scroll.js";
import { setUpSettings } from "./settings.js";
import { checkServer } from "./status.js";

/** @type {HTMLTextAreaElement} */
const field = byId("message");

setUpSettings();
setUpScrolling();
setUpField(field);

const chat = new Chat((isStreaming) => {
  // The button that had the focus is about to be hidden, or has just been removed.
  if ([document.body, byId("send"), byId("stop")].includes(document.activeElement) && !getSelection()?.toString())
    offerFocus(field);
  byId("send").hidden = isStreaming;
  byId("stop").hidden = !isStreaming;
});

byId("composer").addEventListener("submit", (/** @type {Event} */ event) => {
  event.preventDefault();
  if (chat.isStreaming || !field.value.trim()) return;
  chat.send(field.value);
  field.value = "";
  fitHeight(field);
});

for (const button of byId("examples").children) {
  button.addEventListener("click", () => {
    offerFocus(field);
    chat.send(button.dataset.prompt);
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
