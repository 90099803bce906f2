// Duplicates and bursts: flip between a group's files, and save a list of those that can go.

import { go, state } from "./address.js";
import { bytesOf, post, thumbnail } from "./api.js";
import { button, commandLine, counted, download, failure, fill, h, isTyping, message, nameOf, sizeOf } from "./dom.js";
import { filters } from "./keywords.js";
import { Stage } from "./stage.js";

const GROUPS_AT_ONCE = 200;
const stage = new Stage();
const [list, files, tally] = [h("nav", { class: "groups", "aria-label": "Groups" }), h("div", { class: "files" }), h("span", { class: "hint" })];
const saveButton = button("Save the list", save, { symbol: "save", class: "primary" });
let [groups, listed, isBursts, groupAt, fileAt] = [[], new Set(), false, 0, 0];
let found = {}; // The last answer, since finding groups can take minutes.

export const view = {
  element: h("section", { class: "review" }),

  async show(state, signal, version) {
    isBursts = state.view === "bursts";
    const keywords = { ...filters(state), bursts: isBursts, similar: !isBursts && Boolean(state.similar) };
    const key = JSON.stringify([keywords, version]);
    groups = [];
    if (found.key !== key) {
      fill(this.element, message(null, `Looking for ${state.view}…`, h("p", {}, "In a large collection, this takes a while.")));
      try {
        found = { key, ...(await post("duplicates", keywords, signal)) };
      } catch (error) {
        return signal.aborted || fill(this.element, failure(error));
      }
      [listed, groupAt] = [new Set(found.groups.flatMap((group) => group.spare)), 0];
    }
    groups = found.groups;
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
      h("div", { class: "notices" }, found.notices.map((text) => h("p", {}, text))),
      groups.length ? h("div", { class: "desk" }, list, stage.element, files) : message("done", `No ${state.view}`, h("p", {}, none)),
    );
    fill(list);
    if (groups.length) showGroup(groupAt);
  },
};

function listGroups(upTo) {
  for (let at = list.children.length; at < Math.min(groups.length, upTo); at++) {
    const { paths } = groups[at];
    const picture = h("img", { src: thumbnail(paths[0]), alt: "", loading: "lazy" });
    const text = h("span", {}, h("b", {}, nameOf(paths[0])), h("small", {}, counted(paths.length, isBursts ? "shot" : "file")));
    list.append(h("button", { onclick: () => showGroup(at) }, picture, text));
  }
}

function showGroup(at) {
  listGroups(at + GROUPS_AT_ONCE);
  list.children[groupAt]?.removeAttribute("aria-current");
  list.children[(groupAt = at)].setAttribute("aria-current", "true");
  list.children[at].scrollIntoView({ block: "nearest", inline: "nearest" });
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
  // As lines, a name with a line break would name other files.
  const end = paths.some((path) => /[\r\n]/.test(path)) ? "\0" : "\n";
  download(isBursts ? "shots.txt" : "spare.txt", new Blob(paths.map((path) => bytesOf(path + end))));
}

list.addEventListener("scroll", () => {
  const isNearEnd = list.scrollHeight - list.scrollTop < 2 * list.clientHeight && list.scrollWidth - list.scrollLeft < 2 * list.clientWidth;
  if (isNearEnd) listGroups(list.children.length + GROUPS_AT_ONCE);
});

addEventListener("keydown", (event) => {
  if (!state().view || !groups.length || isTyping(event) || document.querySelector("dialog[open]")) return;
  const [across, down] = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key] ?? [];
  if (across) showFile(fileAt + across, true);
  else if (down) groups[groupAt + down] && showGroup(groupAt + down);
  else if (!stage.pressed(event.key.toLowerCase())) return;
  event.preventDefault();
});
