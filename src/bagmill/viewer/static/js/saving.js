// Shows what the outbox holds: a count in the top bar, and each change that the server refused.

import { link } from "./address.js";
import { fill, h } from "./dom.js";
import { count } from "./format.js";
import { changes, discard, outbox, submit } from "./outbox.js";
import { prose } from "./status.js";

const [badge, tray] = ["#saving", "#refused"].map((id) => document.querySelector(id));
let trayShown = "[]";

function refusedRow(change) {
  const { why, isOutdated } = change.refusal;
  const again = () => submit(isOutdated ? { ...change, body: { ...change.body, anyway: true } } : change);
  const episode = h("a", { href: link(["episodes", change.episode]) }, change.title);
  return h(
    "div.problem.row",
    h("p", h("strong", "Not saved"), " for ", episode, `: ${change.words}`, h("span.more", prose(why))),
    h("button.push", { onclick: again }, isOutdated ? "Save anyway" : "Try again"),
    h("button", { onclick: () => discard(change) }, "Discard"),
  );
}

function show() {
  const all = changes();
  const refused = all.filter(({ refusal }) => refusal);
  const isStuck = all.length > 0 && (outbox.isAway || refused.length > 0);
  badge.className = isStuck ? "chip bad" : "muted";
  badge.textContent = isStuck ? `${count(all.length, "change")} not saved` : all.length ? "Saving…" : "All saved";
  badge.title = isStuck ? "This browser keeps them, also if you close it, until the viewer has stored them" : "";
  badge.hidden &&= !all.length;
  // A button must not be replaced while it is being clicked.
  if (trayShown !== (trayShown = JSON.stringify(refused))) fill(tray, refused.map(refusedRow));
}

export function showSaving() {
  outbox.addEventListener("change", show);
  show();
}
