// Draws the conversation: a section for each exchange, with the person's message and then the bot's.

import { button, element, tr } from "./dom.js";
import { drawFile, drawText } from "./messages.js";

const STARTS_AFRESH = /^\s*[/!]new\s*$/i;

export class Transcript {
  #exchanges = new Map();

  constructor(log, { onCommand, onEdit, isCommand, announce }) {
    Object.assign(this, { log, onCommand, onEdit, isCommand, announce });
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
    if (event.type === "asked") this.ask(event.exchange, event.text, event.files, { stored: true });
    if (event.type === "edited") this.reword(event.exchange, event.text, { stored: true });
    if (event.type === "deleted") this.#exchanges.get(event.exchange)?.messages.get(event.id)?.remove();
    if (event.type === "status") this.#exchange(event.exchange).working.textContent = event.status;
    if (event.type === "message") {
      const article = this.#article(event);
      drawText(article, event, this.onCommand);
      const asks = article.lastChild.hasChildNodes();
      if (!quietly && (asks || !article.classList.contains("draft"))) announce(article.firstChild.innerText);
    }
    if (event.type === "file") {
      drawFile(this.#article(event), event);
      announce(tr("File: {name}", event));
    }
  }

  ask(id, text, files, { stored }) {
    const exchange = Object.assign(this.#exchange(id), { text, files });
    const { root, question } = exchange;
    question.className = stored ? "question" : "question unsent";
    question.replaceChildren(element("span", "unseen", `${tr("You:")} `), element("p", "", text), element("div", "files"));
    question.querySelector("p").dir = "auto";
    for (const name of files) question.lastChild.appendChild(element("span", "chip")).append(element("span", "name", name));
    if (!stored) question.append(element("small", "", tr("Sending…")));
    if (stored && STARTS_AFRESH.test(text)) {
      // Hidden rather than removed, so that the last words of a stopped reply do not bring it back.
      for (let old = root.previousSibling; old; old = old.previousSibling) old.hidden = true;
      question.replaceChildren();
    }
    this.#offerEdit();
  }

  reword(id, text, { stored }) {
    if (this.has(id)) this.ask(id, text, this.#exchanges.get(id).files, { stored });
  }

  has(id) {
    return this.#exchanges.has(id);
  }

  remove(id) {
    this.#exchanges.get(id)?.root.remove();
    this.#exchanges.delete(id);
    this.#offerEdit();
  }

  /** Only the latest question can be answered again in its place. */
  #offerEdit() {
    this.log.querySelector(".edit")?.remove();
    const [id, latest] = [...this.#exchanges].findLast(([, exchange]) => exchange.text !== undefined) ?? [];
    if (!latest || this.isCommand(latest.text) || latest.question.classList.contains("unsent")) return;
    latest.question.after(Object.assign(button("edit", "", () => this.onEdit(id, latest.text)), { ariaLabel: tr("Edit") }));
  }

  #exchange(id) {
    if (!this.#exchanges.has(id)) {
      const [root, question, working] = [element("section"), element("div", "question"), element("p", "working")];
      root.append(question, working);
      this.log.append(root);
      this.#exchanges.set(id, { root, question, working, files: [], messages: new Map() });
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
