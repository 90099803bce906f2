// One picture, large, with its columns. The address names it as `open`, where "-" is the uploaded picture.

import { NO_SUBJECT, go, link, search, state } from "./address.js";
import { facts, get, thumbnail } from "./api.js";
import { $, button, fill, folderOf, h, iconButton, isTyping, nameOf, sizeOf } from "./dom.js";
import { Selector } from "./selecting.js";
import { Stage } from "./stage.js";
import { Tiles, shortcut } from "./tiles.js";
import { preview } from "./uploads.js";

const dialog = $("#viewer");
const stage = new Stage();
const selector = new Selector(stage);
const [title, details] = [h("h2"), h("aside")];
const previous = iconButton("left", "Previous", () => step(-1), { class: "step previous" });
const next = iconButton("right", "Next", () => step(1), { class: "step next" });
let [shown, place] = [undefined, -1];

stage.element.append(previous, next, selector.bar);
fill(dialog, h("header", {}, iconButton("close", "Close", () => go({})), title, selector.toolbar), stage.element, details);

async function step(by) {
  const { source } = Tiles.active;
  const item = place >= 0 && place + by >= 0 && place + by < source.total && (await source.fetched(place + by));
  if (item) go({ open: item.path }, { replace: true });
}

export async function showViewer(state) {
  const path = state.open;
  if (path === shown) return;
  shown = path;
  if (!path) {
    dialog.close();
    return place >= 0 && Tiles.active.focus(place);
  }
  if (!dialog.open) {
    fill(stage.picture);
    dialog.showModal();
    dialog.focus();
  }
  const [source, isUpload] = [Tiles.active?.source, path === "-"];
  const picture = isUpload ? { upload: state.upload } : { image: path };
  place = source?.placeOf(path) ?? -1;
  [previous.hidden, next.hidden] = [place <= 0, place < 0 || place === source.total - 1];
  fill(title, nameOf(isUpload ? (state.upload ?? "") : path));
  selector.show(picture, isUpload || path === state.image ? state : {});
  const hit = place >= 0 ? source.at(place) : {};
  try {
    const record = isUpload ? {} : (await get("list", { among: path })).pictures[0];
    const url = isUpload ? await preview(state.upload) : undefined;
    if (path !== shown) return;
    if (!record) throw new Error(`${path} is not in the index.`);
    stage.show({ path: record.path, url, size: record.width ? [record.width, record.height] : undefined });
    if (hit.outline) {
      const points = hit.outline.map(([x, y]) => [(100 * x) / record.width, (100 * y) / record.height]);
      stage.marks.append(h("polygon", { class: "found", points: points.join(" ") }));
    }
    fill(details, actions(picture, hit), finding(hit), columns(record, hit));
  } catch (error) {
    if (path !== shown) return;
    stage.show({ path });
    fill(details, h("p", { role: "alert" }, error.message), finding(hit));
  }
}

function actions(picture, hit) {
  const marking = (key, symbol, text) => button(text, () => shortcut(key, hit), { symbol });
  return h(
    "div",
    { class: "offers" },
    button("More like this", () => search(picture), { symbol: "search", class: "primary" }),
    button("Match", () => search({ ...picture, match: 1 }), { symbol: "match", title: "Find this very picture or object" }),
    "distance" in hit && [marking("g", "good", "Good"), marking("b", "bad", "Bad")],
  );
}

/** What an audit says of the picture, with the pictures that explain it. */
function finding({ kind, remark, others }) {
  const other = (path) => h("a", { href: link({ open: path }) }, h("img", { loading: "lazy", src: thumbnail(path), alt: "" }), path);
  return kind && h("div", { class: "finding" }, h("p", {}, h("span", { class: "badge spare" }, kind), " ", remark), others.map(other));
}

function columns({ path, width, height, bytes, latitude, longitude, ...others }, hit) {
  if (!path) return null;
  const narrowing = (text, filter) => h("a", { href: link({ ...NO_SUBJECT, view: "", shelf: "", ...filter }), title: "Show all such pictures" }, text);
  const shownAs = {
    taken: (time) => narrowing(time.replace("T", " "), { from: time.slice(0, 10), to: time.slice(0, 10) }),
    camera: (camera) => narrowing(camera, { camera }),
  };
  const value = (name, found) => {
    if (facts.columns[name] === "list") return found.map((each) => narrowing(each, { where: `${name}=${each}` }));
    return Object.hasOwn(shownAs, name) ? shownAs[name](found) : String(found);
  };
  const position = latitude != null && `${latitude.toFixed(5)},${longitude.toFixed(5)}`;
  const rows = [
    ["path", h("code", {}, path)],
    ["folder", narrowing(folderOf(path), { under: folderOf(path) })],
    ["size", [width && `${width} × ${height}`, bytes && sizeOf(bytes)].filter(Boolean).join(" · ")],
    ["file", hit.status !== "current" && hit.status],
    ["rank", hit.rank && [hit.rank, "distance" in hit && `distance ${hit.distance.toPrecision(4)}`, hit.matches && `${hit.matches} matching points`].filter(Boolean).join(" · ")],
    ...Object.entries(others).map(([name, found]) => [name, found !== null && value(name, found)]),
    ["place", position && narrowing(position, { near: `${position},1km` })],
  ];
  return h("dl", {}, rows.filter(([, content]) => content).map(([name, content]) => [h("dt", {}, name), h("dd", {}, content)]));
}

dialog.addEventListener("close", () => !dialog.open && state().open && go({}));
addEventListener("keydown", (event) => {
  if (!dialog.open || isTyping(event)) return;
  const key = event.key.toLowerCase();
  if (key === "arrowleft" || key === "arrowright") step(key === "arrowleft" ? -1 : 1);
  else if (!stage.pressed(key) && shown !== "-") shortcut(key, { path: shown });
});
