// Every key goes through one queue. While a page loads, keys wait there, and then act in the order of their pressing.

import { go } from "./address.js";
import { fill, h } from "./dom.js";
import { finishField, isField, leaveField, typeInto } from "./fields.js";
import { tell } from "./notice.js";

const dialog = document.querySelector("#keys");
const enabled = dialog.querySelector("input");
const strip = document.querySelector("#waiting");
const catcher = document.querySelector("#catcher"); // takes pasted and composed text while keys wait
const NAMES = { " ": "Space", ArrowLeft: "←", ArrowRight: "→", Escape: "Esc" };
const CAN_WAIT = /^(.|Enter|Escape|Backspace|Delete|Tab|Home|End|ArrowLeft|ArrowRight)$/u;
const MOST_SHOWN = 24;
const waiting = []; // of key events, {text} and {address}
let bindings = [];
let holds = 0;
let focusedBefore = null;
let usedPointer = false;

/** A binding is {keys, does, act}, and `repeats` if holding its key down should act again. */
export function useKeys(ofPage) {
  bindings = [...ofPage, { keys: ["?"], does: "Show these keys", act: showHelp }];
}

export const keysAreWaiting = () => waiting.length > 0;

/** Makes keys wait until the work is done. */
export function holdKeys(work) {
  holds++;
  return work.finally(() => {
    holds--;
    if (!holds && document.activeElement === catcher) focusedBefore.isConnected ? focusedBefore.focus() : leaveField();
    while (!holds && waiting.length) replay(waiting.shift());
    showWaiting();
  });
}

/** For keys whose page will not come. */
export function dropKeys(why) {
  const dropped = waiting.splice(0);
  if (dropped.length) tell(`${why}, so these keys did nothing: ${dropped.map(nameOf).join(" ")}`, true);
  showWaiting();
}

const nameOf = ({ key, text }) => NAMES[key] ?? key ?? text ?? "click";

function wait(entry) {
  waiting.push(entry);
  showWaiting();
}

function showWaiting() {
  strip.hidden = !waiting.length;
  const keys = waiting.slice(-MOST_SHOWN).map((entry) => h("kbd", nameOf(entry)));
  fill(strip.querySelector("span"), waiting.length > MOST_SHOWN && "…", keys);
  if (!waiting.length || document.activeElement === catcher) return;
  focusedBefore = document.activeElement;
  catcher.focus({ preventScroll: true });
}

/** Whether the key was used. */
function press(event, target) {
  if (isField(target)) return finishField(target, event.key);
  if (!enabled.checked || belongsTo(target, event.key)) return false;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const binding = bindings.find(({ keys }) => keys.includes(key));
  if (binding && (binding.repeats || !event.repeat)) binding.act(event);
  return Boolean(binding);
}

function belongsTo(control, key) {
  if (control.matches("select")) return /^( |Home|End|Arrow.*)$/.test(key);
  return key === " " && control.matches(":is(button, summary):focus-visible");
}

function replay(entry) {
  const target = document.activeElement;
  if (entry.address) return go(entry.address);
  if (dialog.open) return entry.key === "Escape" && dialog.close();
  if (entry.key && !entry.ctrlKey && !entry.metaKey && press(entry, target)) return;
  if (entry.key === "Tab") {
    const stops = [...document.querySelectorAll("main :is(a, input, textarea, select, summary, button:enabled)")];
    const seen = stops.filter((stop) => stop.checkVisibility());
    const next = seen[seen.indexOf(target) + (entry.shiftKey ? -1 : 1)];
    next?.focus();
    if (next?.matches("input")) next.select();
  } else if (isField(target)) typeInto(target, entry);
  else if (entry.key === "Enter" && target.matches("a, button, summary")) target.click();
}

addEventListener("keydown", (event) => {
  usedPointer = false;
  if (dialog.open || event.isComposing || event.altKey) return;
  const isChord = event.ctrlKey || event.metaKey;
  const mustWait = waiting.length || (holds && enabled.checked && !isField(event.target));
  if (!mustWait) return !isChord && press(event, event.target) && event.preventDefault();
  if (isChord ? !waiting.length || !["a", "Backspace"].includes(event.key) : !CAN_WAIT.test(event.key)) return;
  event.preventDefault();
  wait(event);
});

function catchText({ isComposing }) {
  const text = catcher.value;
  if (isComposing || !text) return;
  catcher.value = "";
  if (waiting.length) wait({ text });
}
catcher.addEventListener("input", catchText);
catcher.addEventListener("compositionend", catchText);

addEventListener("click", (event) => {
  // A button that was clicked gives Space back to the player.
  if (event.detail) event.target.closest("main :is(button, summary)")?.blur();
  const address = event.target.closest("a[href^='#']")?.hash;
  if (!address || event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  waiting.length ? wait({ address }) : go(address);
});
addEventListener("pointerdown", () => (usedPointer = true));
addEventListener("change", ({ target }) => usedPointer && target.matches("select") && leaveField());
addEventListener("beforeunload", (event) => waiting.length && event.preventDefault());
strip.querySelector("button").addEventListener("click", () => dropKeys("You discarded them"));

function showHelp() {
  const caps = (keys) => keys.map((key) => h("kbd", NAMES[key] ?? key));
  const rows = bindings.map(({ keys, shown = keys, does }) => h("div", h("dt", caps(shown)), h("dd", does)));
  fill(dialog.querySelector("dl"), rows);
  dialog.showModal();
}

export const hint = (key) => h("kbd", { "aria-hidden": "true" }, key);

enabled.checked = localStorage.getItem("keys") !== "off";
enabled.addEventListener("change", () => localStorage.setItem("keys", enabled.checked ? "on" : "off"));
document.querySelector("#show-keys").addEventListener("click", showHelp);
dialog.querySelector("button").addEventListener("click", () => dialog.close());
