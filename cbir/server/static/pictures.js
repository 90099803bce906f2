// The main view: the collection, or the results of one method or of two side by side.

import { FILTERS, NO_SUBJECT, cleared, go, isSearch, link, mark, search, state } from "./address.js";
import { facts, get, post, thumbnail } from "./api.js";
import { button, commandLine, counted, failure, fill, h, icon, iconButton, message, nameOf, toast } from "./dom.js";
import { Grid } from "./grid.js";
import { filters, subject, wanted } from "./keywords.js";

const PAGE = 200;
const PAGES_KEPT = 12;
const MOST_RESULTS = 10_000;

/** The collection, fetched a page at a time as the grid asks for it. */
async function listing(keywords, signal, onPage) {
  const ask = (number) => get("list", { ...keywords, offset: number * PAGE, limit: PAGE }, signal);
  const first = await ask(0);
  const pages = new Map([[0, first.pictures]]);
  let isFetching = false;
  async function fetchPage(number) {
    const page = await ask(number);
    if (page.version !== first.version) dispatchEvent(new Event("outdated"));
    pages.set(number, page.version === first.version ? page.pictures : []);
    if (pages.size > PAGES_KEPT) pages.delete(pages.keys().next().value);
  }
  const known = (place) => pages.get(Math.floor(place / PAGE))?.[place % PAGE];
  return {
    ...first,
    at(place) {
      // One page at a time, so that dragging the scroll bar does not fetch all that it passes.
      if (!pages.has(Math.floor(place / PAGE)) && !isFetching) {
        isFetching = true;
        fetchPage(Math.floor(place / PAGE))
          .then(onPage, (error) => signal.aborted || toast(error.message))
          .finally(() => (isFetching = false));
      }
      return known(place);
    },
    async fetched(place) {
      if (!known(place)) await fetchPage(Math.floor(place / PAGE));
      return known(place);
    },
    placeOf(path) {
      const places = [...pages].map(([number, page]) => [number, page.findIndex((each) => each.path === path)]);
      const [number, at] = places.find(([, at]) => at >= 0) ?? [0, -1];
      return number * PAGE + at;
    },
  };
}

function ranking({ hits, ...answer }) {
  const [at, placeOf] = [(place) => hits[place], (path) => hits.findIndex((hit) => hit.path === path)];
  return { ...answer, total: hits.length, at, fetched: at, placeOf };
}

const takesMarks = () => isSearch(state()) && !state().match;

/** Act on a key for a picture, and tell whether it was one of ours. */
export function shortcut(key, { path }) {
  if (key === "m") search({ image: path });
  else if ((key === "g" || key === "b") && takesMarks()) mark(key === "g" ? "like" : "unlike", path);
  else return false;
  return true;
}

function tile(item, onOpen) {
  const { path } = item;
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
    note,
    h("div", { class: "actions" }, action("good", "Good result", "g"), action("bad", "Bad result", "b"), action("search", "More like this", "m")),
  );
  element.update = ({ distance, matches, tagged, poor, status = "current", taken }) => {
    const notes = [matches && `${matches} points`, tagged && "tagged", poor && "poor fit", status !== "current" && status];
    figure.textContent = distance?.toFixed(3) ?? taken?.slice(0, 10) ?? "";
    note.textContent = notes.filter(Boolean).join(" · ");
  };
  return element;
}

/** One grid, with its heading. */
class Panel {
  heading = h("header");
  notices = h("div", { class: "notices" });
  cover = h("div", { class: "cover" });
  grid = new Grid((item) => tile(item, (path) => this.#open(path)), shortcut);
  element = h("section", { class: "panel" }, this.heading, this.notices, this.grid.element, this.cover);

  #open(path) {
    view.active = this;
    go({ open: path });
  }

  /** Show what `asking` gives. Until then the old pictures stay, so that they can move to their new places. */
  async show(asking, state, signal, inPlace) {
    this.element.setAttribute("aria-busy", "true");
    if (!this.source?.total) fill(this.cover, message(null, isSearch(state) ? "Searching…" : "Loading…"));
    try {
      this.source = await asking;
      fill(this.heading, summary(this.source, state), commandLine(this.source.command));
      fill(this.cover, !this.source.total && nothing(state));
    } catch (error) {
      if (signal.aborted) return;
      this.source = ranking({ hits: [], notices: [] });
      fill(this.heading);
      fill(this.cover, failure(error, waysOut(error, state)));
    }
    fill(this.notices, this.source.notices.map((text) => h("p", {}, text)));
    this.element.classList.toggle("ranked", isSearch(state));
    this.element.classList.toggle("takes-marks", takesMarks());
    this.element.setAttribute("aria-busy", "false");
    this.grid.show(this.source, { inPlace });
  }
}

function summary({ total, method }, state) {
  const [noun, plural] = state.match ? ["match", "matches"] : [isSearch(state) ? "result" : "picture"];
  const hasMore = method && total === wanted(state) && total < MOST_RESULTS;
  return [
    h("h1", { "aria-live": "polite" }, counted(total, noun, plural)),
    h("span", { class: "hint", title: method }, method ? `by ${method}` : state.match ? "verified by keypoints" : "newest first"),
    method === "tags" && facts.lacks.words && button("Search what they show", () => go({ method: "siglip2" }), { class: "link" }),
    hasMore && button("Show more", () => go({ k: Math.min(4 * total, MOST_RESULTS) }, { replace: true }), { class: "link" }),
  ];
}

const isNarrowed = (state) => FILTERS.some((name) => state[name]?.length);
const widen = (state) => isNarrowed(state) && button("Clear the filters", () => go(cleared(FILTERS)));

function nothing(state) {
  if (!facts.images) return message("picture", "The index is empty", commandLine("cbir index FOLDER"));
  if (state.match) {
    const similar = button("Find similar pictures instead", () => go({ match: "" }));
    return message("match", "No match", h("p", {}, "No other picture verifiably shows this."), similar, widen(state));
  }
  return message("search", "No pictures", isNarrowed(state) && h("p", {}, "None passes all the filters."), widen(state));
}

function waysOut(error, state) {
  if (!error.status) return button("Try again", () => location.reload());
  return [
    (state.method || state.versus || state.rerank) && button("Use the default method", () => go(cleared(["method", "versus", "rerank"]))),
    widen(state),
    isSearch(state) && button("Show all pictures", () => go(NO_SUBJECT)),
  ];
}

const panels = [new Panel(), new Panel()];
let shownSubject;

export const view = {
  element: h("div", { class: "panels" }, panels.map((panel) => panel.element)),
  /** The panel whose pictures the viewer steps through. */
  active: panels[0],

  show(state, signal) {
    const key = JSON.stringify({ ...state, ...cleared(["like", "unlike", "k", "method", "versus", "rerank", "stack", "one_per", "open"]) });
    const [inPlace, isCompared] = [key === shownSubject, Boolean(takesMarks() && state.versus)];
    [shownSubject, panels[1].element.hidden, this.active] = [key, !isCompared, panels[0]];
    if (!isSearch(state)) {
      const redraw = () => setTimeout(() => panels[0].grid.draw());
      return panels[0].show(listing(filters(state), signal, redraw), state, signal, inPlace);
    }
    const asked = subject(state);
    const methods = state.match ? [undefined] : [state.method ?? state.by, ...(isCompared ? [state.versus] : [])];
    const ask = async (method) => ranking(await post(state.match ? "match" : "search", { ...(await asked), method }, signal));
    return Promise.all(methods.map((method, at) => panels[at].show(ask(method), state, signal, inPlace)));
  },
};
