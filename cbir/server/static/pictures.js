// The main view: the collection, or the results of one method or of two side by side.

import { FILTERS, NO_SUBJECT, cleared, go, isSearch } from "./address.js";
import { facts, get, post } from "./api.js";
import { button, commandLine, counted, failure, fill, h, message, retry, sentence, toast } from "./dom.js";
import { filters, subject, wanted } from "./keywords.js";
import { Tiles, sourceOf, takesMarks } from "./tiles.js";

const PAGE = 200;
const PAGES_KEPT = 12;
const MOST_RESULTS = 10_000;

/** The collection, fetched a page at a time as the grid asks for it. */
async function listing(keywords, signal, onPage) {
  async function ask(number) {
    const page = await get("list", { ...keywords, offset: number * PAGE, limit: PAGE }, signal);
    return { ...page, pictures: page.pictures.map(({ path, taken }) => ({ path, figure: taken?.slice(0, 10) })) };
  }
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
  function item(hit) {
    const { distance, matches, tagged, poor, status = "current" } = hit;
    const notes = [matches && `${matches} points`, tagged && "tagged", poor && "poor fit", status !== "current" && status];
    return { ...hit, figure: distance?.toFixed(3), note: notes.filter(Boolean).join(" · ") };
  }
  return { ...answer, ...sourceOf(hits.map(item)) };
}

/** One grid, with its heading. */
class Panel {
  heading = h("header");
  notices = h("div", { class: "notices" });
  cover = h("div", { class: "cover" });
  grid = new Tiles();
  element = h("section", { class: "panel" }, this.heading, this.notices, this.grid.element, this.cover);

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
    fill(this.notices, this.source.notices.map((text) => sentence(text)));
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
    h("span", { class: "hint", title: method }, method ? `by ${method}${state.approximate ? ", approximately" : ""}` : state.match ? "verified by keypoints" : "newest first"),
    method === "tags" && facts.lacks.words && button("Search what they show", () => go({ method: "siglip2" }), { class: "link" }),
    hasMore && button("Show more", () => go({ k: Math.min(4 * total, MOST_RESULTS) }, { replace: true }), { class: "link" }),
  ];
}

const isNarrowed = (state) => FILTERS.some((name) => state[name]?.length);
const widen = (state) => isNarrowed(state) && button("Clear the filters", () => go(cleared(FILTERS)));

function nothing(state) {
  if (!facts.images) return message("picture", "The index is empty", commandLine(facts.lacks.pictures));
  if (state.match) {
    const similar = button("Find similar pictures instead", () => go({ match: "" }));
    return message("match", "No match", h("p", {}, "No other picture verifiably shows this."), similar, widen(state));
  }
  return message("search", "No pictures", isNarrowed(state) && h("p", {}, "None passes all the filters."), widen(state));
}

function waysOut(error, state) {
  if (!error.status) return retry();
  return [
    state.approximate && button("Search exactly", () => go({ approximate: "" })),
    (state.method || state.versus || state.rerank) && button("Use the default method", () => go(cleared(["method", "versus", "rerank"]))),
    widen(state),
    isSearch(state) && button("Show all pictures", () => go(NO_SUBJECT)),
  ];
}

const panels = [new Panel(), new Panel()];
let shownSubject;

export const view = {
  element: h("div", { class: "panels" }, panels.map((panel) => panel.element)),

  show(state, signal) {
    const key = JSON.stringify({ ...state, ...cleared(["like", "unlike", "k", "method", "versus", "rerank", "stack", "approximate", "one_per", "open"]) });
    const [inPlace, isCompared] = [key === shownSubject, Boolean(takesMarks() && state.versus)];
    [shownSubject, panels[1].element.hidden, Tiles.active] = [key, !isCompared, panels[0].grid];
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
