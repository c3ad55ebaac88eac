// Saves labels in the order in which they were given, and undoes them by giving the old ones again.

import { go, here, link } from "./address.js";
import { episodePath, post } from "./api.js";
import { text } from "./format.js";
import { complain, tell } from "./notice.js";

/** Fires `saved`, whose detail has the episode's `id`, `labels` and `history`. */
export const labelEvents = new EventTarget();
const done = JSON.parse(sessionStorage.getItem("undo") ?? "[]");
const MOST_UNDONE = 200;
let queue = Promise.resolve();

export const labelsSaved = () => queue;
export const canUndo = () => done.length > 0;

function enqueue(work) {
  queue = queue.then(work).catch((error) => complain(new Error(`The label was not saved. ${error.message}`)));
}

function announce(id, answer) {
  sessionStorage.setItem("undo", JSON.stringify(done.slice(-MOST_UNDONE)));
  labelEvents.dispatchEvent(new CustomEvent("saved", { detail: { id, ...answer } }));
}

export function inWords(labels) {
  const words = Object.entries(labels).map(([name, value]) => `${name}: ${text(value) ?? "cleared"}`);
  return words.join(", ") || "no labels";
}

/** `choose` is called when its turn has come, so that a toggle sees what was saved before it. */
export function label(id, choose) {
  enqueue(async () => {
    const labels = choose();
    const answer = await post(episodePath(id, "labels"), { labels });
    done.push({ id, labels: answer.replaced });
    announce(id, answer);
    tell(`Saved ${inWords(labels)}`);
  });
}

export function undo() {
  enqueue(async () => {
    if (!canUndo()) return tell("Nothing to undo");
    const { id, labels } = done.pop();
    const answer = await post(episodePath(id, "labels"), { labels });
    announce(id, answer);
    tell(`Undone; back to ${inWords(labels)}`);
    if (here().parts[1] !== id) go(link(["episodes", id], { ...here().query, step: null, page: null }));
  });
}

export const undoKey = { keys: ["z"], does: "Undo the last label, and show its episode", act: undo };
