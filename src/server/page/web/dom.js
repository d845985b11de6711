// Builds elements. A string only ever becomes a text node or an attribute's value, never markup.

/** @typedef {Record<string, string | number>} Attributes */

/**
 * @template {Element} T
 * @param {T} element
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} name of a symbol in index.html */
export function icon(name) {
  return svg("svg", { class: "icon", "aria-hidden": "true" }, svg("use", { href: `#icon-${name}` }));
}

/**
 * @param {string} name
 * @param {string} label
 * @param {() => void} onClick
 */
export function iconButton(name, label, onClick) {
  const attributes = { type: "button", class: `quiet ${name}`, "aria-label": label, title: label };
  const button = html("button", attributes, icon(name));
  button.addEventListener("click", onClick);
  return button;
}

/**
 * @param {string} label
 * @param {() => void} onClick
 */
export function textButton(label, onClick) {
  const button = html("button", { type: "button" }, label);
  button.addEventListener("click", onClick);
  return button;
}

/**
 * @param {string} id
 * @returns {any} the element of index.html
 */
export function byId(id) {
  return document.getElementById(id);
}

/** @param {string} text for screen readers */
export function announce(text) {
  byId("announcement").textContent = text;
}
