// Rows that share the player's time axis, its playhead and its in and out points. A press or a drag on any of them scrubs.

import { h, percent } from "./dom.js";

const LEAST_DRAG_PX = 4;

export function lane(name, track, values) {
  return h("div.lane", h("div", name), track, h("div", values));
}

/** Where the steps from `first` to `last` lie on a track. */
export function extent(player, { first, last }) {
  const [from, to] = [first, last + 1].map((step) => Math.max(0, Math.min(1, player.share(step))));
  return { left: percent(from), width: percent(to - from) };
}

/**
 * Follows a pointer that goes down on an element of a track. `begin` gets the step there, and returns `move`, which gets
 * each later step, and perhaps `end`, which is told "click", "drag" or "cancel".
 */
export function dragging(element, player, begin) {
  element.addEventListener("pointerdown", (down) => {
    if (down.button) return;
    down.stopPropagation();
    const { left, width } = element.closest(".track").getBoundingClientRect();
    const [first, last] = player.span;
    const stepAt = ({ clientX }) =>
      Math.round(first + Math.max(0, Math.min(1, (clientX - left) / width)) * (last - first));
    const { move, end } = begin(stepAt(down), down);
    const over = new AbortController();
    let how = "click";
    // The window hears the rest, so that a drag outlasts a lane that is drawn again.
    const listen = (name, listener) => addEventListener(name, listener, { signal: over.signal });
    listen("pointermove", (event) => {
      if (Math.abs(event.clientX - down.clientX) >= LEAST_DRAG_PX) how = "drag";
      if (how === "drag") move(stepAt(event));
    });
    listen("pointerup", () => (over.abort(), end?.(how)));
    listen("pointercancel", () => (over.abort(), end?.("cancel")));
  });
}

/** `onDrag` gets the steps at which a drag began and at which it is. */
export function track(player, kind = "", onDrag = null) {
  const element = h(`div.track${kind}`);
  dragging(element, player, (from, { pointerType }) => {
    if (pointerType !== "touch") player.seek(from); // a finger may only be scrolling
    return {
      move: (step) => (player.seek(step), onDrag?.(from, step)),
      end: (how) => how === "click" && player.seek(from),
    };
  });
  return element;
}

export function lanes(player, ...rows) {
  const [line, band] = [h("div.line"), h("div.band")];
  const place = () => (line.style.left = percent(player.share(player.step)));
  const shade = () => (band.hidden = !player.marks) || Object.assign(band.style, extent(player, player.marks));
  player.on("step", place);
  player.on("marks", shade);
  player.on("span", shade);
  place();
  shade();
  return h("div.lanes", rows, h("div.playhead", band, line));
}
