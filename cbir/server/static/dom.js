// Building elements. Text only ever becomes text nodes, so no name or caption can be taken for markup.

const ICONS = {
  search: "M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14m5 12 4.5 4.5",
  picture: "M6 4h12a2 2 0 0 1 2 2v12a2 2 0 0 1-2 2H6a2 2 0 0 1-2-2V6a2 2 0 0 1 2-2M4 17l5-5 4 4 2.5-2.5L20 18M15 8.5v.1",
  brush: "M12 3.5s6.5 6.5 6.5 11a6.5 6.5 0 0 1-13 0C5.5 10 12 3.5 12 3.5M9 15a3 3 0 0 0 3 3",
  sliders: "M4 7h9m4 0h3M4 17h3m4 0h9M15 4.5v5M9 14.5v5",
  plus: "M12 5v14M5 12h14",
  close: "m6 6 12 12M18 6 6 18",
  good: "M8 10v10H4V10zl4-7q2.5.5 2 3l-.5 3H19q1.8.3 1.5 2l-1.7 7.5Q18.4 20 17 20H8",
  bad: "M8 14V4H4v10zl4 7q2.5-.5 2-3l-.5-3H19q1.8-.3 1.5-2l-1.7-7.5Q18.4 4 17 4H8",
  left: "m15 5-7 7 7 7",
  right: "m9 5 7 7-7 7",
  copy: "M9 9h11v11H9zM15 5V4H4v11h1",
  save: "M12 4v11m-5-5 5 5 5-5M5 20h14",
  move: "M12 3v18M3 12h18M9.5 5.5 12 3l2.5 2.5m-5 13L12 21l2.5-2.5m-9-9L3 12l2.5 2.5m13-5L21 12l-2.5 2.5",
  point: "M12 6a6 6 0 1 0 0 12 6 6 0 0 0 0-12m0-3v3m0 12v3m-9-9h3m12 0h3m-9 0v.1",
  box: "M4 8V4h4m8 0h4v4m0 8v4h-4m-8 0H4v-4",
  outline: "M7 15C1 11 5 4 13 4s10 10 1 12q-4 .5-7-1c-2 3 2 3 1 6",
  blobs: "M4 4h16v16H4zm0 9q7-5 16-2m-9-.5q3 5 0 9.5",
  match: "M4 4h11v11H4zm15 5h1v11H9v-1",
  warning: "M12 4 2.5 20h19zm0 6v4.5m0 2.7v.1",
  done: "m5 13 4.5 4.5L19 7",
};

/** An element. `on...` attributes are listeners, and `style` is an object. Children that are false are left out. */
export function h(tag, attributes = {}, ...children) {
  const isSvg = ["svg", "path", "polygon"].includes(tag);
  const element = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

export const $ = (selector) => document.querySelector(selector);
export const icon = (name) =>
  h("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, h("path", { d: ICONS[name] }));
export const button = (text, onclick, { symbol, ...attributes } = {}) =>
  h("button", { type: "button", onclick, ...attributes }, symbol && icon(symbol), text && h("span", {}, text));
export const iconButton = (symbol, label, onclick, attributes = {}) =>
  button("", onclick, { symbol, title: label, "aria-label": label, class: "quiet", ...attributes });

export const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
export const counted = (count, noun, plural = `${noun}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? noun : plural}`;
export const nameOf = (path) => path.split("/").pop();
export const folderOf = (path) => path.slice(0, Math.max(0, path.lastIndexOf("/"))) || ".";
export const sizeOf = (bytes) => (bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} kB` : `${(bytes / 1e6).toFixed(1)} MB`);
/** Whether a key press belongs to a field or to the browser, and so is no shortcut. */
export const isTyping = (event) =>
  event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input:not([type=checkbox]), select");

let toastTimer;
export function toast(text) {
  fill($("#toast"), text).togglePopover(true);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => $("#toast").togglePopover(false), 2500);
}

/** A shell command, with a button that copies it. */
export function commandLine(command) {
  const code = h("code", { title: command }, command);
  async function copy() {
    getSelection().selectAllChildren(code);
    // The clipboard's own interface is missing when the page comes from another machine.
    await (navigator.clipboard?.writeText(command) ?? document.execCommand("copy"));
    toast("Copied");
  }
  return h("div", { class: "command" }, code, iconButton("copy", "Copy the command", copy));
}

/** A message of cbir's, with what it puts between backticks as code. */
export const sentence = (text, attributes) =>
  h("p", attributes, text.split(/`(.+?)`/s).map((part, at) => (at % 2 ? h("code", {}, part) : part)));

/** What stands in place of results: a heading, and an explanation. */
export const message = (symbol, heading, ...details) =>
  h("div", { class: "message" }, symbol ? icon(symbol) : h("div", { class: "spinner" }), h("h2", {}, heading), details);

/** An error's message, in which a closing command is set apart. */
export function failure(error, ...actions) {
  const [, text, command] = error.message.match(/^(.*?:) (cbir index .*)$/s) ?? [null, error.message];
  const heading = { 0: "The server does not answer", 409: "The index cannot do that yet" }[error.status];
  const details = [sentence(text, { role: "alert" }), command && commandLine(command), h("div", { class: "row" }, actions)];
  return message("warning", heading ?? "That did not work", details);
}

export const retry = () => button("Try again", () => location.reload());

export function download(name, blob) {
  const link = h("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 10_000);
}
