// Groups, and an audit's findings: sets of pictures, of which the address names one as `shelf`.

import { go } from "./address.js";
import { Rail, answer, savePaths } from "./desk.js";
import { button, commandLine, counted, fill, h, message, sentence } from "./dom.js";
import { filters } from "./keywords.js";
import { Tiles, sourceOf } from "./tiles.js";

const TITLES = {
  leak: "Leaks", conflict: "Conflicts", mislabel: "Wrong labels", copy: "Copies", outlier: "Outliers", bright: "Overexposed",
};
const OTHER_IS = { leak: "A copy of this training picture:", copy: "A copy of:" };

/** The items with each key, in their order. */
function sorted(items, keyOf) {
  const sets = new Map();
  for (const item of items) sets.get(keyOf(item))?.push(item) ?? sets.set(keyOf(item), [item]);
  return [...sets];
}

function groupShelves({ pictures, periods }) {
  const shelves = sorted(pictures, (each) => each.group).map(([group, items]) => {
    const [first = "", last] = (periods[group] ?? []).map((time) => time.slice(0, 16).replace("T", " "));
    if (!group) return { name: "undated", title: "No date", about: "These do not say when they were taken", items, first };
    const period = first === last ? first.slice(11) : `${first.slice(11)} to ${last?.replace(first.slice(0, 11), "")}`;
    const about = first ? period : "The most typical first";
    return { name: `group-${group}`, title: first.slice(0, 10) || `Group ${group}`, about, items, first };
  });
  return shelves.sort((one, other) => other.first.localeCompare(one.first)); // Events go newest first, like pictures.
}

/** One picture's findings of one kind, as one item. */
function findingItem([path, found]) {
  const { kind, score, label, other_label, suggestion, reason, other } = found[0];
  const note = kind === "conflict" ? `${label} ≠ ${other_label}` : suggestion ? `${label} → ${suggestion}` : (reason ?? label);
  const remarks = [
    label && `Labelled ${label}${suggestion ? `, but probably ${suggestion}` : ""}.`,
    reason,
    other && (kind === "conflict" ? `Its copy is labelled ${other_label}:` : (OTHER_IS[kind] ?? "Its nearest neighbour:")),
  ];
  const others = found.map((each) => each.other).filter(Boolean);
  return { path, kind, note, others, figure: score.toFixed(2), remark: remarks.filter(Boolean).join(" ") };
}

const auditShelves = ({ findings, kinds }) =>
  sorted(findings, (each) => each.kind).map(([name, found]) => ({
    name,
    title: TITLES[name] ?? name[0].toUpperCase() + name.slice(1),
    about: kinds[name],
    items: sorted(found, (each) => each.path).map(findingItem),
  }));

const VIEWS = {
  groups: {
    route: "group",
    waiting: "Sorting the pictures into groups…",
    keywords: ({ grouping, n, space }) => ({ by: grouping, n, method: grouping ? undefined : space }),
    shelves: groupShelves,
    count: ({ method }, shelves) => counted(shelves.filter((each) => each.name !== "undated").length, method ? "group" : "event"),
    unchecked: () => [],
    nothing: () => message("search", "No pictures"),
  },
  audit: {
    route: "audit",
    waiting: "Checking every picture…",
    keywords: ({ labels, train, test, space }) => ({ labels, train, test, method: space }),
    shelves: auditShelves,
    count: ({ findings }) => counted(findings.length, "finding"),
    unchecked: ({ has_labels, has_split }) => [
      !has_labels && "Choose the labels to find wrong ones.",
      !has_split && "Name the training or test folder to find leaks.",
    ],
    nothing: () => message("done", "Nothing is amiss"),
  },
};

const [tiles, caption] = [new Tiles(), h("header")];
const rail = new Rail((at) => go({ shelf: shelves[at].name }));
const desk = h("div", { class: "desk shelves" }, rail.element, caption, tiles.element);
let [shown, shelves] = [null, []];

export const view = {
  element: h("section", { class: "review" }),

  async show(state, signal, version) {
    const kind = VIEWS[state.view];
    const keywords = { ...filters(state), ...kind.keywords(state) };
    const found = await answer(this.element, kind.waiting, { view: state.view, route: kind.route, keywords, version, signal });
    if (!found) return;
    if (found !== shown || !desk.isConnected) {
      [shown, shelves] = [found, kind.shelves(found)];
      const heading = h("h1", {}, kind.count(found, shelves));
      const unchecked = kind.unchecked(found).filter(Boolean).join(" ");
      fill(
        this.element,
        h("header", {}, heading, h("span", { class: "hint" }, `by ${found.method ?? "time and place"}`), commandLine(found.command)),
        h("div", { class: "notices" }, found.notices.map((text) => sentence(text)), unchecked && h("small", {}, unchecked)),
        shelves.length ? desk : kind.nothing(),
      );
      rail.show(shelves.map(({ title, items }) => ({ title, path: items[0].path, detail: counted(items.length, "picture") })));
    }
    desk.classList.toggle("ranked", state.view === "audit");
    if (shelves.length) showShelf(Math.max(0, shelves.findIndex((each) => each.name === state.shelf)));
  },
};

function showShelf(at) {
  const { name, title, about, items } = shelves[at];
  const save = () => savePaths(`${name}.txt`, items.map((item) => item.path));
  rail.mark(at);
  fill(caption, h("h2", {}, title), h("span", { class: "hint" }, about), button("Save the list", save, { symbol: "save" }));
  (Tiles.active = tiles).show(sourceOf(items), { inPlace: false });
}

rail.element.addEventListener("keydown", (event) => {
  const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (step) rail.step(step);
  else if (event.key === "ArrowRight") tiles.focus(0);
  else return;
  event.preventDefault();
});
