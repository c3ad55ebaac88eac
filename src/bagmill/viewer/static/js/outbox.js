// Every change of labels goes through one outbox, which all tabs share and which outlives them. A change leaves it when
// the server has stored it, or when the user discards it. Sending one twice is safe, since the server knows its ID.

import { Away, episodePath, pause, post } from "./api.js";

const PREFIX = "outbox ";
const otherTabs = new BroadcastChannel("outbox");
let sending = null;

/** Fires `change` when its content or `isAway` changes, and `saved` with the `change` and the server's `answer`. */
export const outbox = Object.assign(new EventTarget(), { isAway: false });

/** Oldest first. Each has an `episode`, the `body` to send, and a `refusal` if the server would not take it. */
export function changes() {
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(PREFIX));
  const stored = keys.map((key) => JSON.parse(localStorage.getItem(key))).filter(Boolean);
  return stored.sort((one, other) => one.order - other.order);
}

export const unsent = () => changes().filter(({ refusal }) => !refusal);

/** Resolves once every change is saved or refused. */
export const allSent = () => sending;

/** Puts a change at the end, also one that was refused. */
export function submit(change) {
  store({ ...change, refusal: null, order: Math.max(Date.now(), (changes().at(-1)?.order ?? 0) + 1) });
  send();
}

export function discard({ body }) {
  localStorage.removeItem(PREFIX + body.change);
  announce();
}

function store(change) {
  localStorage.setItem(PREFIX + change.body.change, JSON.stringify(change));
  announce();
}

const announce = () => outbox.dispatchEvent(new Event("change"));

function learn({ isAway, saved }) {
  outbox.isAway = isAway;
  if (saved) outbox.dispatchEvent(new CustomEvent("saved", { detail: saved }));
  announce();
}

function tellAllTabs(news) {
  otherTabs.postMessage(news);
  learn(news);
}

/** Only one tab sends at a time, so changes arrive in the order in which they were made. */
function send() {
  if (sending || !unsent().length) return;
  sending = navigator.locks
    .request("outbox", async () => {
      for (let change; (change = unsent()[0]);) await deliver(change);
    })
    .then(() => {
      sending = null;
      send();
    });
}

async function deliver(change) {
  const undone = changes().find(({ body, refusal }) => refusal && body.change === change.body.undo);
  if (undone) return [undone, change].forEach(discard);
  try {
    const answer = await post(episodePath(change.episode, "labels"), change.body);
    tellAllTabs({ isAway: false, saved: { change, answer } });
    discard(change);
  } catch (error) {
    tellAllTabs({ isAway: error instanceof Away });
    if (error instanceof Away) await pause();
    else if (change.body.undo && error.status === 404)
      discard(change); // what it undoes was never stored
    else store({ ...change, refusal: { why: error.message, isOutdated: error.status === 409 } });
  }
}

otherTabs.addEventListener("message", ({ data }) => learn(data));
// This tab takes over if the one that was sending is closed.
addEventListener("storage", () => (announce(), send()));
send();
