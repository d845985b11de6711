import { announce, html, icon, iconButton } from "./dom.js";

/** @param {string} text */
async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // Browsers withhold that API from plain HTTP off loopback, which is how a phone usually gets here.
  const field = html("textarea", { class: "unseen", readonly: "" }, text);
  document.body.append(field);
  field.select();
  const isCopied = document.execCommand("copy");
  field.remove();
  if (!isCopied) throw new Error("the browser refused to copy");
}

/**
 * @param {string} label
 * @param {() => string} text
 */
export function copyButton(label, text) {
  const button = iconButton("copy", label, async () => {
    const isCopied = await copy(text()).then(
      () => true,
      () => false,
    );
    announce(isCopied ? "Copied" : "The browser refused to copy");
    button.replaceChildren(icon(isCopied ? "check" : "close"));
    button.focus();
    setTimeout(() => button.replaceChildren(icon("copy")), 1500);
  });
  return button;
}
