// A grid of pictures that open in the viewer. An item has a `path`, and may have a `figure`, a `note` and `others`.

import { go, isSearch, link, mark, search, state } from "./address.js";
import { thumbnail } from "./api.js";
import { fill, h, icon, iconButton, nameOf } from "./dom.js";
import { Grid } from "./grid.js";

export class Tiles extends Grid {
  /** The grid whose pictures the viewer steps through. */
  static active;

  constructor() {
    super((item) => tile(item, (path) => this.#open(path)), shortcut);
  }

  #open(path) {
    Tiles.active = this;
    go({ open: path });
  }
}

/** Items that are all known, as a grid's source. */
export function sourceOf(items) {
  const [at, placeOf] = [(place) => items[place], (path) => items.findIndex((item) => item.path === path)];
  return { total: items.length, at, fetched: at, placeOf };
}

export const takesMarks = () => isSearch(state()) && !state().match;

/** Act on a key for a picture, and tell whether it was one of ours. */
export function shortcut(key, { path }) {
  if (key === "m") search({ image: path });
  else if ((key === "g" || key === "b") && takesMarks()) mark(key === "g" ? "like" : "unlike", path);
  else return false;
  return true;
}

function tile(item, onOpen) {
  const { path } = item;
  let shown;
  const inset = h("span", { class: "inset" });
  const [label, figure, note] = [h("span", {}, nameOf(path)), h("span", { class: "figure" }), h("span", { class: "note" })];
  const picture = h("img", {
    src: thumbnail(path),
    alt: "",
    draggable: "false",
    onload: () => element.classList.add("loaded"),
    onerror: () => {
      picture.replaceWith(icon("picture"));
      element.classList.add("missing");
    },
  });
  function open(event) {
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    onOpen(path);
  }
  const onpointerenter = ({ target }) => (target.href = link({ open: path })); // A tile outlasts a change of search.
  const action = (symbol, text, key) => iconButton(symbol, text, () => shortcut(key, item), { tabindex: -1, class: symbol });
  const element = h(
    "div",
    { class: "tile", role: "listitem", "data-path": path },
    h("a", { href: "#", "aria-label": nameOf(path), onclick: open, onpointerenter }, picture),
    h("div", { class: "label" }, label, figure),
    inset,
    note,
    h("div", { class: "actions" }, action("good", "Good result", "g"), action("bad", "Bad result", "b"), action("search", "More like this", "m")),
  );
  element.update = (latest) => {
    if (latest === shown) return;
    shown = latest;
    fill(figure, shown.figure);
    fill(note, shown.note);
    fill(inset, shown.others?.length && h("img", { src: thumbnail(shown.others[0]), alt: "" }));
  };
  return element;
}
