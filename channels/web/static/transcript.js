// Draws the conversation. Only a message's `html`, which the daemon has escaped, is ever parsed as markup.

const STARTS_AFRESH = /^\s*[/!]new\s*$/i;

export function element(tag, className = "", text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

const isStop = ([, command]) => command.startsWith("/stop");

export class Transcript {
  #exchanges = new Map();

  constructor(log, { onCommand, announce }) {
    Object.assign(this, { log, onCommand, announce });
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
    if (event.type === "message") this.#show(event, announce);
    if (event.type === "deleted") this.#exchanges.get(event.exchange)?.messages.get(event.id)?.remove();
    if (event.type === "status") this.#exchange(event.exchange).working.textContent = event.status;
  }

  ask(id, text, files, { stored }) {
    const { root, question } = this.#exchange(id);
    question.className = stored ? "question" : "question unsent";
    question.replaceChildren(element("span", "unseen", "You: "), element("p", "", text), element("div", "files"));
    question.querySelector("p").dir = "auto";
    question.lastChild.append(...files.map((name) => element("span", "chip", name)));
    if (!stored) question.append(element("small", "", "Sending…"));
    if (stored && STARTS_AFRESH.test(text)) {
      // Hidden rather than removed, so that the last words of a stopped reply do not bring it back.
      for (let old = root.previousSibling; old; old = old.previousSibling) old.hidden = true;
      question.replaceChildren();
    }
  }

  has(id) {
    return this.#exchanges.has(id);
  }

  remove(id) {
    this.#exchanges.get(id)?.root.remove();
    this.#exchanges.delete(id);
  }

  #exchange(id) {
    if (!this.#exchanges.has(id)) {
      const [root, question, working] = [element("section"), element("div", "question"), element("p", "working")];
      root.append(question, working);
      this.log.append(root);
      this.#exchanges.set(id, { root, question, working, messages: new Map() });
    }
    return this.#exchanges.get(id);
  }

  #show({ exchange, id, html, text, buttons, recalled }, announce) {
    const { root, working, messages } = this.#exchange(exchange);
    if (!recalled) root.querySelectorAll(".recalled").forEach((old) => old.remove());
    if (!messages.get(id)?.isConnected) {
      const article = element("article", recalled ? "message recalled" : "message");
      article.ariaLabel = "Assistant";
      article.append(element("div", "body"), element("div", "actions"));
      messages.set(id, root.insertBefore(article, working));
    }
    const message = messages.get(id);
    const [body, actions] = message.children;
    const fresh = element("div");
    if (html === undefined) fresh.append(element("p", "plain", text));
    else fresh.innerHTML = html;
    update(body, fresh);
    const draft = buttons.some(isStop);
    message.classList.toggle("draft", draft);
    update(actions, this.#buttons(buttons.filter((button) => !isStop(button))));
    if (!draft) announce(body.innerText);
  }

  #buttons(buttons) {
    const row = element("div");
    for (const [label, command] of buttons) {
      const button = element("button", row.firstChild ? "" : "primary", label);
      button.value = command;
      button.onclick = () => this.onCommand(command);
      row.append(button);
    }
    return row;
  }
}

/** Replaces only the blocks that differ, so that a selection or an opened block outlives the next draft. */
function update(shown, fresh) {
  for (const link of fresh.querySelectorAll("a")) Object.assign(link, { target: "_blank", rel: "noopener noreferrer" });
  for (const block of fresh.querySelectorAll("p, ul, ol, h1, h2, h3")) block.dir = "auto";
  const blocks = [...fresh.childNodes];
  blocks.forEach((block, index) => {
    const old = shown.childNodes[index];
    if (old?.open && block.nodeName === "DETAILS") block.open = true;
    if (!old) shown.append(block);
    else if (!old.isEqualNode(block)) old.replaceWith(block);
  });
  while (shown.childNodes.length > blocks.length) shown.lastChild.remove();
}
