// Small tools for building and changing the page.

export const $ = (id) => document.getElementById(id);

const sentences = JSON.parse($("sentences")?.textContent ?? "{}");

/** Translates a sentence, and fills in its {placeholders}. The daemon finds each call, so give it a plain string. */
export function tr(text, values = {}) {
  return (sentences[text] ?? text).replace(/\{\{|\}\}|\{(\w+)[^}]*\}/g, (found, name) => {
    const value = name ? values[name] : found[0];
    return typeof value === "number" ? value.toLocaleString(document.documentElement.lang) : value;
  });
}

export function element(tag, className = "", text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

export function button(className, text, onclick) {
  return Object.assign(element("button", className, text), { type: "button", onclick });
}

/**
 * Gives `shown` the children of `fresh`, and touches only what differs. So a selection, a block's scroll position and
 * an opened <details> all outlive the next draft.
 */
export function update(shown, fresh) {
  const [oldNodes, nodes] = [[...shown.childNodes], [...fresh.childNodes]];
  nodes.forEach((node, index) => {
    const old = oldNodes[index];
    if (old?.open && node.nodeName === "DETAILS") node.open = true;
    if (!old) shown.append(node);
    else if (old.isEqualNode(node)) return;
    else if (old instanceof Text && node instanceof Text) updateText(old, node.data);
    else if (old.cloneNode().isEqualNode(node.cloneNode())) update(old, node);
    else old.replaceWith(node);
  });
  for (const old of oldNodes.slice(nodes.length)) old.remove();
}

function updateText(node, text) {
  const old = node.data;
  let same = 0;
  while (same < old.length && old[same] === text[same]) same += 1;
  node.replaceData(same, old.length - same, text.slice(same));
}
