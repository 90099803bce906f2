// A grid that holds elements only for the tiles in view, so its memory does not grow with their number.

import { clamp, h, isTyping } from "./dom.js";

const TALLEST = 4e6; // Pixels. Browsers cap an element's height, so a taller grid has a scroll bar on a smaller scale.
const TRUE_SCALE = 1e5; // The pixels at either end of such a scroll bar that move the grid one to one.

export class Grid {
  #tiles = new Map(); // By path, or by place for a picture that is not known yet.
  #source = { total: 0, at() {}, placeOf: () => -1 };
  #offset = 0; // How far the grid is scrolled, in its own pixels.
  #top = 0; // The scroll position that goes with it.
  #focused = 0;
  #columns = 1;
  #pitch = 1;
  #height = 0;
  #timer;

  /** `makeTile(item)` gives an element, and `onKey(key, item)` tells whether it has used a key. */
  constructor(makeTile, onKey) {
    Object.assign(this, { makeTile, onKey, sheet: h("div", { class: "sheet", role: "list" }) });
    const listeners = { onscroll: () => this.#scrolled(), onkeydown: (event) => this.#pressed(event) };
    this.element = h("div", { class: "grid", tabindex: -1, ...listeners }, this.sheet);
    new ResizeObserver(() => this.#measure()).observe(this.element);
  }

  get source() {
    return this.#source;
  }

  /** Show `source.total` items. `source.at(place)` gives one, or nothing while it is on its way. */
  show(source, { inPlace }) {
    const hadFocus = this.sheet.contains(document.activeElement);
    this.#source = source;
    this.#focused = inPlace ? clamp(this.#focused, 0, source.total - 1) : 0;
    this.sheet.classList.toggle("moving", inPlace);
    if (!inPlace) this.#offset = 0;
    this.#measure();
    if (hadFocus) this.#focusedLink()?.focus({ preventScroll: true });
  }

  draw() {
    const first = Math.max(0, Math.floor(this.#offset / this.#pitch) - 1) * this.#columns;
    const last = Math.ceil((this.#offset + this.element.clientHeight) / this.#pitch + 0.5) * this.#columns;
    const [old, hadFocus] = [this.#tiles, this.element.contains(document.activeElement)];
    this.#tiles = new Map();
    for (let place = first; place < Math.min(last, this.#source.total); place++) {
      const item = this.#source.at(place);
      const key = item?.path ?? place;
      const tile = old.get(key) ?? this.sheet.appendChild(item ? this.makeTile(item) : h("div", { class: "tile" }));
      old.delete(key);
      this.#tiles.set(key, Object.assign(tile, { place }));
      tile.update?.(item);
      const [x, y] = [place % this.#columns, Math.floor(place / this.#columns)].map((each) => each * this.#pitch);
      tile.style.translate = `${x}px ${y - this.#offset + this.#top}px`;
      tile.querySelector("a")?.setAttribute("tabindex", place === clamp(this.#focused, first, last - 1) ? 0 : -1);
    }
    for (const tile of old.values()) {
      for (const image of tile.querySelectorAll("img")) image.removeAttribute("src"); // This abandons its request.
      tile.remove();
    }
    if (hadFocus && !this.sheet.contains(document.activeElement)) {
      (this.#focusedLink() ?? this.element).focus({ preventScroll: true });
    }
  }

  /** Scroll to a place, and give it the keyboard. */
  focus(place) {
    this.#focused = clamp(place, 0, this.#source.total - 1);
    const y = Math.floor(this.#focused / this.#columns) * this.#pitch;
    this.#scrollTo(clamp(this.#offset, y + this.#pitch - this.element.clientHeight, y));
    (this.#focusedLink() ?? this.element).focus({ preventScroll: true });
  }

  #focusedLink() {
    return [...this.#tiles.values()].find((tile) => tile.place === this.#focused)?.querySelector("a");
  }

  #measure() {
    const width = this.sheet.clientWidth;
    if (!width) return;
    const [rows, before] = [this.#offset / this.#pitch, this.#columns];
    this.#columns = Math.max(1, Math.round(width / getComputedStyle(this.sheet).getPropertyValue("--tile")));
    this.#pitch = width / this.#columns;
    this.#height = Math.ceil(this.#source.total / this.#columns) * this.#pitch;
    this.sheet.style.setProperty("--pitch", `${this.#pitch}px`);
    this.sheet.style.height = `${Math.min(this.#height, TALLEST)}px`;
    this.#scrollTo(((rows * before) / this.#columns) * this.#pitch);
  }

  #scrollTo(offset) {
    this.#offset = clamp(offset, 0, this.#height - this.element.clientHeight);
    this.element.scrollTop = this.#rescaled(this.#offset, this.#height, TALLEST);
    this.#top = this.element.scrollTop;
    this.draw();
  }

  /** A position on a length `from`, as one on a length `to`. */
  #rescaled(position, from, to) {
    if (this.#height <= TALLEST) return position;
    const middle = clamp(position - TRUE_SCALE, 0, from - 2 * TRUE_SCALE);
    return position + middle * ((to - 2 * TRUE_SCALE) / (from - 2 * TRUE_SCALE) - 1);
  }

  #scrolled() {
    const step = this.element.scrollTop - this.#top;
    if (!step) return;
    this.#top += step;
    // A wheel or a finger moves the grid by as much as it moved itself. Only a jump goes by the scroll bar's scale.
    const isSmall = this.#height > TALLEST && Math.abs(step) < 2 * this.element.clientHeight;
    this.#offset = isSmall ? this.#offset + step : this.#rescaled(this.#top, TALLEST, this.#height);
    this.sheet.classList.remove("moving");
    this.draw();
    clearTimeout(this.#timer);
    if (isSmall) this.#timer = setTimeout(() => this.#scrollTo(this.#offset), 200);
  }

  #pressed(event) {
    if (isTyping(event)) return;
    const place = event.target.closest(".tile")?.place ?? this.#focused;
    const [row, all] = [this.#columns, this.#source.total];
    const page = row * Math.max(1, Math.floor(this.element.clientHeight / this.#pitch));
    const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -row, ArrowDown: row, PageUp: -page, PageDown: page };
    const step = { ...steps, Home: -all, End: all }[event.key];
    this.#focused = place;
    if (step) this.focus(place + step);
    else if (!(this.#source.at(place) && this.onKey(event.key.toLowerCase(), this.#source.at(place)))) return;
    event.preventDefault();
  }
}
