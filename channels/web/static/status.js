// The status page: asks the daemon every second, and writes what it says as text.

const $ = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const duration = (seconds) => (seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`);

/** Leaves equal text alone, so that a selection stays and a screen reader does not repeat itself. */
function write(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

function summarise(text, tone) {
  write($("summary"), text);
  $("summary").className = tone;
}

function drawChannel(channel, index) {
  const card = $("channels").children[index] ?? $("channels").appendChild($("card").content.children[0].cloneNode(true));
  const shown = {
    name: channel.name,
    kind: `${channel.type === channel.name ? "" : `${channel.type} · `}streaming: ${channel.mode}`,
    state: channel.state,
    budget: `${Math.round(channel.budget_use * 100)}%`,
    lag: duration(channel.lag_s),
    first_words: channel.first_words_s === null ? "–" : duration(channel.first_words_s),
    error: channel.last_error ? `Last error: ${channel.last_error}` : "",
  };
  for (const node of card.querySelectorAll("[data-show]")) {
    write(node, shown[node.dataset.show] ?? count(channel[node.dataset.show]));
  }
  card.querySelector(".pill").className = `pill ${channel.ready ? "good" : channel.state === "down" ? "bad" : ""}`;
  card.querySelector(".banner").classList.toggle("bad", !channel.ready);
}

function draw({ serving, store, config_error, channels }) {
  const unready = channels.filter((channel) => !channel.ready).map((channel) => channel.name);
  if (store.error) summarise("The store is unavailable", "bad");
  else if (!serving) summarise("Starting or stopping", "");
  else if (unready.length) summarise(`Not ready: ${unready.join(", ")}`, "bad");
  else if (!channels.length) summarise("No channel is configured", "");
  else summarise("Every channel is ready", "good");
  write($("store"), `Store: ${store.type}, ${store.error ?? "working"}`);
  $("config").hidden = !config_error;
  write($("config").querySelector("pre"), config_error ?? "");
  $("chat").hidden = !channels.some((channel) => channel.type === "web");
  channels.forEach(drawChannel);
  while ($("channels").children.length > channels.length) $("channels").lastChild.remove();
}

async function refresh() {
  const response = await fetch("status.json", { signal: AbortSignal.timeout(5000) }).catch(() => null);
  if ([401, 403].includes(response?.status)) return location.reload();
  const report = response?.ok && (await response.json().catch(() => null));
  if (report) draw(report);
  else summarise("Draftwire is not answering", "bad");
  $("channels").classList.toggle("stale", !report);
  setTimeout(refresh, 1000);
}

refresh();
