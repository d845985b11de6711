// The images of a message that is being written, and the three ways to add one: a button, pasting and dropping.

import { announce, html, iconButton } from "./dom.js";
import { IMAGE_TYPES, imageType, Picture } from "./picture.js";
import { CANNOT_SEE, checkSight, isBlind } from "./sight.js";

const MAX_MIB = 48; // in base64, that fills the largest body that the server takes

/** @type {WeakMap<Element, Attachments>} */
const byForm = new WeakMap();

export class Attachments {
  /** @type {Picture[]} */
  pictures = [];
  #list = html("ul", { "aria-label": "Images to send" });
  #refusals = html("div", { class: "refusals" });
  #reading = Promise.resolve();
  #field;
  #button;

  /**
   * Puts the thumbnails at the top of a form, and the button after its field.
   * @param {HTMLTextAreaElement} field
   * @param {Picture[]} pictures
   */
  constructor(field, pictures = []) {
    const form = /** @type {HTMLFormElement} */ (field.form);
    const chooser = html("input", { type: "file", accept: IMAGE_TYPES.join(), multiple: "", hidden: "" });
    chooser.addEventListener("change", () => {
      this.add([...(chooser.files ?? [])]);
      chooser.value = ""; // or choosing the same file again would be no change
    });
    this.#field = field;
    this.#button = iconButton("image", "Add images", () => chooser.click());
    const notice = html("p", { class: "cannot-see", role: "alert" }, CANNOT_SEE);
    form.prepend(html("div", { class: "attachments" }, this.#list, notice, this.#refusals, chooser));
    field.after(this.#button);
    byForm.set(form, this);
    for (const picture of pictures) this.#show(picture);
  }

  /** @param {File[]} files */
  add(files) {
    this.#field.focus();
    this.#refusals.replaceChildren();
    this.#reading = this.#reading.then(async () => {
      for (const file of files) {
        const refusal = await this.#read(file);
        if (refusal) this.#refusals.append(html("p", { role: "alert" }, html("bdi", {}, file.name), ` ${refusal}`));
      }
      if (this.pictures.length) checkSight();
    });
  }

  /**
   * Waits for the files that are still being read.
   * @returns {Promise<boolean>} false if one of those is refused, or if the model could not see the images
   */
  async canBeSent() {
    const refused = this.#refusals.childElementCount;
    await this.#reading;
    if (this.#refusals.childElementCount > refused) return false;
    if (!this.pictures.length || !isBlind()) return true;
    announce(CANNOT_SEE);
    return checkSight(); // the server may have been restarted with another model
  }

  /** @returns {Picture[]} those that were there */
  clear() {
    this.#list.replaceChildren();
    this.#refusals.replaceChildren();
    return this.pictures.splice(0);
  }

  /**
   * @param {File} file
   * @returns {Promise<string>} why it was not added, if so
   */
  async #read(file) {
    try {
      if (!imageType(await file.slice(0, 12).arrayBuffer())) return "is not a PNG, JPEG, WebP or GIF image.";
      let size = file.size;
      for (const { bytes } of this.pictures) size += (await bytes)?.byteLength ?? 0;
      if (size > MAX_MIB * 2 ** 20) return `does not fit: a message’s images may have ${MAX_MIB} MiB together.`;
      // A copy, since the file may change or go before the chat ends.
      this.#show(new Picture(file.name, Promise.resolve(await file.arrayBuffer())));
      announce(`Added ${file.name}`);
      return "";
    } catch {
      return "could not be read.";
    }
  }

  /** @param {Picture} picture */
  #show(picture) {
    const remove = iconButton("close", `Remove ${picture.name}`, () => {
      this.pictures.splice(this.pictures.indexOf(picture), 1);
      item.remove();
      this.#refusals.replaceChildren();
      this.#button.focus();
    });
    const item = html("li", {}, picture.view(), remove);
    this.pictures.push(picture);
    this.#list.append(item);
  }
}

/** @param {Attachments} usual gets the files that are not pasted or dropped into another message's form */
export function acceptFiles(usual) {
  /**
   * @param {Event} event
   * @param {DataTransfer} data
   */
  const take = (event, data) => {
    event.preventDefault();
    const form = event.target instanceof Element && event.target.closest("form");
    ((form && byForm.get(form)) || usual).add([...data.files]);
  };
  /** @param {boolean} isDragging */
  const highlight = (isDragging) => document.documentElement.classList.toggle("dragging", isDragging);

  document.addEventListener("paste", (event) => {
    const data = event.clipboardData;
    if (!data?.files.length || document.querySelector("dialog[open]")) return;
    // Office programs put a picture of the copied text beside it, and it is the text that is meant.
    if (!data.types.includes("text/html") || !data.getData("text/plain").trim()) take(event, data);
  });
  // Unless both events are cancelled, the browser opens the file in place of the page.
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    highlight(true);
  });
  addEventListener("drop", (event) => {
    highlight(false);
    if (event.dataTransfer?.types.includes("Files")) take(event, event.dataTransfer);
  });
  addEventListener("dragleave", (event) => event.relatedTarget || highlight(false));
}
