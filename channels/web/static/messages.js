// Draws one message of the bot's. Only its `html`, which the daemon has escaped, is ever parsed as markup.

import { $, button, element, tr, update } from "./dom.js";

const COPIED_MS = 1500;
const isStop = ([, command]) => command.startsWith("/stop");

export function drawText(article, { html, text, buttons }, onCommand) {
  if (!article.hasChildNodes()) article.append(element("div", "body"), element("div", "actions"));
  const [body, actions] = article.children;
  update(body, formatted(html, text));
  article.classList.toggle("draft", buttons.some(isStop));
  const row = element("div");
  for (const [label, command] of buttons.filter((each) => !isStop(each))) {
    // The second half of a double click is no decision, whichever button it lands on.
    const choice = button(row.firstChild ? "" : "primary", label, ({ detail }) => detail < 2 && onCommand(command));
    choice.value = command;
    row.append(choice);
  }
  update(actions, row);
}

export function drawThumbs(row, given, onRate) {
  const labels = { up: tr("Good answer"), down: tr("Bad answer") };
  for (const [index, [thumb, label]] of Object.entries(labels).entries()) {
    const choice = row.children[index] ?? row.appendChild(button(thumb, "", null));
    const onclick = () => onRate(thumb === given ? null : thumb);
    Object.assign(choice, { ariaLabel: label, title: label, ariaPressed: thumb === given, onclick });
    if (!choice.hasChildNodes()) choice.append($("thumb").content.cloneNode(true));
  }
}

export function drawFile(article, { blob, name, media_type: type, size }) {
  const query = new URLSearchParams({ ...Object.fromEntries(new URLSearchParams(location.search)), name, type });
  const address = `files/${blob}?${query}`;
  const link = Object.assign(element("a", "chip"), { href: address, download: name });
  link.append(element("span", "name", name), element("span", "muted", ` ${readableSize(size)}`));
  article.classList.add("file");
  article.replaceChildren(link);
  const media = preview(type, name);
  if (media) article.prepend(Object.assign(media, { src: address, onerror: () => media.remove() }));
}

function preview(type, name) {
  if (type.startsWith("image/")) return Object.assign(element("img"), { loading: "lazy", alt: name });
  if (type.startsWith("audio/")) return Object.assign(element("audio"), { controls: true, preload: "metadata", ariaLabel: name });
  return null;
}

function readableSize(bytes) {
  if (bytes < 1000) return `${bytes} B`;
  return bytes < 1e6 ? `${Math.round(bytes / 1000)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

function formatted(html, text) {
  const body = element("div");
  if (html === undefined) body.append(element("p", "plain", text));
  else body.innerHTML = html;
  for (const link of body.querySelectorAll("a")) Object.assign(link, { target: "_blank", rel: "noopener noreferrer" });
  for (const block of body.querySelectorAll("p, ul, ol, h1, h2, h3")) block.dir = "auto";
  for (const table of body.querySelectorAll("table")) frame(table, "table");
  for (const code of body.querySelectorAll("pre")) {
    frame(code, "code").append(Object.assign(button("copy", "", copy), { ariaLabel: tr("Copy") }));
  }
  return body;
}

function frame(block, className) {
  const around = element("div", className);
  block.replaceWith(around);
  around.append(block);
  return around;
}

async function copy({ currentTarget: pressed }) {
  const code = pressed.previousSibling;
  try {
    await navigator.clipboard.writeText(code.textContent);
  } catch {
    // A page that is served without TLS has no clipboard object.
    getSelection().selectAllChildren(code);
    if (!document.execCommand("copy")) return;
  }
  pressed.ariaLabel = tr("Copied");
  setTimeout(() => (pressed.ariaLabel = tr("Copy")), COPIED_MS);
}
