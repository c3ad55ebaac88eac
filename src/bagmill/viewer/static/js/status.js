// What `bagmill status` says: asked for again and again, and shown above every page.

import { get, pause } from "./api.js";
import { fill, h } from "./dom.js";
import { whole } from "./format.js";

const EVERY_MS = 2000;
const SOON_MS = 300;
const TONES = {
  current: "good",
  failed: "bad",
  lost: "bad",
  held_back: "bad",
  refused: "bad",
  superseded: "muted",
  ignored: "muted",
};
const WORDS = { held_back: "held back", empty: "matches nothing" };

export const stateChip = (state, text) => h(`span.chip.${TONES[state] ?? "warn"}`, text ?? WORDS[state] ?? state);

/** A reason is written to follow a name and a colon; here it stands alone. */
export const sentence = (reason) =>
  reason &&
  reason.replace(/^(it|its|in|no|none|all|there|since|the|their|they|two|one)\b(?![./_-])/, (word) =>
    word.replace(/^./, (letter) => letter.toUpperCase()),
  ) + (/[.?]$/.test(reason) ? "" : ".");

/** A key or command in backticks becomes code. Both kinds stay text nodes. */
export const prose = (text) =>
  text?.split(/(?<=^|[\s(])`([\w .=-]+)`/).map((part, place) => (place % 2 ? h("code", part) : part));

/** Calls `onStatus` with each answer, for as long as the tab is seen. */
export async function followStatus(onStatus) {
  const updating = document.querySelector("#updating");
  let wasUpdating = false;
  let wake;
  document.addEventListener("visibilitychange", () => wake?.());
  for (;;) {
    let status = null;
    if (!document.hidden) {
      try {
        status = await get("status");
        showStatus(status);
        updating.hidden = !(wasUpdating && status.is_updating);
        wasUpdating = status.is_updating;
        onStatus(status);
      } catch (error) {
        showBanner([["problem", error.message]]);
      }
    }
    const isSoon = status?.is_known === false && !status.error;
    await Promise.race([pause(isSoon ? SOON_MS : EVERY_MS), new Promise((resolve) => (wake = resolve))]);
  }
}

export function showStatus(status) {
  const { counts = {}, dataset_states = {}, uploads = [], unreachable = {} } = status;
  const states = Object.values(dataset_states).map(({ state }) => state);
  const among = (...wanted) => states.filter((state) => wanted.includes(state)).length;
  showBadge("datasets", [
    [among("failed"), "failed", "bad"],
    [among("held_back"), "held back", "bad"],
    [uploads.filter(({ state }) => state === "refused").length, "refused", "bad"],
    [among("stale"), "stale", "warn"],
    [among("deferred"), "deferred", "warn"],
    [uploads.length, "to upload", "warn"],
  ]);
  showBadge("captures", [
    [counts.failed, "failed", "bad"],
    [counts.lost, "lost", "bad"],
    [Object.keys(unreachable).length, "away", "bad"],
    [counts.stale, "stale", "warn"],
    [(counts.new ?? 0) + (counts.waiting ?? 0), "waiting", "warn"],
  ]);
  showBanner([
    status.error && [
      "problem",
      status.error,
      status.is_known && "Until this is mended, the states below are from before.",
    ],
    status.stopped && !status.is_running && ["problem", `The last run stopped early. ${status.stopped}`],
    status.is_running && ["aside", "A run is under way."],
  ]);
}

/** Only the most urgent count that is not zero. */
function showBadge(page, candidates) {
  const [number, word, tone] = candidates.find(([number]) => number) ?? [];
  Object.assign(document.querySelector(`#${page}-badge`), {
    hidden: !number,
    className: `chip ${tone}`,
    textContent: number ? `${whole(number)} ${word}` : "",
  });
}

let bannerShown = "[]";

function showBanner(lines) {
  const given = lines.filter(Boolean);
  // A screen reader would read it out again each time that it is replaced.
  if (bannerShown === JSON.stringify(given)) return;
  bannerShown = JSON.stringify(given);
  fill(
    document.querySelector("#banner"),
    given.map(([kind, text, more]) => h(`p.${kind}`, prose(text), more && h("span.more", more))),
  );
}

/** The button that lists every source again, and then draws the page anew. */
export function checkNow() {
  const onclick = async () => {
    Object.assign(button, { disabled: true, textContent: "Checking…" });
    await get("status", { fresh: true }).then(showStatus, (error) => showBanner([["problem", error.message]]));
    Object.assign(button, { disabled: false, textContent: "Check now" });
    dispatchEvent(new Event("outdated"));
  };
  const title = "Folders are listed every few seconds, and servers once a minute";
  const button = h("button.push", { onclick, title }, "Check now");
  return button;
}
