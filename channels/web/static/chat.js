// The chat page: the composer, and the wiring between the connection and the transcript.

import { Link } from "./link.js";
import { Transcript, element } from "./transcript.js";

const $ = (id) => document.getElementById(id);
const [scroller, text] = [$("scroller"), $("text")];
let commands = {};
let limits = { chars: 100_000, files: 10, bytes: 20_000_000 };
let files = [];
let reading = Promise.resolve();

const transcript = new Transcript($("log"), { onCommand: click, announce });
const link = new Link({
  onEvents: (events) => following(() => apply(events)),
  onTrouble: (why) => ($("connection").textContent = why),
  onRefused(message, why) {
    following(() => transcript.remove(message.id));
    text.value = [message.text, text.value].filter(Boolean).join("\n");
    files.push(...message.files);
    composerChanged();
    $("problem").textContent = why;
  },
});

function apply(events) {
  const hello = events[0]?.type === "hello" && events[0];
  if (hello) {
    ({ commands, limits } = hello);
    transcript.clear();
  }
  for (const event of events) transcript.apply(event, { quietly: hello });
  if (hello) link.outbox.forEach(showUnsent);
}

function showUnsent({ id, text, files, clicked }) {
  if (!clicked && !transcript.has(id)) transcript.ask(id, text, files.map((file) => file.name), { stored: false });
}

/** Makes a change, and keeps the end in view unless the reader has scrolled away from it. */
function following(change) {
  const top = scroller.scrollTop;
  const atEnd = scroller.scrollHeight - top - scroller.clientHeight < 40;
  change();
  if (!transcript.busy && document.activeElement === $("stop")) text.focus();
  $("stop").hidden = !transcript.busy;
  $("welcome").hidden = $("log").hasChildNodes();
  scroller.scrollTop = atEnd ? scroller.scrollHeight : top;
}

function announce(words) {
  const line = $("announcer").appendChild(element("p", "", words));
  setTimeout(() => line.remove(), 10_000);
}

function say(fields) {
  following(() => showUnsent(link.send(fields)));
  scroller.scrollTop = scroller.scrollHeight;
}

function click(command) {
  link.send({ text: command, clicked: true });
  if (matchMedia("(hover: hover)").matches) text.focus();
}

async function submit() {
  await reading;
  if (!text.value.trim() && !files.length) return;
  if (text.value.length > limits.chars) {
    $("problem").textContent = `The message is too long: the limit is ${limits.chars.toLocaleString("en")} characters.`;
    return;
  }
  say({ text: text.value.trim(), files });
  [text.value, files] = ["", []];
  composerChanged();
}

async function attach(file) {
  const size = files.reduce((sum, other) => sum + other.size, file.size);
  if (files.length >= limits.files) throw new Error(`A message takes at most ${limits.files} files.`);
  if (size > limits.bytes) throw new Error(`${file.name} is too large: the limit is ${limits.bytes / 1e6} MB a message.`);
  const address = await new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new Error(`${file.name} could not be read.`));
    reader.readAsDataURL(file);
  });
  files.push({ name: file.name, type: file.type, size: file.size, data: address.split(",")[1] ?? "" });
  drawFiles();
}

function attachAll(chosen) {
  $("problem").textContent = "";
  for (const file of chosen) {
    reading = reading.then(() => attach(file)).catch((error) => ($("problem").textContent = error.message));
  }
}

function drawFiles() {
  const chips = files.map((file) => {
    const chip = element("button", "chip", `${file.name} ×`);
    Object.assign(chip, { type: "button", ariaLabel: `Remove ${file.name}` });
    chip.onclick = () => {
      files = files.filter((other) => other !== file);
      composerChanged();
      text.focus();
    };
    return chip;
  });
  $("files").replaceChildren(...chips);
}

function drawCommands() {
  const matching = Object.entries(commands).filter(([name]) => text.value && `/${name}`.startsWith(text.value));
  const choices = matching.map(([name, description]) => {
    const choice = element("button");
    choice.append(element("code", "", `/${name}`), ` ${description}`);
    choice.onclick = () => {
      text.value = `/${name}`;
      text.focus();
      submit();
    };
    return choice;
  });
  $("commands").replaceChildren(...choices);
}

function composerChanged() {
  following(() => {
    $("problem").textContent = "";
    text.style.height = "auto";
    text.style.height = `${text.scrollHeight}px`;
    drawFiles();
    drawCommands();
  });
}

$("composer").onsubmit = (event) => {
  event.preventDefault();
  submit();
};
text.oninput = composerChanged;
text.onkeydown = (event) => {
  // A phone's keyboard has no Shift+Enter, so there Enter starts a new line.
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(pointer: coarse)").matches) return;
  event.preventDefault();
  submit();
};
text.onpaste = ({ clipboardData }) => clipboardData.types.includes("text/plain") || attachAll(clipboardData.files);
document.onkeydown = (event) => {
  if (event.key === "Escape" && !event.isComposing && transcript.busy) click("/stop");
};
document.ondragover = (event) => {
  if (event.dataTransfer.types.includes("Files")) event.preventDefault();
};
document.ondrop = (event) => {
  if (event.dataTransfer.files.length) event.preventDefault();
  attachAll(event.dataTransfer.files);
};
$("stop").onclick = () => click("/stop");
$("attach").onclick = () => $("picker").click();
$("picker").onchange = ({ target }) => {
  attachAll([...target.files]);
  target.value = "";
};
$("new").onclick = () => {
  say({ text: "/new" });
  text.focus();
};

// A banner or a phone's keyboard takes room from the top of what is shown, so that the end stays in view.
let room = scroller.clientHeight;
new ResizeObserver(() => {
  scroller.scrollTop += Math.max(0, room - scroller.clientHeight);
  room = scroller.clientHeight;
}).observe(scroller);

link.outbox.forEach(showUnsent);
link.connect();
