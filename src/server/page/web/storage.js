// The browser's storage, which may be forbidden, full, or left in any state by another program at this address.

/** @typedef {"localStorage" | "sessionStorage"} Area */

/**
 * @param {string} name
 * @param {Area} area
 * @returns {any} null if there is nothing readable
 */
export function load(name, area = "localStorage") {
  try {
    return JSON.parse(window[area].getItem(`hunch.${name}`) ?? "null");
  } catch {
    return null;
  }
}

/**
 * @param {string} name
 * @param {unknown} value null removes it
 * @param {Area} area
 * @returns {boolean} whether it was stored
 */
export function store(name, value, area = "localStorage") {
  try {
    if (value === null) window[area].removeItem(`hunch.${name}`);
    else window[area].setItem(`hunch.${name}`, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}
