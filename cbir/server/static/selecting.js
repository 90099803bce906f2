// The viewer's tools for searching by a part of a picture: a point, a box, an outline, or Blobworld's regions.

import { search } from "./address.js";
import { facts, post } from "./api.js";
import { button, commandLine, fill, h } from "./dom.js";
import { boxOf } from "./stage.js";
import { kept } from "./uploads.js";

const TOOLS = {
  move: ["Move", ""],
  point: ["Point", "Click an object, to find its colour elsewhere."],
  box: ["Box", "Drag a box around what you want to find."],
  outline: ["Outline", "Draw around what you want to find."],
  blobs: ["Regions", "Choose the regions that results must have."],
};
const MOST_CORNERS = 80; // An outline is part of the address.
const numbers = (text) => text.split(",").map(Number);
const corners = (outline) => outline.join().match(/[^,]+,[^,]+/g).map(numbers);

export class Selector {
  toolbar = h("div", { class: "segments", role: "group", "aria-label": "Tools" });
  bar = h("div", { class: "selection" });

  constructor(stage) {
    this.stage = stage;
  }

  /** Start on a picture, `{image}` or `{upload}`, showing any selection that the page's `state` has made in it. */
  show(picture, { region, at, outline, blobs } = {}) {
    [this.picture, this.segmentation] = [picture, null];
    const [tool, part] = region ? ["box", { region }] : at ? ["point", { at }] : blobs ? ["blobs", { blobs }] : [];
    this.#choose(tool ?? (outline?.length ? "outline" : "move"), part ?? (outline?.length ? { outline } : null));
  }

  #choose(tool, part = null) {
    this.tool = tool;
    const hadFocus = this.toolbar.contains(document.activeElement);
    const tools = Object.entries(TOOLS).map(([name, [text]]) =>
      button(text, () => this.#choose(name), { symbol: name, "aria-label": text, "aria-pressed": String(name === tool) }),
    );
    fill(this.toolbar, tools);
    if (hadFocus) this.toolbar.querySelector("[aria-pressed=true]").focus();
    this.stage.onDraw = tool === "move" ? null : (points) => this.#drawn(points);
    this.stage.element.classList.toggle("drawing", tool !== "move");
    this.#select(part);
    if (tool === "blobs" && !this.segmentation) this.#segment();
  }

  async #segment() {
    const { picture } = this;
    try {
      const found = await post("blobs", { image: picture.image ?? (await kept(picture.upload)) });
      if (picture !== this.picture) return;
      this.segmentation = found;
      this.#select(this.part);
    } catch (error) {
      fill(this.bar, h("p", { role: "alert" }, error.message));
    }
  }

  #drawn(points) {
    const box = boxOf(points[0], points.at(-1));
    if (this.tool === "point") this.#select({ at: points.at(-1).join() });
    if (this.tool === "box") this.#select(box[2] && box[3] ? { region: box.join() } : null);
    if (this.tool === "outline") {
      const some = points.filter((_, at) => at % Math.ceil(points.length / MOST_CORNERS) === 0);
      this.#select(some.length > 2 ? { outline: [some.join()] } : null);
    }
    if (this.tool === "blobs" && this.segmentation && points.length === 1) {
      const along = (items, percent) => items[Math.min(items.length - 1, Math.floor((items.length * percent) / 100))];
      this.#toggle(along(along(this.segmentation.labels, points[0][1]), points[0][0]));
    }
  }

  get #chosenBlobs() {
    return this.part?.blobs.match(/\d+/g)?.map(Number) ?? [];
  }

  #toggle(number) {
    const chosen = new Set(this.#chosenBlobs);
    if (number && !chosen.delete(number)) chosen.add(number);
    this.#select(chosen.size ? { blobs: [...chosen].sort((a, b) => a - b).join(" and ") } : null);
  }

  #select(part) {
    this.part = part;
    const focused = [...this.bar.children].indexOf(document.activeElement);
    fill(this.stage.marks, this.tool === "blobs" ? this.#blobMarks() : part && this.#marks(part));
    fill(this.bar, this.tool !== "move" && this.#offers(part)).children[focused]?.focus();
  }

  #marks({ region, at, outline }) {
    if (at) return ["point-edge", "point"].map((kind) => h("path", { class: kind, d: `M${at}h0.001` }));
    const [x, y, width, height] = region ? numbers(region) : [];
    const shape = region ? `M${x},${y}h${width}v${height}h${-width}z` : `M${outline}z`;
    return [h("path", { class: "shade", d: `M0,0H100V100H0z${shape}` }), h("path", { class: "edge", d: shape })];
  }

  #blobMarks() {
    if (!this.segmentation) return [];
    const [{ labels }, chosen] = [this.segmentation, this.#chosenBlobs];
    let [edges, shade] = ["", ""];
    labels.forEach((line, y) =>
      line.forEach((label, x) => {
        if (x && label !== line[x - 1]) edges += `M${x},${y}v1`;
        if (y && label !== labels[y - 1][x]) edges += `M${x},${y}h1`;
        if (chosen.length && !chosen.includes(label)) shade += `M${x},${y}h1v1h-1z`;
      }),
    );
    const transform = `scale(${100 / labels[0].length} ${100 / labels.length})`;
    return [h("path", { class: "shade", d: shade, transform }), h("path", { class: "edge", d: edges, transform })];
  }

  #offers(part) {
    const { tool, picture } = this;
    if (tool === "blobs" && !this.segmentation) return h("p", {}, "Finding the regions…");
    const lacking = tool === "blobs" && facts.lacks.blobworld;
    const region = part?.outline ? bounds(corners(part.outline)) : part?.region;
    const blob = ({ number, color }) =>
      h(
        "button",
        { class: "blob", "aria-pressed": String(this.#chosenBlobs.includes(number)), onclick: () => this.#toggle(number) },
        h("i", { style: { background: color } }),
        String(number),
      );
    // The same selections by keyboard.
    const [name, form] = { point: ["at", "X,Y"], box: ["region", "X,Y,W,H"] }[tool] ?? [];
    const onchange = ({ target }) => this.#select(target.value ? { [name]: target.value.replace(/[\s%]/g, "") } : null);
    return [
      tool === "blobs" && this.segmentation.blobs.map(blob),
      !part && !lacking && h("p", {}, TOOLS[tool][1]),
      name && h("input", { value: part?.[name], placeholder: `${form} in %`, "aria-label": `${form} in percent`, onchange }),
      lacking && [h("p", {}, "To search by regions:"), commandLine(lacking)],
      part && !lacking && button("Search for this part", () => search({ ...picture, ...part }), { symbol: "search", class: "primary" }),
      region && button("Match it", () => search({ ...picture, region, match: 1 }), { symbol: "match" }),
    ];
  }
}

function bounds(points) {
  const extreme = (pick) => [0, 1].map((axis) => pick(...points.map((point) => point[axis])));
  return boxOf(extreme(Math.min), extreme(Math.max)).join();
}
