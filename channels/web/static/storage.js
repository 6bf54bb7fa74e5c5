// What must outlive a reload of this tab: the unsent words, files and messages.

const tooLarge = new Set();

export function kept(name, otherwise) {
  return JSON.parse(sessionStorage.getItem(name + location.search)) ?? otherwise;
}

/** If the browser has no room for it, the browser asks before the page is left. */
export function keep(name, value) {
  try {
    sessionStorage.setItem(name + location.search, JSON.stringify(value));
    tooLarge.delete(name);
  } catch {
    sessionStorage.removeItem(name + location.search);
    tooLarge.add(name);
  }
  window.onbeforeunload = tooLarge.size ? (event) => event.preventDefault() : null;
}
