// The API key, and the dialog that asks for it.

import { byId } from "./dom.js";
import { load, store } from "./storage.js";

let key = load("key", "sessionStorage") ?? load("key");
/** @type {Promise<boolean> | null} */
let question = null;

/** @returns {Record<string, string>} */
export function authorization() {
  return key ? { Authorization: `Bearer ${key}` } : {};
}

/** @param {string | null} value */
function setKey(value) {
  key = value;
  store("key", key, "sessionStorage");
  store("key", byId("remember-key").checked ? key : null);
}

/**
 * For when the server has answered 401. Callers at the same time share one question.
 * @returns {Promise<boolean>} whether the user gave a key
 */
export function askForKey() {
  return (question ??= new Promise((resolve) => {
    const [dialog, field] = [byId("key-dialog"), byId("key")];
    const onClose = () => {
      if (dialog.returnValue === "connect") setKey(field.value.trim());
      field.value = "";
      question = null;
      resolve(dialog.returnValue === "connect");
    };
    byId("key-refused").hidden = !key;
    setKey(null);
    dialog.returnValue = "";
    dialog.addEventListener("close", onClose, { once: true });
    byId("cancel-key").onclick = () => dialog.close();
    dialog.showModal();
  }));
}
