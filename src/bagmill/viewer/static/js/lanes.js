// Rows that share the player's time axis and its playhead. A press or a drag on any of them scrubs.

import { h, percent } from "./dom.js";

export function lane(name, track, values) {
  return h("div.lane", h("div", name), track, h("div", values));
}

export function track(player, kind = "") {
  const element = h(`div.track${kind}`);
  const scrub = ({ clientX }) => {
    const { left, width } = element.getBoundingClientRect();
    const [first, last] = player.span;
    player.seek(first + Math.max(0, Math.min(1, (clientX - left) / width)) * (last - first));
  };
  element.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    element.setPointerCapture(event.pointerId);
    if (event.pointerType !== "touch") scrub(event); // a finger may only be scrolling
  });
  for (const name of ["pointermove", "pointerup"]) {
    element.addEventListener(name, (event) => element.hasPointerCapture(event.pointerId) && scrub(event));
  }
  return element;
}

export function lanes(player, ...rows) {
  const line = h("div");
  const place = () => (line.style.left = percent(player.share(player.step)));
  player.on("step", place);
  place();
  return h("div.lanes", rows, h("div.playhead", line));
}
