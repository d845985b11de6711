import { ApiError, streamChat } from "./api.js";
import { extend, loadTurns, newTurn, requestFor, storeTurns, textOf } from "./conversation.js";
import { announce, byId } from "./dom.js";
import { Panel } from "./panel.js";
import { keepEndInView, scrollToEnd } from "./scroll.js";
import { resetSight } from "./sight.js";
import { checkServer, isServerReady } from "./status.js";
import { TurnView } from "./turn.js";

/** @typedef {import("./conversation.js").Turn} Turn */
/** @typedef {{turn: Turn, view: TurnView, abort: AbortController, frame: number}} Stream */

/** The conversation on the screen, and the one reply that may be streaming into it. */
export class Chat {
  /** @type {Turn[]} */
  #turns = [];
  /** @type {Stream | null} */
  #stream = null;
  #panel = new Panel();
  #onChange;

  /** @param {(isStreaming: boolean) => void} onChange called when a reply starts or ends */
  constructor(onChange) {
    this.#onChange = onChange;
    this.#show(loadTurns());
  }

  get isStreaming() {
    return this.#stream !== null;
  }

  /**
   * @param {import("./conversation.js").Message} message
   * @param {number} index of the new turn, which replaces any from there on
   */
  async send(message, index = this.#turns.length) {
    this.stop();
    for (const element of [...byId("turns").children].slice(index)) element.remove();
    this.#turns.length = index;
    const turn = newTurn(message);
    const stream = (this.#stream = { turn, view: this.#add(turn), abort: new AbortController(), frame: 0 });
    this.#panel.reset();
    this.#store();
    this.#onChange(true);
    announce("Replying…");
    scrollToEnd();

    try {
      for await (const chunk of streamChat(await requestFor(this.#turns), stream.abort.signal)) {
        if (this.#stream !== stream) return;
        this.#receive(chunk, stream);
      }
      if (!isServerReady()) checkServer();
    } catch (error) {
      if (this.#stream !== stream) return;
      turn.error = error instanceof ApiError ? error.message : `The server’s answer could not be read: ${error}`;
      if (error instanceof ApiError && [0, 503].includes(error.status)) checkServer();
    }
    if (this.#stream === stream) this.stop();
  }

  /** Ends the reply where it is. Closing the connection is what stops the server. */
  stop() {
    if (!this.#stream) return;
    const { turn, view, abort, frame } = this.#stream;
    this.#stream = null;
    abort.abort();
    cancelAnimationFrame(frame);
    view.finish();
    this.#panel.draw(turn.timings);
    this.#store();
    this.#onChange(false);
    announce(turn.error ? "" : turn.finish ? textOf(turn.content) : "Stopped");
    keepEndInView();
  }

  /**
   * @param {Turn[]} turns
   * @returns {Turn[]} those that were there
   */
  replace(turns) {
    this.stop();
    const previous = this.#turns;
    this.#show(turns);
    this.#store();
    resetSight();
    return previous;
  }

  /** @param {Turn[]} turns */
  #show(turns) {
    this.#turns = [];
    byId("turns").replaceChildren();
    for (const turn of turns) this.#add(turn).finish();
    this.#panel.reset(turns.at(-1)?.timings);
    scrollToEnd();
  }

  /** @param {Turn} turn */
  #add(turn) {
    const index = this.#turns.push(turn) - 1;
    const view = new TurnView(turn, (message) => this.send(message, index));
    byId("turns").append(view.element);
    return view;
  }

  async #store() {
    const warning = await storeTurns(this.#turns);
    byId("unsaved").textContent = warning;
    byId("unsaved").hidden = !warning;
  }

  /**
   * @param {import("./api.js").Chunk} chunk
   * @param {Stream} stream
   */
  #receive({ choices, hunch, timings }, stream) {
    const { turn, view } = stream;
    const { delta, finish_reason: finish } = choices?.[0] ?? {};
    const texts = { reasoning: delta?.reasoning_content ?? "", content: delta?.content ?? "" };
    for (const part of /** @type {const} */ (["reasoning", "content"])) {
      if (!texts[part]) continue;
      extend(turn[part], texts[part], hunch?.drafter ?? "");
      view.append(part, texts[part], hunch?.drafter ?? "");
    }
    if (finish) turn.finish = finish;
    if (timings) turn.timings = timings;
    if (hunch?.tree) this.#panel.addTree(hunch.tree);

    stream.frame ||= requestAnimationFrame(() => {
      stream.frame = 0;
      view.draw();
      this.#panel.draw({ ...turn.timings, speculation_off: "" }); // too early to say
      keepEndInView();
    });
  }
}
