// What the views are made of: templates, lists that keep their elements, pictures, and words.

import { fetchJpeg } from "../static/api.js";
import { $ } from "../static/dom.js";

const AIMING_MS = 1500;
const LONGEST_RECORDING = 1e8; // seconds; a later time is a date

// A copy of a template as `root`, with each of its parts by name.
export function build(template) {
  const root = $(template).content.firstElementChild.cloneNode(true);
  return { root, ...Object.fromEntries([...root.querySelectorAll("[data-part]")].map((each) => [each.dataset.part, each])) };
}

// Shows items through views, each a `root` and perhaps an `update`. A view lasts as long as its item's key.
export function keyedList(container, keyOf, create) {
  let views = new Map();
  return (items, ...context) => {
    const old = views;
    views = new Map(items.map((item) => [keyOf(item), old.get(keyOf(item)) ?? create(item, ...context)]));
    for (const [key, view] of old) {
      if (views.has(key)) continue;
      view.root.querySelectorAll("img").forEach(release);
      view.root.remove();
    }
    [...views.values()].forEach(({ root }, place) => {
      if (container.children[place] !== root) container.insertBefore(root, container.children[place] ?? null);
    });
    for (const item of items) views.get(keyOf(item)).update?.(item, ...context);
  };
}

// Writing the same text again would end a selection in it.
export function write(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// While a hand is on its way to a button, no frame may take the place of another.
let lastMove = -Infinity;
for (const kind of ["pointermove", "pointerdown", "touchmove"]) {
  addEventListener(kind, () => (lastMove = performance.now()), { passive: true });
}
export const isAiming = () => performance.now() - lastMove < AIMING_MS;

const pictures = new WeakMap();
const nearTheScreen = new IntersectionObserver(
  (entries) => entries.forEach((each) => pictures.get(each.target).setNear(each.isIntersecting)),
  { rootMargin: "300px" },
);

function release(image) {
  nearTheScreen.unobserve(image);
  URL.revokeObjectURL(image.src);
}

// It is fetched, since an <img> cannot send the token, and only when it is near the screen. `blob` is what it shows.
export class Picture {
  blob = null;
  #image;
  #wanted;
  #shown;
  #isNear = false;
  #isLoading = false;

  constructor(image) {
    this.#image = image;
    pictures.set(image, this);
    nearTheScreen.observe(image);
  }

  show(path) {
    this.#wanted = path;
    this.#load();
  }

  setNear(isNear) {
    this.#isNear = isNear;
    this.#load();
  }

  async #load() {
    const path = this.#wanted;
    if (!this.#isNear || this.#isLoading || path === this.#shown) return;
    this.#isLoading = true;
    try {
      const blob = await fetchJpeg(path);
      if (!this.#image.isConnected) return;
      URL.revokeObjectURL(this.#image.src);
      [this.#image.src, this.blob, this.#shown] = [URL.createObjectURL(blob), blob, path];
    } catch (error) {
      if (!error.mayPass) this.#shown = path; // it is gone; any other failure is tried again at the next `show`
    } finally {
      this.#isLoading = false;
    }
  }
}

export function address(path, values) {
  return `${path}?${new URLSearchParams(Object.entries(values).filter(([, value]) => value != null))}`;
}

export const labelText = (label) => label ?? "none of these";
export const stateText = (row) => (row.reason ? `unknown: ${row.reason}` : labelText(row.label));
export const percent = (share) => `${Math.round(100 * share)}%`;

export function when(seconds) {
  if (seconds < LONGEST_RECORDING) return `${Math.floor(seconds / 60)}:${(seconds % 60).toFixed(1).padStart(4, "0")}`;
  const date = new Date(1000 * seconds);
  if (date.toDateString() === new Date().toDateString()) return date.toLocaleTimeString();
  return date.toLocaleString([], { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
}
