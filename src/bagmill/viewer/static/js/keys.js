// Each page's keys, and the help that lists them.

import { fill, h } from "./dom.js";

const dialog = document.querySelector("#keys");
const enabled = dialog.querySelector("input");
const NAMES = { " ": "Space", ArrowLeft: "←", ArrowRight: "→", Escape: "Esc" };
let bindings = [];

/** Each is {keys, does, act}, and `repeats` if holding it down should act again. */
export function useKeys(ofPage) {
  bindings = [...ofPage, { keys: ["?"], does: "Show these keys", act: showHelp }];
}

function showHelp() {
  const rows = bindings.map(({ keys, does }) => [
    h(
      "dt",
      keys.map((key) => h("kbd", NAMES[key] ?? key)),
    ),
    h("dd", does),
  ]);
  fill(dialog.querySelector("dl"), rows);
  dialog.showModal();
}

function belongsToControl({ target, key }) {
  if (target.matches("select, input:not([type=range])")) return true;
  return key === " " && target.matches(":is(button, summary):focus-visible");
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || dialog.open || !enabled.checked) return;
  if (belongsToControl(event)) {
    if (event.key === "Escape") document.querySelector("main").focus({ preventScroll: true });
    return;
  }
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const binding = bindings.find(({ keys }) => keys.includes(key));
  if (!binding) return;
  event.preventDefault();
  if (binding.repeats || !event.repeat) binding.act(event);
});

// A button that was clicked gives Space back to the player.
addEventListener("click", (event) => {
  if (event.detail) event.target.closest("main :is(button, summary)")?.blur();
});

enabled.checked = localStorage.getItem("keys") !== "off";
enabled.addEventListener("change", () => localStorage.setItem("keys", enabled.checked ? "on" : "off"));
document.querySelector("#show-keys").addEventListener("click", showHelp);
dialog.querySelector("button").addEventListener("click", () => dialog.close());
