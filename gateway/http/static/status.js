// The status page: asks the daemon every second, and writes what it says as text.

import { $, count, dollars, drawList, duration, when, write, zone } from "./drawing.js";

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const clock = (seconds) => new Date(seconds * 1000).toLocaleTimeString([], { timeStyle: "short" });
const PART_LISTS = ["providers", "agents", "mcp_servers", "knowledge", "schedules"];
let latest = null;

function lastError(label, { last_error, last_error_at, recovered_at }) {
  if (!last_error) return "";
  const recovery = recovered_at ? `, recovered at ${when(recovered_at)}` : "";
  return `${label}${last_error_at ? ` at ${when(last_error_at)}` : ""}${recovery}: ${last_error}`;
}

function drawProblem({ title, cause, at, is_fault, entries }, node) {
  node.className = `banner ${is_fault ? "bad" : "warn"}`;
  return { title, cause, time: at ? `since ${when(at)}` : "", entries: entries && "Show entries", links: { entries } };
}

function stateOfChannel({ state, ready, writes, paused_until, limits = [] }) {
  if (!ready) return [state, state === "down" ? "bad" : ""];
  if (paused_until) return [`held until ${when(paused_until)}`, "bad"];
  if (writes.failing) return ["cannot write", "bad"];
  return limits.some(({ left, chat, user }) => !left && !chat && !user) ? ["limit spent", "bad"] : [state, "good"];
}

function whatIsLeft({ key, chat, left, limit }) {
  const amounts = key.includes("usd") ? `${dollars(left)} of ${dollars(limit)}` : `${count(left)} of ${count(limit)} tokens`;
  return chat ? `${amounts} in ${chat}` : amounts;
}

function drawChannel(channel, card) {
  const [state, tone] = stateOfChannel(channel);
  card.querySelector(".pill").className = `pill ${tone}`;
  const counts = ["delivered", "failed", "undelivered", "refused", "unanswered", "input_tokens", "output_tokens"];
  const recent = (outcome) => ({ channel: channel.name, outcome, since: latest.since });
  const waiting = { channel: channel.name, outcome: "waiting" };
  const left = (channel.limits ?? []).filter(({ user }) => !user).map(whatIsLeft).join(", ");
  const load = `${channel.in_flight} in flight, ${channel.waiting} queued`;
  return {
    ...Object.fromEntries(counts.map((name) => [name, count(channel[name])])),
    name: channel.name,
    kind: `${channel.type === channel.name ? "" : `${channel.type} · `}streaming: ${channel.mode}`,
    state,
    oldest: duration(channel.oldest_unanswered_s),
    first_words: duration(channel.first_words_s),
    limits: left && `Left today: ${left}`,
    replica: `In this process: ${load}, latest lag ${duration(channel.lag_s)}, budget use ${Math.round(channel.budget_use * 100)}%`,
    error: lastError("Last error", channel),
    write_error: lastError("Last failed write", channel.writes),
    links: {
      ...Object.fromEntries(["failed", "undelivered", "refused"].map((outcome) => [outcome, recent(outcome)])),
      delivered: recent("answered"),
      first_words: recent("answered"),
      unanswered: waiting,
      oldest: waiting,
      input_tokens: recent(),
      output_tokens: recent(),
    },
  };
}

function stateOf(part) {
  if (part.paused) return ["paused", "bad"];
  if (part.failing) return ["failing", "bad"];
  if (part.silent) return ["not answering", "bad"];
  if (part.next_run_at) return [part.running ? "running" : "scheduled", "good"];
  return part.worked_at ? ["working", "good"] : ["not used yet", ""];
}

function drawSpending(row) {
  const known = row.cost_usd === null ? "" : dollars(row.cost_usd);
  const counts = ["calls", "failed_calls", "input_tokens", "output_tokens"];
  return {
    ...Object.fromEntries(counts.map((name) => [name, count(row[name])])),
    model: row.model,
    provider: row.provider,
    cost: [known, row.unpriced_calls && "unknown"].filter(Boolean).join(" + "),
    links: { calls: { since: latest.as_of - (latest.as_of % 86_400) } },
  };
}

function withTotal(rows) {
  const figures = ["calls", "failed_calls", "unpriced_calls", "input_tokens", "output_tokens", "cost_usd"];
  const total = Object.fromEntries(figures.map((name) => [name, sum(rows.map((row) => row[name] ?? 0))]));
  if (!total.cost_usd && total.unpriced_calls) total.cost_usd = null;
  return rows.length > 1 ? [{ ...total, model: "Total" }, ...rows] : rows;
}

function drawPart(part, card) {
  const [state, tone] = stateOf(part);
  card.querySelector(".pill").className = `pill ${tone}`;
  const worked = part.worked_at && `last worked at ${when(part.worked_at)}`;
  const next = part.next_run_at && `next run: ${part.next_run}`;
  const detail = [part.detail, worked, next].filter(Boolean).join(" · ");
  return { name: part.name, detail, state, error: lastError("Last error", part) };
}

function charts(periods, since) {
  if (!periods.length) return [];
  const counted = (title, figure, outcome, tone) => {
    const values = periods.map((period) => period[figure]);
    return { title, values, format: count, total: count(sum(values)), tone, entries: { outcome, since } };
  };
  const waits = periods.map((period) => period.first_words_s ?? 0);
  const entries = { outcome: "answered", since };
  return [
    counted("Delivered", "delivered", "answered"),
    counted("Failed", "failed", "failed", "bad"),
    counted("Undelivered", "undelivered", "undelivered", "bad"),
    { title: "First words, lately", values: waits, format: duration, total: duration(waits.findLast(Boolean)), entries },
  ].map((chart) => ({ ...chart, periods }));
}

function drawChart({ title, values, format, total, tone = "", periods, entries }, figure) {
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
  return { title, total, peak: peak ? `peak ${format(peak)}` : "", from: clock(periods[0].from), to: clock(latest.as_of), links: { total: entries } };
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
  else if (problems.length) summarise(problems.length > 1 ? "Something needs your attention" : problems[0].title, "warn");
  else summarise("Every channel is ready", "good");
  const applied = report.config_applied_at && !report.config_error ? ` · The last edit was applied at ${when(report.config_applied_at)}` : "";
  write($("store"), `Store: ${store.type}, ${store.error ? "unavailable" : "working"}${applied}`);
  write($("omitted"), report.omitted_schedules ? `People have made ${count(report.omitted_schedules)} more, which run later.` : "");
  $("chat").hidden = !channels.some((channel) => channel.type === "web");
  drawList("problems", "problem", problems, drawProblem);
  drawList("charts", "chart", charts(report.activity, report.since), drawChart);
  drawList("channels", "channel", channels, drawChannel);
  drawList("usage", "spending", withTotal(report.usage.today ?? []), drawSpending);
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

write($("zone"), `Times are in ${zone}, unless they name another zone.`);
refresh();
