// The chat page: the composer, and the wiring between the connection and the transcript.

import { Attachments } from "./attachments.js";
import { $, element, tr } from "./dom.js";
import { Link } from "./link.js";
import { Menu } from "./menu.js";
import { keep, kept } from "./storage.js";
import { Transcript } from "./transcript.js";

const [scroller, text] = [$("scroller"), $("text")];
let maxChars = 100_000;
/** While a question is being edited: its id, its old wording, and what the composer held before. */
let editing = null;
/** The reader has not scrolled away from the end, so the page keeps the end in view. */
let atEnd = true;

const menu = new Menu($("commands"), text, (command) => {
  showProblem("");
  say({ text: command });
  if (editing) endEdit();
  else write("");
});
const attachments = new Attachments($("files"), $("record"), { onChange: following, onProblem: showProblem });
const transcript = new Transcript($("log"), {
  onCommand: click,
  onEdit: beginEdit,
  onRate(rating) {
    transcript.rate(rating.rates, rating.message, rating.thumb);
    link.send(rating);
  },
  announce,
});
const link = new Link({
  onEvents: (events) => following(() => apply(events)),
  onTrouble: (why) => ($("connection").textContent = why),
  onReceipt(message, { type, why }) {
    following(() => transcript.settle(message.id, { shows: type === "stored" && !message.edits }));
    if (type === "unconfirmed") $("confirm").showModal();
    if (type !== "refused") return;
    write([message.text, text.value].filter(Boolean).join("\n"));
    attachments.replace([...attachments.files, ...message.files]);
    showProblem(why);
  },
});

function apply(events) {
  const hello = events[0]?.type === "hello" && events[0];
  if (hello) {
    [menu.commands, attachments.limits, maxChars] = [hello.commands, hello.limits, hello.limits.chars];
    transcript.clear();
  }
  for (const event of events) transcript.apply(event, { quietly: hello });
  if (hello) link.outbox.filter(({ id }) => !transcript.has(id)).forEach((message) => showOwn(message));
}

/** An edit too waits at the end, because the daemon may refuse it or take it for a command. */
function showOwn({ id, text, files, clicked, rates }) {
  if (!clicked && !rates) transcript.ask(id, { text, files: files.map((file) => file.name), unsent: true });
}

/** Makes a change, and keeps the end in view unless the reader has scrolled away from it. */
function following(change) {
  const top = scroller.scrollTop;
  atEnd = isAtEnd();
  change();
  if (!transcript.busy && document.activeElement === $("stop")) text.focus();
  $("stop").hidden = !transcript.busy;
  $("welcome").hidden = $("log").hasChildNodes();
  scroller.scrollTop = atEnd ? scroller.scrollHeight : top;
}

function isAtEnd() {
  return scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
}

function announce(words) {
  const line = $("announcer").appendChild(element("p", "", words));
  setTimeout(() => line.remove(), 10_000);
}

/** It stays until the next message or file, or until it is clicked. */
function showProblem(why) {
  $("problem").textContent = why;
}

function say(fields) {
  following(() => showOwn(link.send({ confirmed: false, ...fields })));
  scroller.scrollTop = scroller.scrollHeight;
}

function click(command) {
  if (!link.outbox.some((unsent) => unsent.text === command)) link.send({ text: command, clicked: true });
  if (matchMedia("(hover: hover)").matches) text.focus();
}

async function submit() {
  // The message must not leave without a file that its sender takes for attached.
  if (!(await attachments.finish())) return;
  const words = text.value.trim();
  if (words.length > maxChars) return showProblem(tr("The message is too long: the limit is {limit:,} characters.", { limit: maxChars }));
  showProblem("");
  const { files } = attachments;
  if (files.length || (words && words !== editing?.wording)) say({ text: words, files, edits: editing?.id });
  attachments.replace([]);
  if (editing) endEdit();
  else write("");
}

function beginEdit(id, wording) {
  editing = { id, wording, unsent: editing?.unsent ?? text.value };
  $("editing").hidden = false;
  write(wording);
}

function endEdit() {
  const { unsent } = editing;
  [editing, $("editing").hidden] = [null, true];
  write(unsent);
}

function write(words) {
  text.value = words;
  textChanged();
  text.focus();
}

function textChanged() {
  following(() => {
    text.style.height = "auto";
    text.style.height = `${text.scrollHeight}px`;
    menu.open(text.value);
  });
  keep("words", editing?.unsent ?? text.value);
}

$("composer").onsubmit = (event) => {
  event.preventDefault();
  submit();
};
text.oninput = textChanged;
text.onkeydown = (event) => {
  if (event.isComposing || event.shiftKey) return;
  if (menu.press(event.key)) return event.preventDefault();
  // A phone's keyboard has no Shift+Enter, so there Enter starts a new line.
  if (event.key !== "Enter" || matchMedia("(pointer: coarse)").matches) return;
  event.preventDefault();
  submit();
};
text.onpaste = ({ clipboardData }) => {
  if (!clipboardData.types.includes("text/plain")) attachments.add(clipboardData.files);
};
document.onkeydown = (event) => {
  if (event.key !== "Escape" || event.isComposing || event.defaultPrevented || $("confirm").open) return;
  if (editing) endEdit();
  else if (transcript.busy) click("/stop");
};
document.ondragover = (event) => {
  if (event.dataTransfer.types.includes("Files")) event.preventDefault();
};
document.ondrop = (event) => {
  if (event.dataTransfer.files.length) event.preventDefault();
  attachments.add(event.dataTransfer.files);
};
$("stop").onclick = () => click("/stop");
$("problem").onclick = () => showProblem("");
$("editing").querySelector("button").onclick = endEdit;
$("files").onclick = () => text.focus();
$("attach").onclick = () => $("picker").click();
$("picker").onchange = ({ target }) => {
  attachments.add([...target.files]);
  target.value = "";
};
$("new").onclick = () => $("confirm").showModal();
$("start").onclick = () => {
  $("confirm").close();
  if (editing) endEdit();
  say({ text: "/new", confirmed: true });
  text.focus();
};
$("sign-out").onsubmit = () => sessionStorage.clear();

// A picture that loads late, a banner or a phone's keyboard must not push the end out of view.
scroller.onscroll = () => (atEnd = isAtEnd());
const resizes = new ResizeObserver(() => atEnd && (scroller.scrollTop = scroller.scrollHeight));
resizes.observe(scroller);
resizes.observe($("log"));

if (kept("files", []).length) attachments.replace(kept("files"));
text.value = kept("words", "");
if (text.value) textChanged();
link.outbox.forEach((message) => showOwn(message));
link.connect();
