// Each drafter's colour and meaning. The style sheets turn a hue into colours that suit the theme.

const KNOWN = new Map([
  ["suffix", { hue: 150, source: "copies from earlier text" }],
  ["prediction", { hue: 345, source: "copies from the predicted text" }],
  ["ngram", { hue: 85, source: "recalls common sequences" }],
  ["recycle", { hue: 300, source: "reuses the model’s runners-up" }],
  ["model", { hue: 240, source: "a small draft model" }],
  ["block", { hue: 215, source: "a block drafter" }],
  ["eagle3", { hue: 200, source: "an EAGLE-3 drafter" }],
  ["assistant", { hue: 200, source: "the model’s assistant" }],
  ["mtp", { hue: 185, source: "the model’s own prediction head" }],
  ["grammar", { hue: 30, source: "forced by the grammar" }],
]);
const SPARE_HUES = [195, 58, 270, 118, 322, 8];

/** @type {Map<string, number>} */
const newcomers = new Map();

/** @param {string} drafter */
function hueOf(drafter) {
  const known = KNOWN.get(drafter);
  if (known) return known.hue;
  if (!newcomers.has(drafter)) newcomers.set(drafter, SPARE_HUES[newcomers.size % SPARE_HUES.length]);
  return newcomers.get(drafter);
}

/** @param {string} drafter */
export function sourceOf(drafter) {
  return KNOWN.get(drafter)?.source ?? "";
}

/**
 * @template {HTMLElement | SVGElement} T
 * @param {T} element
 * @param {string} drafter
 */
export function tint(element, drafter) {
  element.dataset.drafter = drafter;
  element.style.setProperty("--hue", String(hueOf(drafter)));
  return element;
}
