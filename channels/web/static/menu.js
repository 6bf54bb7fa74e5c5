// The menu of commands that opens when a message begins with a slash.

import { button, element } from "./dom.js";

export class Menu {
  /** Descriptions by name. */
  commands = {};
  #chosen = 0;

  constructor(list, input, onChoose) {
    Object.assign(this, { list, input, onChoose });
  }

  open(typed) {
    const matching = Object.entries(this.commands).filter(([name]) => typed && `/${name}`.startsWith(typed.toLowerCase()));
    const options = matching.map(([name, description]) => {
      const option = button("", "", () => this.onChoose(`/${name}`));
      option.append(element("code", "", `/${name}`), ` ${description}`);
      return Object.assign(option, { id: `command-${name}`, role: "option", tabIndex: -1 });
    });
    this.list.replaceChildren(...options);
    this.#choose(0);
  }

  /** Gives whether the key was the menu's. */
  press(key) {
    const options = this.list.children;
    if (!options.length) return false;
    if (key === "ArrowDown") this.#choose((this.#chosen + 1) % options.length);
    else if (key === "ArrowUp") this.#choose((this.#chosen + options.length - 1) % options.length);
    else if (key === "Enter") options[this.#chosen].click();
    else if (key === "Escape") this.open("");
    else return false;
    return true;
  }

  #choose(chosen) {
    this.#chosen = chosen;
    [...this.list.children].forEach((option, index) => (option.ariaSelected = index === chosen));
    this.list.children[chosen]?.scrollIntoView({ block: "nearest" });
    this.input.setAttribute("aria-activedescendant", this.list.children[chosen]?.id ?? "");
  }
}
