// A picture that can be zoomed, moved and drawn on. Places on it are percentages of its width and height.

import { address, thumbnail } from "./api.js";
import { button, clamp, fill, h, message } from "./dom.js";

const PREVIEW = 2048;
const MOST_ZOOM = 8;

export class Stage {
  /** If set, a drag calls this with the points so far, and does not move the picture. */
  onDraw = null;
  #size = [1, 1];
  #zoom = 0; // Screen pixels for each of the picture's. 0 fits it in the stage.
  #centre = [0.5, 0.5];
  #pointers = new Map();
  #points = [];
  #wanted = null;

  constructor() {
    this.picture = h("div", { class: "pixels" });
    this.marks = h("svg", { class: "marks", viewBox: "0 0 100 100", preserveAspectRatio: "none" });
    this.frame = h("div", { class: "frame" }, this.picture, this.marks);
    this.zoomButton = button("", () => this.toggleZoom(), { class: "zoom", title: "Fit or 100% (Z)" });
    this.surface = h(
      "div",
      {
        class: "surface",
        onpointerdown: (event) => this.#pressed(event),
        onpointermove: (event) => this.#moved(event),
        onlostpointercapture: (event) => this.#pointers.delete(event.pointerId),
        ondblclick: (event) => this.onDraw || this.toggleZoom(event),
        onwheel: (event) => {
          event.preventDefault();
          this.#zoomTo(this.#scale * Math.exp(-event.deltaY / (event.ctrlKey ? 100 : 400)), event);
        },
      },
      this.frame,
    );
    this.note = h("span", { class: "note" });
    this.element = h("div", { class: "stage" }, this.surface, this.zoomButton, this.note);
    new ResizeObserver(() => this.#place()).observe(this.element);
  }

  /** Show an indexed `path`, or else a `url`. Without a `size`, the picture's own is used. */
  show({ path, url, size, keepView = false }) {
    if (!keepView) [this.#zoom, this.#centre] = [0, [0.5, 0.5]];
    this.#wanted = { path, size, rank: -1, loading: new Set() };
    this.#size = size ?? this.#size;
    fill(this.note);
    // When flipping between copies, a blurred thumbnail in between would hide their differences.
    if (!keepView) {
      fill(this.picture);
      this.#load(url ?? thumbnail(path), 0);
    }
    this.#place();
  }

  /** Load one rendering. It replaces any of a lower rank. */
  async #load(src, rank) {
    const wanted = this.#wanted;
    if (wanted.loading.has(rank)) return;
    wanted.loading.add(rank);
    const image = h("img", { src, alt: "", draggable: "false" });
    const isRead = await image.decode().then(() => true, () => false);
    if (wanted !== this.#wanted || rank < wanted.rank) return;
    if (isRead) {
      [wanted.rank, this.#size] = [rank, wanted.size ?? [image.naturalWidth, image.naturalHeight]];
      fill(this.picture, image);
      this.#place();
    } else {
      if (wanted.rank < 0) fill(this.picture, message("picture", "No picture"));
      if (rank) fill(this.note, "The file is out of reach, or cannot be read");
    }
  }

  toggleZoom(event) {
    this.#zoomTo(this.#zoom ? 0 : 1, event);
  }

  /** Act on a key, and tell whether it was one of ours. */
  pressed(key) {
    if (key === "z") this.toggleZoom();
    else if ("+=-".includes(key)) this.#zoomTo(this.#scale * (key === "-" ? 1 / 1.5 : 1.5));
    else return false;
    return true;
  }

  get #fit() {
    const { clientWidth, clientHeight } = this.element;
    return Math.min(clientWidth / this.#size[0], clientHeight / this.#size[1], 3) * devicePixelRatio;
  }

  get #scale() {
    return this.#zoom || this.#fit;
  }

  /** Zoom, keeping in place what is under the pointer. */
  #zoomTo(zoom, pointer) {
    const before = this.#scale;
    this.#zoom = zoom < 1 && zoom <= this.#fit ? 0 : Math.min(zoom, MOST_ZOOM * devicePixelRatio);
    const anchor = pointer ? this.#pointOf(pointer).map((each) => each / 100) : this.#centre;
    this.#centre = this.#centre.map((each, axis) => anchor[axis] + ((each - anchor[axis]) * before) / this.#scale);
    this.#place();
  }

  #place() {
    const room = [this.element.clientWidth, this.element.clientHeight];
    if (!room[0] || !this.#wanted) return;
    const sides = this.#size.map((side) => (side * this.#scale) / devicePixelRatio);
    const [left, top] = sides.map((side, axis) => {
      const half = Math.min(0.5, room[axis] / side / 2);
      this.#centre[axis] = clamp(this.#centre[axis], half, 1 - half);
      return `${Math.round(room[axis] / 2 - this.#centre[axis] * side)}px`;
    });
    Object.assign(this.frame.style, { left, top, width: `${sides[0]}px`, height: `${sides[1]}px` });
    this.zoomButton.textContent = this.#zoom ? `${Math.round(100 * this.#zoom)}%` : "Fit";
    const needsAll = Math.max(...this.#size) <= PREVIEW || (this.#zoom && Math.max(...this.#size) * this.#zoom > PREVIEW);
    const { path } = this.#wanted;
    if (path) this.#load(address("picture", { image: path, size: needsAll ? 0 : PREVIEW }), needsAll ? 2 : 1);
  }

  #pointOf({ clientX, clientY }) {
    const { left, top, width, height } = this.frame.getBoundingClientRect();
    return [(clientX - left) / width, (clientY - top) / height].map((each) => Math.round(1000 * clamp(each, 0, 1)) / 10);
  }

  #pressed(event) {
    this.surface.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, event);
    this.onDraw?.((this.#points = [this.#pointOf(event)]));
  }

  #moved(event) {
    const before = this.#pointers.get(event.pointerId);
    if (!before) return;
    const other = [...this.#pointers.set(event.pointerId, event).values()].find((each) => each !== event);
    if (other) {
      const gap = (one) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY) || 1;
      this.#zoomTo((this.#scale * gap(event)) / gap(before), other);
    } else if (this.onDraw) {
      this.#points.push(this.#pointOf(event));
      this.onDraw(this.#points);
    } else {
      this.#centre[0] -= (event.clientX - before.clientX) / this.frame.clientWidth;
      this.#centre[1] -= (event.clientY - before.clientY) / this.frame.clientHeight;
      this.#place();
    }
  }
}

/** The X, Y, W and H of the box between two points. */
export const boxOf = ([x0, y0], [x1, y1]) =>
  [Math.min(x0, x1), Math.min(y0, y1), Math.abs(x1 - x0), Math.abs(y1 - y0)].map((each) => Number(each.toFixed(1)));
