// What the status and activity pages share. Whatever they are given is written as text.

export const $ = (id) => document.getElementById(id);
export const count = (number) => number?.toLocaleString("en") ?? "–";
export const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;

export function duration(seconds) {
  if (seconds == null) return "–";
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  return seconds < 120 ? `${seconds.toFixed(1)} s` : `${count(Math.round(seconds / 60))} min`;
}

export function dollars(amount, digits = 2) {
  const least = 10 ** -digits;
  const format = (value) => value.toLocaleString("en", { style: "currency", currency: "USD", maximumFractionDigits: digits });
  return amount > 0 && amount < least ? `< ${format(least)}` : format(amount);
}

/** A moment in the reader's time zone, with its date unless that is today. */
export function when(seconds, timeStyle = "medium") {
  const date = new Date(seconds * 1000);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], { dateStyle: isToday ? undefined : "medium", timeStyle });
}

/** The address of the activity page with this filter. `since` and `until` may be given in seconds. */
export function activityAddress(filter) {
  const text = (value) => (typeof value === "number" ? new Date(value * 1000).toISOString() : value);
  const pairs = Object.entries(filter).filter(([, value]) => value);
  return `activity?${new URLSearchParams(pairs.map(([name, value]) => [name, text(value)]))}`;
}

/** Leaves equal text alone, so that a selection stays and a screen reader does not repeat itself. */
export function write(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** Makes a link lead to the entries of a filter. With none, it is plain text. */
export function link(node, filter) {
  if (filter) node.setAttribute("href", activityAddress(filter));
  else node.removeAttribute("href");
}

/**
 * Keeps one copy of a template in a list for each item.
 * `draw` gives the texts for its `data-show` nodes and, under `links`, the filters of those that are links.
 */
export function drawList(list, template, items, draw) {
  items.forEach((item, index) => {
    const node = $(list).children[index] ?? $(list).appendChild($(template).content.children[0].cloneNode(true));
    const { links = {}, ...texts } = draw(item, node);
    for (const field of node.querySelectorAll("[data-show]")) {
      write(field, texts[field.dataset.show] ?? "");
      if (field.localName === "a") link(field, links[field.dataset.show]);
    }
  });
  while ($(list).children.length > items.length) $(list).lastChild.remove();
}
