// A user's image: reading it from a file, showing it, and writing it into a request.

import { html } from "./dom.js";
import { keepEndInView } from "./scroll.js";

// How each format's files start. Names and declared types are often wrong, and could pass off an SVG as a PNG.
const SIGNATURES = {
  "image/png": /^\x89PNG\r\n\x1a\n/,
  "image/jpeg": /^\xff\xd8\xff/,
  "image/webp": /^RIFF.{4}WEBP/s,
  "image/gif": /^GIF8[79]a/,
};
export const IMAGE_TYPES = Object.keys(SIGNATURES);

const addresses = new FinalizationRegistry(URL.revokeObjectURL);

/**
 * @param {ArrayBuffer} bytes
 * @returns {string | undefined} one of IMAGE_TYPES
 */
export function imageType(bytes) {
  const start = String.fromCharCode(...new Uint8Array(bytes.slice(0, 12)));
  return Object.entries(SIGNATURES).find(([, signature]) => signature.test(start))?.[0];
}

export class Picture {
  /** @type {string | undefined} */
  #address;

  /**
   * @param {string} name of its file
   * @param {Promise<ArrayBuffer | null>} bytes of its file; null if the browser has lost them
   * @param {string} id under which they are stored
   */
  constructor(name, bytes, id = crypto.getRandomValues(new Uint32Array(4)).join("-")) {
    this.name = name;
    this.bytes = bytes;
    this.id = id;
  }

  /** What the stored chat says of it. */
  toJSON() {
    return { id: this.id, name: this.name };
  }

  /** @returns {Promise<string | null>} null if it is lost */
  async dataUrl() {
    const blob = await this.#blob();
    if (!blob) return null;
    return new Promise((resolve, reject) => {
      const reader = new FileReader();
      reader.onload = () => resolve(String(reader.result));
      reader.onerror = () => reject(reader.error);
      reader.readAsDataURL(blob);
    });
  }

  /** A new element that shows it, or says that it is lost. */
  view() {
    const image = html("img", { class: "picture", alt: this.name, title: this.name, draggable: "false" });
    image.addEventListener("load", keepEndInView);
    this.#blob().then((blob) => {
      if (!blob) {
        const name = html("bdi", {}, this.name);
        return image.replaceWith(html("span", { class: "lost hint" }, name, " is no longer stored, and is not sent."));
      }
      if (!this.#address) addresses.register(this, (this.#address = URL.createObjectURL(blob)));
      image.src = this.#address;
    });
    return image;
  }

  async #blob() {
    const bytes = await this.bytes;
    const type = bytes && imageType(bytes);
    return type ? new Blob([bytes], { type }) : null;
  }
}
