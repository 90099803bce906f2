// The side panel of filters and methods, and the chips that show what is being asked.

import { NO_SUBJECT, cleared, go, isSearch, state } from "./address.js";
import { facts, thumbnail } from "./api.js";
import { $, counted, download, fill, h, iconButton, nameOf } from "./dom.js";
import { maskOf } from "./keywords.js";
import { preview } from "./uploads.js";

const fields = $("#controls form").elements;
const TEXTS = { from: "From", to: "Until", camera: "Camera", under: "In", tag: "Tag", near: "Near" };
const OPERATORS = { "=": "is", "!=": "is not", "~": "contains", "<": "<", "<=": "≤", ">": ">", ">=": "≥" };
const PARTS = { region: "Box", at: "Point", outline: "Outline", blobs: "Regions" };
const NO_LABELS = "path taken latitude longitude caption width height bytes".split(" ");
const CHOICES = "method versus rerank one_per grouping n space labels train test".split(" ");
const option = (value, text = value) => h("option", { value }, text);

export function showFacts() {
  const column = fields.column.value;
  fill(fields.column, Object.keys(facts.columns).map((name) => option(name)));
  fields.column.value = column in facts.columns ? column : Object.keys(facts.columns).at(-1);
  showOperators();
  showMethods(state());
  const groupings = Object.keys(facts.columns).filter((name) => name !== "path" && facts.columns[name] !== "list");
  const offer = (field, ...options) => (fill(fields[field], options).value = state()[field] ?? "");
  offer("one_per", option("", "Picture"), groupings.map((name) => option(name)));
  const labels = Object.keys(facts.columns).filter((name) => !NO_LABELS.includes(name));
  offer("labels", option("", "None"), option("folders", "The folders' names"), labels.map((name) => option(name)));
  fill($("#cameras"), facts.cameras.map((name) => option(name)));
  fill($("#folders"), facts.roots.map((name) => option(name)));
  fill($("#facts"), `${facts.indexes.map(nameOf).join(", ")} · ${counted(facts.images, "picture")}`);
  fill($("#no-metadata"), "Dates, cameras and places need ", h("code", {}, facts.lacks.metadata)).hidden = !facts.lacks.metadata;
  for (const name of ["from", "to", "camera", "near"]) fields[name].disabled = Boolean(facts.lacks.metadata);
  $("#search [name=text]").placeholder = facts.lacks.words ? "Search names and tags" : "Describe a picture";
}

function showOperators() {
  const isText = ["text", "list"].includes(facts.columns[fields.column.value]);
  const signs = isText ? ["~", "=", "!="] : ["=", "!=", "<", "<=", ">", ">="];
  fill(fields.operator, signs.map((sign) => option(sign, OPERATORS[sign])));
}

function showMethods(state) {
  for (const [name, none] of [["method", "Best for the search"], ["versus", "Nothing"], ["space", "The best"]]) {
    const methods = new Set([...facts.descriptors, state[name]].filter(Boolean));
    fill(fields[name], option("", none), [...methods].map((method) => option(method))).value = state[name] ?? "";
  }
}

export function showState(state) {
  showMethods(state);
  for (const name of [...Object.keys(TEXTS), ...CHOICES]) fields[name].value = state[name] ?? "";
  for (const name of ["stack", "approximate"]) fields[name].checked = Boolean(state[name]);
  const view = isSearch(state) && !state.match ? "search" : state.view;
  for (const part of document.querySelectorAll("[data-views]")) part.hidden = !part.dataset.views.split(" ").includes(view);
  fields.space.disabled = state.view === "groups" && Boolean(state.grouping);
  $("#search [name=text]").value = state.text ?? "";
  fill($("#chips"), !state.view && subjectChips(state), filterChips(state));
}

const chip = (kind, name, removal, ...content) =>
  h("div", { class: `chip ${kind}` }, content, iconButton("close", `Remove ${name}`, () => go(removal)));
const titled = (title, text) => h("span", {}, h("small", {}, title), h("b", {}, text));
const without = (state, name, value) => ({ [name]: state[name].filter((each) => each !== value) });

function subjectChips(state) {
  const { image, upload, color, text } = state;
  const part = Object.keys(PARTS).find((name) => state[name]?.length);
  const saveMask = async () => download("MASK.png", await maskOf(state));
  return [
    (image || upload) &&
      chip(
        "subject",
        "the picture",
        { ...NO_SUBJECT, text },
        h("button", { class: "example", "aria-label": "Open the query", onclick: () => go({ open: image ?? "-" }) }, example(state)),
        titled(state.match ? "Matches of" : "Similar to", nameOf(image ?? upload)),
      ),
    part &&
      chip(
        "",
        "the selection",
        cleared(Object.keys(PARTS)),
        titled(PARTS[part], part === "outline" ? "" : state[part]),
        part === "outline" && iconButton("save", "Save the command's MASK.png", saveMask),
      ),
    color &&
      chip(
        "subject",
        "the colours",
        NO_SUBJECT,
        h("span", { class: "swatches" }, swatches(color)),
        titled(state.relative ? "Anywhere" : "Search by", color.includes("@") ? "Coloured boxes" : "Colours"),
      ),
    text && chip("", "the words", image || upload ? { text: "" } : NO_SUBJECT, titled("Words", text)),
    ["like", "unlike"].map((kind) =>
      state[kind].map((path) =>
        chip(kind, `the mark of ${nameOf(path)}`, without(state, kind, path), h("img", { src: thumbnail(path), alt: `${kind} ${nameOf(path)}` })),
      ),
    ),
  ];
}

/** A search's colours side by side, or its boxes in their places with the smallest on top. */
function swatches(colors) {
  const found = [...colors.matchAll(/(#[\da-f]{6})(?:@([\d.]+),([\d.]+),([\d.]+),([\d.]+))?/gi)];
  return found
    .sort((one, other) => other[4] * other[5] - one[4] * one[5])
    .map(([, background, ...box]) => {
      const [left, top, width, height] = box.map((each) => `${each}%`);
      return h("i", { style: { background, ...(box[0] && { position: "absolute", left, top, width, height }) } });
    });
}

function example({ image, upload }) {
  const picture = h("img", { alt: "", src: image && thumbnail(image) });
  if (upload) preview(upload).then((src) => Object.assign(picture, { src }), () => {}); // The search shows the error.
  return picture;
}

function filterChips(state) {
  return [
    Object.entries(TEXTS).map(([name, title]) => state[name] && chip("", `the filter ${title}`, { [name]: "" }, titled(title, state[name]))),
    state.where.map((text) => chip("", text, without(state, "where", text), titled("Where", text))),
  ];
}

$("#controls form").addEventListener("change", ({ target: { name, type, value, checked } }) => {
  if (name === "column") showOperators();
  else if (type === "checkbox") go({ [name]: checked && 1 });
  else if (name !== "operator" && name !== "value") go({ [name]: value.trim() });
});

$("#controls form").addEventListener("submit", (event) => {
  event.preventDefault();
  const { column, operator, value } = fields;
  if (value.value.trim()) go({ where: [...state().where, column.value + operator.value + value.value.trim()] });
  value.value = "";
});

$("#options").addEventListener("click", () =>
  $("#options").setAttribute("aria-expanded", document.body.classList.toggle("with-controls")),
);
