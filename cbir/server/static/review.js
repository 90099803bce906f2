// Duplicates and bursts: flip between a group's files, and save a list of those that can go.

import { go } from "./address.js";
import { Rail, answer, savePaths } from "./desk.js";
import { $, button, commandLine, counted, fill, h, isTyping, message, nameOf, sentence, sizeOf } from "./dom.js";
import { filters } from "./keywords.js";
import { Stage } from "./stage.js";

const [stage, rail] = [new Stage(), new Rail(showGroup)];
const [files, tally] = [h("div", { class: "files" }), h("span", { class: "hint" })];
const saveButton = button("Save the list", save, { symbol: "save", class: "primary" });
let [groups, listed, isBursts, groupAt, fileAt] = [[], new Set(), false, 0, 0];

export const view = {
  element: h("section", { class: "review" }),

  async show(state, signal, version) {
    isBursts = state.view === "bursts";
    const keywords = { ...filters(state), bursts: isBursts, similar: !isBursts && Boolean(state.similar) };
    const found = await answer(this.element, `Looking for ${state.view}…`, { view: state.view, route: "duplicates", keywords, version, signal });
    if (!found) return;
    if (found.groups !== groups) groupAt = 0;
    // The ticks stay with the answer, so they outlast a visit to another view.
    [groups, listed] = [found.groups, (found.listed ??= new Set(found.groups.flatMap((group) => group.spare)))];
    const similar = h("input", { type: "checkbox", checked: keywords.similar, onchange: () => go({ similar: similar.checked && 1 }) });
    const none = isBursts ? "No shots were taken within moments of each other." : "No picture is a copy of another.";
    fill(
      this.element,
      h(
        "header",
        {},
        h("h1", {}, counted(groups.length, isBursts ? "burst" : "group")),
        groups.length && tally,
        !isBursts && h("label", {}, similar, "With look-alikes"),
        commandLine(found.command),
        groups.length && saveButton,
      ),
      h("div", { class: "notices" }, found.notices.map((text) => sentence(text))),
      groups.length ? h("div", { class: "desk" }, rail.element, stage.element, files) : message("done", `No ${state.view}`, h("p", {}, none)),
    );
    rail.show(groups.map(({ paths }) => ({ path: paths[0], title: nameOf(paths[0]), detail: counted(paths.length, isBursts ? "shot" : "file") })));
    if (groups.length) showGroup(groupAt);
  },
};

function showGroup(at) {
  rail.mark((groupAt = at));
  fill(files, groups[at].copies.map(card));
  showFile(0, false);
  showTally();
}

function card({ path, width, height, bytes, status, reason }, at) {
  function tick({ target }) {
    listed[target.checked ? "add" : "delete"](path);
    showTally();
  }
  const badge = isBursts ? (at ? `shot ${at + 1}` : "sharpest") : status;
  return h(
    "div",
    { class: "file" },
    h(
      "button",
      { onclick: () => showFile(at, true) },
      h("span", {}, h("span", { class: `badge ${status}` }, badge), h("b", {}, nameOf(path))),
      h("small", {}, `${width} × ${height} · ${sizeOf(bytes)}`),
      h("small", { class: "path" }, path),
      h("span", { class: "reason" }, reason),
    ),
    (isBursts || status === "spare") && h("label", {}, h("input", { type: "checkbox", checked: listed.has(path), onchange: tick }), "On the list"),
  );
}

function showFile(at, keepView) {
  const { copies } = groups[groupAt];
  fileAt = (at + copies.length) % copies.length;
  const { path, width, height } = copies[fileAt];
  [...files.children].forEach((each, place) => each.setAttribute("aria-current", place === fileAt));
  files.children[fileAt].scrollIntoView({ block: "nearest", inline: "nearest" });
  // Each is drawn as large as the largest, so that the same detail stays in the same place.
  const scale = Math.max(...copies.flatMap((copy) => [copy.width, copy.height])) / Math.max(width, height);
  stage.show({ path, size: [width * scale, height * scale], keepView });
}

function showTally() {
  const chosen = groups.flatMap((group) => group.copies).filter((copy) => listed.has(copy.path));
  const bytes = chosen.reduce((sum, copy) => sum + copy.bytes, 0);
  fill(tally, `${counted(chosen.length, "file")} on the list`, bytes && `, ${sizeOf(bytes)}`);
  saveButton.disabled = !chosen.length;
}

function save() {
  const paths = groups.flatMap((group) => group.paths).filter((path) => listed.has(path));
  savePaths(isBursts ? "shots.txt" : "spare.txt", paths);
}

addEventListener("keydown", (event) => {
  if (!files.isConnected || isTyping(event) || $("dialog[open]")) return;
  const [across, down] = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key] ?? [];
  if (across) showFile(fileAt + across, true);
  else if (down) rail.step(down);
  else if (!stage.pressed(event.key.toLowerCase())) return;
  event.preventDefault();
});
