import { textOf } from "./conversation.js";
import { copyButton } from "./copy.js";
import { html, iconButton, textButton } from "./dom.js";
import { editInPlace } from "./editor.js";
import { summary } from "./figures.js";
import { Markdown } from "./markdown.js";

/** @typedef {import("./conversation.js").Turn} Turn */

const ENDINGS = new Map([
  ["", "Stopped."],
  ["length", "The reply reached the limit of its length or of the model’s context."],
  ["loop", "The reply was ended because it had begun to repeat itself."],
]);

/** Shows a user's message and the reply to it. */
export class TurnView {
  #markdown = { reasoning: new Markdown(), content: new Markdown() };
  #label = html("summary", {}, "Thinking…");
  #thoughts = html("details", { class: "reasoning", hidden: "" }, this.#label, this.#markdown.reasoning.element);
  #figures = html("span", { class: "figures" });
  #turn;
  #resend;
  #reply;

  /**
   * @param {Turn} turn
   * @param {(message: import("./conversation.js").Message) => void} resend replaces this turn and all that follow it
   */
  constructor(turn, resend) {
    this.#turn = turn;
    this.#resend = resend;
    const footer = html(
      "footer",
      {},
      copyButton("Copy reply", () => textOf(turn.content)),
      iconButton("regenerate", "Regenerate", () => resend(turn)),
      this.#figures,
    );
    const attributes = { class: "reply", "aria-label": "Reply", "aria-busy": "true" };
    this.#reply = html("article", attributes, this.#thoughts, this.#markdown.content.element, footer);
    this.element = html("div", { class: "turn" }, this.#prompt(), this.#reply);
    for (const part of /** @type {const} */ (["reasoning", "content"]))
      for (const [text, drafter] of turn[part]) this.append(part, text, drafter);
  }

  /**
   * @param {"reasoning" | "content"} part
   * @param {string} text
   * @param {string} drafter
   */
  append(part, text, drafter) {
    this.#markdown[part].append(text, drafter);
    if (part === "reasoning" && this.#thoughts.hidden) {
      this.#thoughts.hidden = false;
      this.#thoughts.open = true;
    } else if (part === "content" && this.#label.textContent !== "Reasoning") {
      this.#label.textContent = "Reasoning";
      this.#thoughts.open = false;
    }
  }

  draw() {
    for (const markdown of Object.values(this.#markdown)) markdown.draw();
    this.#figures.textContent = summary(this.#turn.timings);
  }

  finish() {
    const { finish, error } = this.#turn;
    for (const markdown of Object.values(this.#markdown)) markdown.finish();
    this.draw();
    this.#label.textContent = "Reasoning";
    this.#reply.setAttribute("aria-busy", "false");
    const { element } = this.#markdown.content;
    if (error) {
      const retry = textButton("Try again", () => this.#resend(this.#turn));
      element.after(html("div", { class: "error" }, html("p", { role: "alert" }, error), retry));
    } else if (ENDINGS.has(finish)) {
      element.after(html("p", { class: "ending" }, ENDINGS.get(finish) ?? ""));
    }
  }

  #prompt() {
    const { prompt, images } = this.#turn;
    const edit = iconButton("edit", "Edit message", async () => {
      const edited = await editInPlace(element, this.#turn);
      if (edited === null) edit.focus();
      else this.#resend(edited);
    });
    const parts = html("div");
    if (images.length) parts.append(html("div", { class: "pictures" }, ...images.map((picture) => picture.view())));
    if (prompt.trim()) parts.append(html("p", { dir: "auto" }, prompt));
    const element = html("article", { class: "prompt", "aria-label": "Your message" }, edit, parts);
    return element;
  }
}
