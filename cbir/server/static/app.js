// Shows whatever the address says, and starts the searches that can be made from anywhere.

import { go, isSearch, link, search, state } from "./address.js";
import { facts, get } from "./api.js";
import { openCanvas } from "./canvas.js";
import { showFacts, showState } from "./controls.js";
import { $, failure, fill, icon, isTyping, nameOf, retry, toast } from "./dom.js";
import { view as pictures } from "./pictures.js";
import { view as review } from "./review.js";
import { view as shelves } from "./shelves.js";
import { Tiles } from "./tiles.js";
import { keep } from "./uploads.js";
import { showViewer } from "./viewer.js";

const POLL_MS = 2000;
const VIEWS = new Map(Object.entries({ duplicates: review, bursts: review, groups: shelves, audit: shelves }));
let shown = {};

async function show() {
  const [now, key] = [state(), link({})];
  if (now.view && !VIEWS.has(now.view)) return go({ view: "" }, { replace: true });
  // A review is left alone when the index changes, since the user may be part of the way through it.
  const version = now.view && now.view === shown.name ? shown.version : facts.version;
  if (key !== shown.key || version !== shown.version) {
    shown.request?.abort();
    const [view, request] = [VIEWS.get(now.view) ?? pictures, new AbortController()];
    if (key !== shown.key) showState(now);
    for (const tab of document.querySelectorAll("nav [data-view]")) {
      tab.href = link({ view: tab.dataset.view, shelf: "" });
      tab.ariaCurrent = tab.dataset.view === (now.view ?? "") ? "page" : null;
    }
    const subject = now.view ?? now.text ?? nameOf(now.image ?? now.upload ?? "");
    document.title = subject ? `${subject} · cbir` : "cbir";
    if (!view.element.isConnected) fill($("#view"), view.element);
    shown = { key, request, version, name: now.view, done: view.show(now, request.signal, version) };
  }
  if (now.open) await shown.done;
  showViewer(state());
}

async function refresh() {
  const latest = await get("index");
  if (latest.version === facts.version) return;
  if (facts.version) toast("The index has been updated");
  Object.assign(facts, latest);
  showFacts();
  show();
}

async function searchByFile(file) {
  try {
    if (file) search({ upload: await keep(file) });
  } catch (error) {
    toast(error.message);
  }
}

$("#search").addEventListener("submit", (event) => {
  event.preventDefault();
  const [text, now] = [event.target.elements.text.value.trim(), state()];
  const refines = isSearch(now) && !now.match && (now.image || now.upload);
  if (refines) go({ text, method: "", versus: "", by: "" });
  else search({ text });
});
$("#search").addEventListener("keydown", (event) => {
  if (event.key !== "ArrowDown" || !Tiles.active?.element.isConnected) return;
  event.preventDefault();
  Tiles.active.focus(0);
});
$("#choose").addEventListener("click", () => $("#file").click());
$("#file").addEventListener("change", async ({ target }) => {
  await searchByFile(target.files[0]);
  target.value = "";
});
$("#draw").addEventListener("click", openCanvas);
addEventListener("paste", (event) => searchByFile(event.clipboardData.files[0]));
addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  $("#drop").hidden = false;
});
$("#drop").addEventListener("dragleave", () => ($("#drop").hidden = true));
addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  $("#drop").hidden = true;
  searchByFile(event.dataTransfer.files[0]);
});
addEventListener("keydown", (event) => {
  if (isTyping(event) || event.defaultPrevented || $("dialog[open]")) return;
  if (event.key === "/") $("#search [name=text]").select();
  else if (event.key.startsWith("Arrow") && event.target === document.body) Tiles.active?.focus(0);
  else return;
  event.preventDefault();
});

for (const element of document.querySelectorAll("[data-icon]")) element.prepend(icon(element.dataset.icon));
try {
  await refresh();
  const poll = () => document.hidden || refresh().catch(() => {}); // The user's next request shows any error.
  addEventListener("popstate", show);
  addEventListener("outdated", poll);
  setInterval(poll, POLL_MS);
} catch (error) {
  fill($("#view"), failure(error, retry()));
}
