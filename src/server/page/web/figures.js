/**
 * @param {number | undefined} value
 * @param {number} digits
 * @param {string} unit
 * @returns {string} empty if the value is unknown
 */
export function figure(value, digits, unit = "") {
  return typeof value === "number" && value > 0 ? value.toFixed(digits) + unit : "";
}

/** @param {import("./api.js").Timings} timings */
export function summary({ predicted_n: tokens, predicted_per_second: rate, estimated_speedup: speedup }) {
  const parts = [figure(tokens, 0, tokens === 1 ? " token" : " tokens"), figure(rate, 1, " tok/s")];
  return [...parts, figure(speedup, 2, "× speed-up")].filter(Boolean).join(" · ");
}
