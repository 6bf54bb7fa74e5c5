// Draws the conversation: a section for each exchange, with the person's message and then the bot's.

import { button, element, tr } from "./dom.js";
import { drawFile, drawText, drawThumbs } from "./messages.js";

export class Transcript {
  #exchanges = new Map();

  constructor(log, { onCommand, onEdit, onRate, announce }) {
    Object.assign(this, { log, onCommand, onEdit, onRate, announce });
  }

  get busy() {
    return Boolean(this.log.querySelector(".draft, .working:not(:empty)"));
  }

  clear() {
    this.#exchanges.clear();
    this.log.replaceChildren();
  }

  apply(event, { quietly }) {
    const announce = quietly ? () => {} : this.announce;
    if (event.type === "asked") this.ask(event.exchange, event);
    if (event.type === "edited") this.#reword(event.exchange, event.text);
    if (event.type === "rated") this.rate(event.exchange, event.message, event.thumb);
    if (event.type === "deleted") this.#exchanges.get(event.exchange)?.messages.get(event.id)?.remove();
    if (event.type === "status") this.#exchange(event.exchange).working.textContent = event.status;
    if (event.type === "message") {
      const article = this.#article(event);
      drawText(article, event, this.onCommand);
      if (!event.buttons.length) this.rate(event.exchange, event.id, this.#exchange(event.exchange).thumb);
      const asks = article.lastChild.hasChildNodes();
      if (!quietly && (asks || !article.classList.contains("draft"))) announce(article.firstChild.innerText);
    }
    if (event.type === "file") {
      drawFile(this.#article(event), event);
      announce(tr("File: {name}", event));
    }
  }

  /** Only the daemon says whether the text is a command, so one that is `unsent` counts as a question. */
  ask(id, { text, files, command = "", is_aside: isAside = false, unsent = false }) {
    const exchange = Object.assign(this.#exchange(id), { text, files, command, isAside, unsent });
    const { root, question } = exchange;
    root.className = command && command !== "retry" ? "command" : "asked";
    question.className = unsent ? "question unsent" : "question";
    question.replaceChildren(element("span", "unseen", `${tr("You:")} `), element("p", "", text), element("div", "files"));
    question.querySelector("p").dir = "auto";
    for (const name of files) question.lastChild.appendChild(element("span", "chip")).append(element("span", "name", name));
    if (unsent) question.append(element("small", "", tr("Sending…")));
    if (command === "new") {
      // Hidden rather than removed, so that the last words of a stopped reply do not bring it back.
      for (let old = root.previousSibling; old; old = old.previousSibling) old.hidden = true;
      question.replaceChildren();
    }
    this.#offerEdit();
  }

  /** The daemon has stored what was sent under this id. Unless it has also said how it shows, that stays as it is. */
  settle(id, { shows }) {
    const exchange = this.#exchanges.get(id);
    if (exchange?.unsent) shows ? this.ask(id, { ...exchange, unsent: false }) : this.remove(id);
  }

  /** `message` is the one that stands for the exchange's answer. */
  rate(id, message, thumb) {
    const exchange = Object.assign(this.#exchange(id), { thumb });
    drawThumbs(exchange.thumbs, thumb, (chosen) => this.onRate({ rates: id, message, thumb: chosen }));
  }

  has(id) {
    return this.#exchanges.has(id);
  }

  remove(id) {
    this.#exchanges.get(id)?.root.remove();
    this.#exchanges.delete(id);
    this.#offerEdit();
  }

  /** The thumb was for the answer to the old wording. */
  #reword(id, text) {
    if (this.has(id)) this.ask(id, Object.assign(this.#exchanges.get(id), { text, thumb: null }));
  }

  /** Only the latest question can be answered again in its place. */
  #offerEdit() {
    this.log.querySelector(".edit")?.remove();
    const [id, latest] = [...this.#exchanges].findLast(([, exchange]) => exchange.text !== undefined && !exchange.isAside) ?? [];
    if (!latest || latest.command || latest.unsent) return;
    latest.question.after(Object.assign(button("edit", "", () => this.onEdit(id, latest.text)), { ariaLabel: tr("Edit") }));
  }

  #exchange(id) {
    if (!this.#exchanges.has(id)) {
      const [root, question, working] = [element("section", "unasked"), element("div", "question"), element("p", "working")];
      const thumbs = element("div", "thumbs");
      root.append(question, working, thumbs);
      this.log.append(root);
      this.#exchanges.set(id, { root, question, working, thumbs, files: [], messages: new Map() });
    }
    return this.#exchanges.get(id);
  }

  #article({ exchange, id }) {
    const { root, working, messages } = this.#exchange(exchange);
    if (!messages.get(id)?.isConnected) {
      const article = Object.assign(element("article", "message"), { ariaLabel: tr("Assistant") });
      messages.set(id, root.insertBefore(article, working));
    }
    return messages.get(id);
  }
}
