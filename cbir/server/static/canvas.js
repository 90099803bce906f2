// Queries that are made by hand: colours, coloured boxes, a line drawing or a painting.

import { search } from "./address.js";
import { facts } from "./api.js";
import { $, button, clamp, commandLine, fill, h, iconButton } from "./dom.js";
import { boxOf } from "./stage.js";
import { keep } from "./uploads.js";

const MODES = {
  colors: { title: "Colours", hint: "Pick the colours that the picture should have. Pick one twice for more of it." },
  boxes: { title: "Boxes", hint: "Pick a colour, and drag a box where it should be.", descriptor: "visualseek" },
  sketch: { title: "Sketch", hint: "Draw the main outlines.", descriptor: "sketch", width: 0.9 },
  paint: { title: "Paint", hint: "Paint the picture roughly, in its colours.", descriptor: "wavelet", width: 11 },
};
const PALETTE = {
  red: "#d0312d", orange: "#ee8a2b", yellow: "#f2cf3a", lime: "#8bbf45", green: "#2f7a3a", teal: "#2a9d9a",
  sky: "#86bdea", blue: "#2456b0", purple: "#7a45a8", pink: "#ee9ab8", sand: "#d9bf94", brown: "#7a4e2d",
  white: "#f5f5f2", grey: "#8a8d91", black: "#17181a",
};

const dialog = $("#canvas");
const canvas = h("canvas", { width: 600, height: 450, onpointerdown: pressed, onpointermove: moved });
const relative = h("input", { type: "checkbox" });
const drawn = { colors: [], boxes: [], sketch: [], paint: [] }; // Each item has a colour, and the points of its drag.
let [mode, color] = ["colors", PALETTE.sky];

const boxes = () =>
  drawn.boxes
    .map(({ color, points }) => ({ color, box: boxOf(points[0], points.at(-1)) }))
    .filter(({ box }) => Math.min(box[2], box[3]) >= 2);

function pointOf({ clientX, clientY }) {
  const { left, top, width, height } = canvas.getBoundingClientRect();
  return [(clientX - left) / width, (clientY - top) / height].map((each) => Math.round(1000 * clamp(each, 0, 1)) / 10);
}

function pressed(event) {
  if (mode === "colors") return;
  canvas.setPointerCapture(event.pointerId);
  drawn[mode].push({ color: mode === "sketch" ? "#000000" : color, points: [pointOf(event)] });
  draw();
}

function moved(event) {
  if (!canvas.hasPointerCapture(event.pointerId)) return;
  drawn[mode].at(-1).points.push(pointOf(event));
  draw();
}

function draw() {
  const [pen, items] = [canvas.getContext("2d"), drawn[mode]];
  const fillBox = (fillStyle, box) => Object.assign(pen, { fillStyle }).fillRect(...box);
  pen.reset();
  pen.scale(canvas.width / 100, canvas.height / 100);
  if (mode === "colors") {
    items.forEach((item, at) => fillBox(item.color, [(100 * at) / items.length, 0, 100, 100]));
  } else if (mode === "boxes") {
    const area = ({ box }) => box[2] * box[3];
    for (const item of boxes().sort((one, other) => area(other) - area(one))) fillBox(item.color, item.box);
  } else {
    fillBox("white", [0, 0, 100, 100]);
    Object.assign(pen, { lineWidth: MODES[mode].width, lineCap: "round", lineJoin: "round" });
    for (const item of items) Object.assign(pen, { strokeStyle: item.color }).stroke(new Path2D(`M${item.points} l0,0`));
  }
  dialog.querySelector(".primary").disabled = !(mode === "boxes" ? boxes() : items).length || (Boolean(MODES[mode].width) && Boolean(lacking()));
}

const lacking = () => facts.lacks[MODES[mode].descriptor];

function pick(chosen) {
  color = chosen;
  if (mode === "colors") drawn.colors.push({ color });
  for (const swatch of dialog.querySelectorAll(".palette button")) swatch.ariaPressed = swatch.value === color;
  draw();
}

async function submit() {
  dialog.close();
  const by = !lacking() && facts.descriptors.find((name) => name.split(":")[0] === MODES[mode].descriptor);
  if (mode === "colors") search({ color: drawn.colors.map((item) => item.color).join() });
  else if (mode === "boxes") {
    search({ color: boxes().map((item) => `${item.color}@${item.box}`).join(), by, relative: by && relative.checked && 1 });
  } else search({ upload: await keep(await new Promise((resolve) => canvas.toBlob(resolve)), `${mode}.png`), by });
}

function show(chosen) {
  mode = chosen;
  const tab = ([name, { title }]) => button(title, () => show(name), { "aria-pressed": String(name === mode) });
  const swatch = ([name, value]) =>
    button("", () => pick(value), { value, title: name, "aria-label": name, style: { background: value }, "aria-pressed": String(value === color && mode !== "colors") });
  const other = h("input", { type: "color", value: color, "aria-label": "Another colour", onchange: () => pick(other.value) });
  const removing = (count) => () => {
    drawn[mode].splice(-count);
    draw();
  };
  fill(
    dialog,
    h("header", {}, h("div", { class: "segments" }, Object.entries(MODES).map(tab)), iconButton("close", "Close", () => dialog.close())),
    h("p", { class: "hint" }, MODES[mode].hint),
    canvas,
    mode !== "sketch" && h("div", { class: "palette" }, Object.entries(PALETTE).map(swatch), other),
    lacking() && h("div", { class: "needs" }, h("p", {}, MODES[mode].width ? "The index needs this first:" : "Boxes work best after:"), commandLine(lacking())),
    h(
      "footer",
      {},
      button("Undo", removing(1)),
      button("Clear", removing(Infinity)),
      mode === "boxes" && !lacking() && h("label", {}, relative, "Anywhere, in this order"),
      button("Search", submit, { symbol: "search", class: "primary" }),
    ),
  );
  dialog.querySelector(".segments [aria-pressed=true]").focus();
  draw();
}

export function openCanvas() {
  dialog.showModal();
  show(mode);
}
