// All that the page shows is in its address, after the #, so that reload and Back work.

const SUBJECT = "text image upload region at outline blobs match color relative like unlike by k".split(" ");
export const FILTERS = "from to camera under tag near where".split(" ");
const LISTS = ["like", "unlike", "where", "outline"];

export function state() {
  const found = Object.fromEntries(LISTS.map((name) => [name, []]));
  for (const [name, text] of new URLSearchParams(location.hash.slice(1))) {
    let value = text;
    try {
      if (text.startsWith('"')) value = JSON.parse(text);
    } catch {} // Typed by hand, and so meant as it stands.
    found[name] = LISTS.includes(name) ? [...found[name], value] : value;
  }
  return found;
}

/** The address of the present state with some changes. An empty value removes its key. */
export function link(changes) {
  const escaped = (text) =>
    encodeURIComponent(/^"|\p{Surrogate}/u.test(text) ? JSON.stringify(text) : text).replace(/%2[CF]/g, decodeURIComponent);
  const pairs = Object.entries({ ...state(), open: "", ...changes }).flatMap(([name, values]) =>
    [values].flat().filter(Boolean).map((value) => `${name}=${escaped(String(value))}`),
  );
  return `#${pairs.join("&")}`;
}

export function go(changes, { replace = false } = {}) {
  if (link(changes) === (location.hash || "#")) return;
  history[replace ? "replaceState" : "pushState"](null, "", link(changes));
  dispatchEvent(new Event("popstate"));
}

export const cleared = (names) => Object.fromEntries(names.map((name) => [name, ""]));
export const NO_SUBJECT = cleared(SUBJECT);
export const isSearch = (state) =>
  !state.view && Boolean(state.text || state.image || state.upload || state.color || state.like.length);

/** Start a new search within the same filters. The chosen methods stay only if both searches are of one kind. */
export function search(subject) {
  const kindOf = (each) => ["by", "blobs", "at", "color", "text"].find((name) => each[name]);
  const methods = kindOf(subject) === kindOf(state()) ? {} : cleared(["method", "versus"]);
  go({ ...NO_SUBJECT, ...methods, view: "", shelf: "", ...subject });
}

/** Mark a picture as `like` or `unlike`. */
export function mark(kind, path) {
  const without = (name) => state()[name].filter((each) => each !== path);
  go({ like: without("like"), unlike: without("unlike"), [kind]: [...without(kind), path] });
}
