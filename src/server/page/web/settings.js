// What the user has chosen, and the controls for it.

import { byId } from "./dom.js";
import { load, store } from "./storage.js";

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const hasRoomForPanel = matchMedia("(min-width: 60rem)");

export const settings = {
  model: "", // empty for the server's default
  system: "",
  temperature: "", // as typed; empty leaves it to the server
  speculates: true,
  colours: false,
  panel: true,
  theme: "", // "light" or "dark"; empty follows the system
};

function isDark() {
  return settings.theme ? settings.theme === "dark" : prefersDark.matches;
}

function apply() {
  document.documentElement.dataset.theme = isDark() ? "dark" : "light";
  document.documentElement.classList.toggle("coloured", settings.colours);
  byId("theme").setAttribute("aria-pressed", isDark());
  byId("toggle-panel").setAttribute("aria-expanded", settings.panel);
  byId("panel").hidden = !settings.panel;
}

/** @param {Partial<typeof settings>} changes */
function change(changes) {
  store("settings", Object.assign(settings, changes));
  apply();
}

/** @param {keyof typeof settings} name which is also the control's id */
function bind(name) {
  const control = byId(name);
  const property = control.type === "checkbox" ? "checked" : "value";
  control[property] = settings[name];
  control.addEventListener("input", () => control.validity.valid && change({ [name]: control[property] }));
  byId("settings").addEventListener("close", () => (control[property] = settings[name]));
}

export function setUpSettings() {
  const stored = load("settings");
  for (const [name, value] of Object.entries(settings))
    if (typeof stored?.[name] === typeof value) Object.assign(settings, { [name]: stored[name] });
  settings.panel &&= hasRoomForPanel.matches;
  apply();

  for (const name of /** @type {const} */ (["system", "temperature", "speculates", "colours"])) bind(name);
  prefersDark.addEventListener("change", apply);
  byId("open-settings").addEventListener("click", () => byId("settings").showModal());
  byId("toggle-panel").addEventListener("click", () => change({ panel: !settings.panel }));
  byId("theme").addEventListener("click", () => {
    const wantsDark = !isDark();
    change({ theme: wantsDark === prefersDark.matches ? "" : wantsDark ? "dark" : "light" });
  });
}

/**
 * @param {string[]} names
 * @param {boolean} hasDefault whether the first answers a request that names no model
 * @param {() => void} onPick called once the user has chosen another
 */
export function offerModels(names, hasDefault, onPick) {
  const picker = byId("model");
  const values = names.map((name, index) => (hasDefault && index === 0 ? "" : name));
  picker.replaceChildren(...names.map((name, index) => new Option(name, values[index])));
  if (!values.includes(settings.model)) settings.model = values[0];
  picker.value = settings.model;
  picker.hidden = names.length < 2;
  picker.onchange = () => {
    change({ model: picker.value });
    onPick();
  };
}
