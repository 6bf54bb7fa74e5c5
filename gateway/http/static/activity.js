// The activity page: the entries that the address's filter selects or, with `entry` in it, one entry's timeline.

import { $, activityAddress, count, dollars, drawList, duration, when, write, zone } from "./drawing.js";

const TONES = { answered: "good", failed: "bad", undelivered: "bad", refused: "warn", dropped: "warn" };
const PAGE = 50;
const asked = Object.fromEntries(new URLSearchParams(location.search));
const entries = [];
const dotted = (...parts) => parts.filter(Boolean).join(" · ");
const lines = (...parts) => parts.flat().filter(Boolean).join("\n");

/** Gives nothing if it has failed, and the page then says why. */
async function load(query) {
  const response = await fetch(`activity.json?${new URLSearchParams(query)}`).catch(() => null);
  if (response?.ok) return response.json();
  if (response?.status === 401) location.reload();
  const isWords = response?.headers.get("Content-Type")?.startsWith("text/plain");
  write($("note"), isWords ? await response.text() : "Draftwire is not answering.");
}

function drawEntry(entry, node) {
  const { channel, chat, user, outcome, run } = entry;
  const opened = { entry: String(entry.entry) };
  const narrowed = (filter) => ({ ...asked, entry: "", ...filter });
  node.querySelector(".pill").className = `pill ${TONES[outcome] ?? ""}`;
  return {
    ...entry,
    time: when(Date.parse(entry.time) / 1000),
    user: entry.user_name && entry.user_name !== user ? `${entry.user_name} (${user})` : user,
    thumbs: dotted(entry.thumbs_up && `${entry.thumbs_up} liked`, entry.thumbs_down && `${entry.thumbs_down} disliked`),
    text: asked.entry ? "" : entry.text,
    links: {
      time: opened,
      text: opened,
      run: opened,
      user: narrowed({ user }),
      outcome: narrowed({ outcome }),
      channel: narrowed({ channel }),
      chat: narrowed({ channel, chat }),
    },
  };
}

const STEPS = {
  question: ({ text }) => ({ title: "Question", text }),
  wait: () => ({ title: "Waited for its turn" }),
  files: ({ names, heard, notes }) => ({ title: "Read files", detail: names.join(", "), text: lines(heard, notes) }),
  model: (call) => ({
    title: call.purpose === "answer" ? `Asked ${call.model}` : `Asked ${call.model} for ${call.purpose}`,
    detail: dotted(
      call.outcome !== "ok" && call.outcome,
      `agent ${call.agent}`,
      `provider ${call.provider}`,
      `${call.estimated ? "about " : ""}${count(call.input_tokens)} tokens in, ${count(call.output_tokens)} out`,
      call.cost_usd === null ? "cost unknown" : dollars(call.cost_usd, 4),
    ),
    isBad: call.outcome === "failed",
  }),
  tool: (call) => ({
    title: `Called ${call.name}`,
    detail: dotted(call.decision && `${call.decision}${call.approver ? ` by ${call.approver}` : ""}`, call.result === null && "no result"),
    given: JSON.stringify(call.arguments, null, 2),
    result: call.result,
    isBad: call.is_error,
  }),
  error: ({ text }) => ({ title: "Error", result: text, isBad: true }),
  sources: ({ sources }) => ({ title: "Sources", text: lines(sources.map(({ kind, name, url }) => dotted(kind, name, url))) }),
  answer: ({ text, notes, files }) => ({ title: "Reply", detail: files.join(", "), text: lines(text, notes) }),
  writes: ({ calls, messages }) => ({
    title: "Wrote to the chat",
    detail: dotted(...Object.entries(calls).map(([call, times]) => `${times} × ${call}`), messages.length && `messages ${messages.join(", ")}`),
  }),
};

function drawStep(step, node) {
  const { isBad, ...texts } = STEPS[step.step](step);
  node.className = isBad ? "bad" : "";
  return { ...texts, timing: dotted(step.at_s !== null && `+${duration(step.at_s)}`, step.took_s !== null && `took ${duration(step.took_s)}`) };
}

async function showEntry() {
  const entry = await load({ entry: asked.entry });
  if (!entry) return;
  drawList("entries", "entry", [entry], drawEntry);
  drawList("timeline", "step", entry.timeline, drawStep);
  write($("note"), entry.has_words ? "" : "No words are stored for this entry.");
}

/** The store looks at a bounded stretch for each request, so a rare entry may take several. */
async function showEntries(after = "") {
  const enough = entries.length + PAGE;
  $("older").hidden = true;
  write($("note"), "Searching…");
  do {
    const page = await load({ ...asked, after });
    if (!page) return;
    entries.push(...page.entries);
    drawList("entries", "entry", entries, drawEntry);
    after = page.next;
  } while (after && entries.length < enough);
  write($("note"), entries.length ? `Times are in ${zone}.` : "No entries were found.");
  Object.assign($("older"), { hidden: !after, onclick: () => showEntries(after) });
}

/** The address has its times in UTC, so that it means the same to everyone. The form has the reader's. */
function showFilter() {
  const fields = [...$("filter").elements].filter((field) => field.name);
  const isTime = (field) => field.type === "datetime-local";
  for (const field of fields.filter(({ name }) => asked[name])) {
    const date = new Date(asked[field.name].replace(/(T[\d:.]+)$/, "$1Z"));
    if (!isTime(field)) field.value = asked[field.name];
    else if (!isNaN(date)) field.value = new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
  }
  $("filter").hidden = false;
  $("filter").onsubmit = (event) => {
    event.preventDefault();
    const valueOf = (field) => (isTime(field) ? Date.parse(field.value) / 1000 : field.value.trim());
    location.assign(activityAddress(Object.fromEntries(fields.map((field) => [field.name, valueOf(field)]))));
  };
}

if (asked.entry) showEntry();
else {
  showFilter();
  showEntries();
}
