// The connection to the daemon, and the messages that it has not yet stored.

import { tr } from "./dom.js";
import { keep, kept } from "./storage.js";

const NOT_THE_OWNER = 4001;
const QUICK_TRIES = 12;
const POST_AGAIN_MS = 2000;
const SILENCE_MS = 45_000;

export class Link {
  /** Oldest first. Only the first is on its way, and it is sent again on each new connection. */
  outbox = kept("outbox", []);
  #socket = null;
  #ready = false;
  #failures = 0;
  #posting = false;
  #watchdog;

  constructor({ onEvents, onTrouble, onReceipt }) {
    Object.assign(this, { onEvents, onTrouble, onReceipt });
  }

  connect() {
    const address = new URL(`socket${location.search}`, location.href);
    address.protocol = address.protocol.replace("http", "ws");
    this.#socket = new WebSocket(address);
    this.#socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    this.#socket.onclose = ({ code }) => this.#lost(code);
    this.#expectLife();
  }

  send(fields) {
    const id = [...crypto.getRandomValues(new Uint32Array(4))].map((part) => part.toString(36)).join("-");
    const timezone = Intl.DateTimeFormat().resolvedOptions().timeZone;
    const message = { id, files: [], timezone, ...fields };
    this.outbox.push(message);
    keep("outbox", this.outbox);
    if (this.outbox.length === 1) this.#sendFirst();
    return message;
  }

  #receive(events) {
    this.#expectLife();
    this.onEvents(events);
    for (const event of events) {
      if (event.type === "hello") {
        [this.#ready, this.#failures] = [true, 0];
        this.onTrouble("");
        this.#sendFirst();
      } else if (["stored", "refused", "unconfirmed"].includes(event.type) && event.id === this.outbox[0]?.id) {
        this.#acknowledge(event);
      }
    }
  }

  #acknowledge(receipt) {
    const message = this.outbox.shift();
    keep("outbox", this.outbox);
    this.onReceipt(message, receipt);
    this.#sendFirst();
  }

  #sendFirst() {
    const [message] = this.outbox;
    if (!this.#ready || !message || this.#posting) return;
    if (message.files.length) this.#post(message);
    else this.#socket.send(JSON.stringify(message));
  }

  /** Files go by a request of their own, which the daemon reads only when it has room for them. */
  async #post(message) {
    this.#posting = true;
    const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(message) };
    const response = await fetch(`messages${location.search}`, request).catch(() => null);
    let receipt = await response?.json().catch(() => null);
    if (response?.status === 413) receipt ??= { type: "refused", why: tr("The files are too large for a proxy on the way.") };
    this.#posting = false;
    if (receipt) this.#acknowledge(receipt);
    else setTimeout(() => this.#sendFirst(), POST_AGAIN_MS);
  }

  #expectLife() {
    clearTimeout(this.#watchdog);
    this.#watchdog = setTimeout(() => this.#lost(), SILENCE_MS);
  }

  async #lost(code) {
    clearTimeout(this.#watchdog);
    this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
    this.#ready = false;
    this.#failures += 1;
    let delay = Math.min(3000, 150 * 2 ** this.#failures);
    if (code !== NOT_THE_OWNER) {
      this.onTrouble((await this.#refusal()) ?? tr("Reconnecting… What you send meanwhile is kept."));
    } else if (this.#failures < QUICK_TRIES) {
      delay = 100;
    } else {
      delay = 1000;
      this.onTrouble(tr("Another replica serves this chat. Still trying to reach it…"));
    }
    setTimeout(() => this.connect(), delay);
  }

  /** A socket does not say why it was refused, but the page does. */
  async #refusal() {
    if (!navigator.cookieEnabled) return tr("The chat needs cookies.");
    const response = await fetch(location.href, { signal: AbortSignal.timeout(3000) }).catch(() => null);
    if (response?.status === 401 || response?.redirected) location.reload();
    return [403, 404].includes(response?.status) ? response.text().catch(() => null) : null;
  }
}
