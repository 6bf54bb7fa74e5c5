// The status page: asks the daemon every second, and writes what it says as text.

const $ = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const duration = (seconds) => (seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`);
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const PART_LISTS = ["providers", "agents", "mcp_servers", "schedules"];
let latest = null;

/** A moment in the reader's time zone, with its date unless that is today. */
function when(seconds, timeStyle = "medium") {
  const date = new Date(seconds * 1000);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], { dateStyle: isToday ? undefined : "medium", timeStyle });
}

/** Leaves equal text alone, so that a selection stays and a screen reader does not repeat itself. */
function write(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** Keeps one copy of a template in a list for each item. `draw` gives the texts for its `data-show` nodes. */
function drawList(list, template, items, draw) {
  items.forEach((item, index) => {
    const node = $(list).children[index] ?? $(list).appendChild($(template).content.children[0].cloneNode(true));
    const texts = draw(item, node);
    for (const field of node.querySelectorAll("[data-show]")) write(field, texts[field.dataset.show]);
  });
  while ($(list).children.length > items.length) $(list).lastChild.remove();
}

function lastError(label, { last_error, last_error_at, recovered_at }) {
  if (!last_error) return "";
  const recovery = recovered_at ? `, recovered at ${when(recovered_at)}` : "";
  return `${label}${last_error_at ? ` at ${when(last_error_at)}` : ""}${recovery}: ${last_error}`;
}

function drawProblem({ title, cause, at, is_fault }, node) {
  node.className = `banner ${is_fault ? "bad" : "warn"}`;
  return { title, cause, time: at ? when(at) : "" };
}

function drawChannel(channel, card) {
  const state = channel.ready && channel.writes.failing ? "cannot write" : channel.state;
  const tone = ["down", "cannot write"].includes(state) ? "bad" : channel.ready ? "good" : "";
  card.querySelector(".pill").className = `pill ${tone}`;
  const counts = ["delivered", "failed", "undelivered", "in_flight", "waiting", "input_tokens", "output_tokens"];
  return {
    ...Object.fromEntries(counts.map((name) => [name, count(channel[name])])),
    name: channel.name,
    kind: `${channel.type === channel.name ? "" : `${channel.type} · `}streaming: ${channel.mode}`,
    state,
    budget: `${Math.round(channel.budget_use * 100)}%`,
    lag: duration(channel.lag_s),
    first_words: channel.first_words_s === null ? "–" : duration(channel.first_words_s),
    error: lastError("Last error", channel),
    write_error: lastError("Last failed write", channel.writes),
  };
}

function stateOf(part) {
  if (part.paused) return ["paused", "bad"];
  if (part.failing) return ["failing", "bad"];
  if (part.next_run_at) return [part.running ? "running" : "scheduled", "good"];
  return part.worked_at ? ["working", "good"] : ["not used yet", ""];
}

function drawSpending(row) {
  const cost = row.cost_usd;
  const known = cost > 0 && cost < 0.01 ? "< $0.01" : cost?.toLocaleString("en", { style: "currency", currency: "USD" });
  const counts = ["calls", "failed_calls", "input_tokens", "output_tokens"];
  return {
    ...Object.fromEntries(counts.map((name) => [name, count(row[name])])),
    model: row.model,
    provider: row.provider,
    cost: [known, row.unpriced_calls && "unknown"].filter(Boolean).join(" + "),
  };
}

function drawPart(part, card) {
  const [state, tone] = stateOf(part);
  card.querySelector(".pill").className = `pill ${tone}`;
  const worked = part.worked_at && `last worked at ${when(part.worked_at)}`;
  const next = part.next_run_at && `next run: ${when(part.next_run_at, "short")}`;
  const detail = [part.detail, worked, next].filter(Boolean).join(" · ");
  return { name: part.name, detail, state, error: lastError("Last error", part) };
}

function charts(periods) {
  const delivered = periods.map((period) => period.delivered);
  const failures = periods.map((period) => period.failed + period.undelivered);
  const waits = periods.map((period) => period.first_words_s ?? 0);
  const latestWait = waits.findLast(Boolean);
  return [
    { title: "Replies delivered", values: delivered, format: count, total: count(sum(delivered)) },
    { title: "Failed or undelivered", values: failures, format: count, total: count(sum(failures)), tone: "bad" },
    { title: "First words, lately", values: waits, format: duration, total: latestWait ? duration(latestWait) : "–" },
  ].map((chart) => ({ ...chart, periods }));
}

function drawChart({ title, values, format, total, tone = "", periods }, figure) {
  const [svg, peak] = [figure.querySelector("svg"), Math.max(...values)];
  const set = (node, attributes) => Object.entries(attributes).forEach((attribute) => node.setAttribute(...attribute));
  set(svg, { viewBox: `0 0 ${values.length} 100`, class: tone, "aria-label": `${title}: ${total}` });
  values.forEach((value, index) => {
    const bar = svg.children[index] ?? svg.appendChild(document.createElementNS(svg.namespaceURI, "rect"));
    const height = value && Math.max(4, (100 * value) / peak);
    set(bar, { x: index, width: 0.8, y: 100 - height, height });
    const tip = bar.firstChild ?? bar.appendChild(document.createElementNS(svg.namespaceURI, "title"));
    write(tip, `${when(periods[index].from, "short")}: ${format(value)}`);
  });
  return { title, total, peak: peak ? `peak ${format(peak)}` : "", from: "6 h ago", to: "now" };
}

function summarise(text, tone = "") {
  write($("summary"), text);
  $("summary").className = tone;
}

function draw(report) {
  const { serving, stopping, store, channels, problems } = report;
  const faults = problems.filter((problem) => problem.is_fault);
  const unready = channels.filter((channel) => !channel.ready).map((channel) => channel.name);
  if (stopping) summarise("Stopping");
  else if (faults.length) summarise(faults.length > 1 ? `${faults[0].title}, and ${faults.length - 1} more` : faults[0].title, "bad");
  else if (!serving) summarise("Starting");
  else if (unready.length) summarise(`Not ready: ${unready.join(", ")}`, "warn");
  else if (problems.length) summarise("Something needs your attention", "warn");
  else summarise("Every channel is ready", "good");
  write($("store"), `Store: ${store.type}, ${store.error ? "unavailable" : "working"}`);
  $("chat").hidden = !channels.some((channel) => channel.type === "web");
  drawList("problems", "problem", problems, drawProblem);
  drawList("charts", "chart", charts(report.activity), drawChart);
  drawList("channels", "channel", channels, drawChannel);
  drawList("usage", "spending", report.usage.today ?? [], drawSpending);
  for (const list of PART_LISTS) drawList(list, "part", report[list], drawPart);
}

/** What is left on the page is old, so nothing there may still say that it works. */
function drawSilence(why) {
  summarise(why, "bad");
  write($("store"), latest ? `What follows is as of ${when(latest.as_of)}.` : "");
  for (const pill of document.querySelectorAll(".pill")) Object.assign(pill, { className: "pill", textContent: "unknown" });
}

async function refresh() {
  const response = await fetch("status.json", { signal: AbortSignal.timeout(5000) }).catch(() => null);
  if (response?.status === 401) return location.reload();
  const report = response?.ok && (await response.json().catch(() => null));
  if (report) draw((latest = report));
  else if (response?.status === 403) drawSilence(await response.text().catch(() => "Draftwire refuses this page"));
  else drawSilence(latest?.stopping ? "Draftwire has stopped" : "Draftwire is not answering");
  $("report").classList.toggle("stale", !report);
  setTimeout(refresh, 1000);
}

refresh();
