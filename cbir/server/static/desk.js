// What the views of duplicates, bursts, groups and audits share: a slow answer, a rail of sets, and saving a list.

import { bytesOf, post, thumbnail } from "./api.js";
import { download, failure, fill, h, message, retry } from "./dom.js";

const ENTRIES_AT_ONCE = 200;
const answers = new Map(); // The last of each view, since one can take minutes.

/** A view's answer. Until it comes, or if it does not, `element` says so. */
export async function answer(element, waiting, { view, route, keywords, version, signal }) {
  const key = JSON.stringify([keywords, version]);
  if (answers.get(view)?.key !== key) {
    fill(element, message(null, waiting, h("p", {}, "In a large collection, this takes a while.")));
    try {
      answers.set(view, { key, ...(await post(route, keywords, signal)) });
    } catch (error) {
      if (!signal.aborted) fill(element, failure(error, retry()));
      return null;
    }
  }
  return answers.get(view);
}

/** A list to choose one set of pictures from. An entry has a picture's `path`, a `title` and a `detail`. */
export class Rail {
  element = h("nav", { class: "groups", "aria-label": "Groups", onscroll: () => this.#scrolled() });
  #entries = [];
  #at = 0;

  constructor(onChoose) {
    this.onChoose = onChoose;
  }

  show(entries) {
    this.#entries = entries;
    fill(this.element);
  }

  mark(at) {
    const buttons = this.element.children;
    this.#extend(at + ENTRIES_AT_ONCE);
    Object.assign(buttons[this.#at] ?? {}, { ariaCurrent: null, tabIndex: -1 });
    Object.assign(buttons[(this.#at = at)], { ariaCurrent: "true", tabIndex: 0 });
    if (this.element.contains(document.activeElement)) buttons[at].focus();
    buttons[at].scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  step(by) {
    if (this.#entries[this.#at + by]) this.onChoose(this.#at + by);
  }

  #extend(count) {
    for (let at = this.element.children.length; at < Math.min(this.#entries.length, count); at++) {
      const { path, title, detail } = this.#entries[at];
      const picture = h("img", { src: thumbnail(path), alt: "", loading: "lazy", onerror: () => picture.replaceWith(h("i")) });
      const text = h("span", {}, h("b", {}, title), h("small", {}, detail));
      this.element.append(h("button", { tabindex: -1, title, onclick: () => this.onChoose(at) }, picture, text));
    }
  }

  #scrolled() {
    const { scrollHeight, scrollTop, clientHeight, scrollWidth, scrollLeft, clientWidth, children } = this.element;
    const isNearEnd = scrollHeight - scrollTop < 2 * clientHeight && scrollWidth - scrollLeft < 2 * clientWidth;
    if (isNearEnd) this.#extend(children.length + ENTRIES_AT_ONCE);
  }
}

export function savePaths(name, paths) {
  // As lines, a name with a line break would name other files.
  const end = paths.some((path) => /[\r\n]/.test(path)) ? "\0" : "\n";
  download(name, new Blob(paths.map((path) => bytesOf(path + end))));
}
