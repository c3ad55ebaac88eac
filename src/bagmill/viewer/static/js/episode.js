// The page of one episode.

import { amend, go, link } from "./address.js";
import { episodePath, get, pause } from "./api.js";
import { cameras } from "./cameras.js";
import { fill, h } from "./dom.js";
import { chips, count, duration, whole } from "./format.js";
import { dropKeys, hint, keysAreWaiting } from "./keys.js";
import { EpisodeLabels, undoKey } from "./labels.js";
import { membershipCard } from "./membership.js";
import { tell } from "./notice.js";
import { captureCard, findingsCard, lineageCard, publishedNote } from "./origins.js";
import { Player } from "./player.js";
import { plots } from "./plots.js";
import { historyCard, pastLabels, review } from "./review.js";
import { spanControls } from "./span_controls.js";
import { SpanEditor } from "./span_editor.js";
import { playerKeys, timeline } from "./timeline.js";
import { around, followPieces, walkTo } from "./walk.js";

const FIRST_PICTURE_MS = 400;
const CONVERTED_AGAIN = "A run has converted this episode again.";

/** `before` is the page that this one replaces at the same address. */
export async function episodePage({ name: id, query: { step, ...query }, overview: coming, before, signal }) {
  const fetchEpisode = () => get(episodePath(id), { dataset: query.dataset }, signal);
  const [episode, overview] = await Promise.all([
    fetchEpisode().catch((error) => (error.status === 404 ? error : Promise.reject(error))),
    coming,
    walkTo(id, query, signal),
  ]);
  if (episode instanceof Error) return gonePage(id, query, episode);

  const { row, published } = episode;
  const title = `${row.robot}/${row.capture_name}`;
  const plays = row.steps > 0 && published?.plays !== null;
  const screens = cameras({ views: [], ...episode }, signal);
  const player = new Player(row, screens.prepare, signal);
  // Labels belong to today's catalog, and spans to the steps of today's conversion.
  const given = episode.history && new EpisodeLabels(episode, title, signal);
  const editor = given && plays && episode.is_todays && new SpanEditor(given, player);
  const spans = editor && spanControls(editor, signal);
  const reviewing = given ? review(given, overview.task, signal) : pastLabels(episode);
  const membership = given && membershipCard(id, signal);

  const badges = h("span", chips(row, overview.kept_out));
  if (given) given.on(() => fill(badges, chips({ ...row, labels: given.labels }, overview.kept_out)));
  const stage = plays
    ? [
        h("div.deck", screens.view, timeline(episode, player, editor, overview.kept_out), spans && spans.bar),
        plots(episode, player, signal),
      ]
    : h(
        "p.empty",
        row.steps ? "The store no longer has its steps, so it cannot be played." : "This episode has no steps.",
      );
  // The same moment of the recording, whatever its step is called after a new rate or a cut.
  const carried = (step) => {
    const seconds = step / before.player.fps + (before.start_ns - row.log_start_ns) / 1e9;
    return Math.max(0, Math.min(player.last, Math.round(seconds * row.fps)));
  };
  if (plays) {
    const firstShown = new Promise((resolve) => player.on("step", resolve));
    player.seek(before?.player ? carried(before.player.wanted) : Number(step ?? 0));
    if (!keysAreWaiting()) await Promise.race([firstShown, pause(FIRST_PICTURE_MS)]);
    keepStepInAddress(player, query, signal);
  }

  if (!query.dataset) followPieces(id, episode.pieces, episode.run);
  const turning = turns(id, query);
  const outdated = h("p.aside.warn", `${CONVERTED_AGAIN} These are its old steps.`);
  const header = h(
    "header.row",
    h("h1", title),
    h("span.muted", `${duration(row.duration_s)} · ${count(row.steps, "step")} · ${Number(row.fps.toFixed(2))} fps`),
    badges,
    turning.view,
    publishedNote(episode),
  );
  const aside = h(
    "aside.stack",
    { "aria-label": "About the episode" },
    spans && spans.card,
    membership?.view,
    findingsCard(episode, player, overview.kept_out),
    captureCard(episode, query),
    lineageCard(episode, signal),
    given && historyCard(given),
  );
  const stamps = { catalog: episode.stamp, status: null };
  const leave = () => (editor && player.marks ? editor.clear() : turning.back());
  return {
    title,
    view: h("div.episode", header, h("div.card.stage", stage), reviewing.view, aside),
    keys: [
      ...(plays ? playerKeys(player) : []),
      ...reviewing.keys,
      ...(spans ? spans.keys : []),
      ...turning.keys,
      { keys: ["Escape"], does: "Clear the in and out points, or go back to the list", act: leave },
    ],
    stamps,
    player,
    seen: episode.seen?.digest,
    start_ns: row.log_start_ns,
    shown() {
      if (!before?.player || !plays) return;
      const { marks, playing } = before.player;
      if (marks) player.mark({ ...marks, first: carried(marks.first), last: carried(marks.last) });
      if (before.seen === episode.seen?.digest) player.play(playing);
      else tell(CONVERTED_AGAIN);
    },
    /** Takes new labels where it is. False if more has changed, so that it must be drawn again. */
    async update(latest) {
      if (latest.catalog !== stamps.catalog) {
        const fresh = await fetchEpisode().catch(() => null);
        if (!fresh || drawnFrom(fresh) !== drawnFrom(episode)) {
          if (fresh?.seen?.digest !== episode.seen?.digest) header.append(outdated);
          return false;
        }
        if (given) given.take(fresh);
        stamps.catalog = fresh.stamp;
      }
      stamps.status = latest.status;
      membership?.update();
      return true;
    },
  };
}

function drawnFrom({ row, pieces, published, settings, seen }) {
  const checked = [row.status, row.flags, row.findings];
  return JSON.stringify([row.episode_key, seen, checked, pieces, settings, published?.today, published?.plays]);
}

function gonePage(id, query, error) {
  const turning = turns(id, query);
  const header = h("header.row", h("h1", "No such episode"), turning.view);
  const others = link("episodes", { where: `episode_id LIKE '${id.match(/^\w*/)[0]}-%'` });
  const problem = h(
    "p.problem",
    { role: "alert" },
    error.message,
    " ",
    h("a", { href: others }, "List that capture's episodes"),
  );
  return {
    title: "No such episode",
    view: h("div.stack", header, problem),
    keys: [...turning.keys, undoKey, { keys: ["Escape"], does: "Back to the list", act: turning.back }],
    stamps: { catalog: null },
    shown: () => dropKeys("The episode is gone"),
  };
}

function turns(id, query) {
  const near = around(id);
  const list = link("episodes", { ...query, from: id });
  const turn = (way) =>
    near[way] ? go(link(["episodes", near[way]], query)) : tell(`There is no ${way} episode in this list`);
  const button = (text, way, key) =>
    h("button", { disabled: !near[way], onclick: () => turn(way), "aria-keyshortcuts": key }, `${text} `, hint(key));
  const place = near.place ? `${whole(near.place)} of ${whole(near.total)}` : "Back to the list";
  return {
    back: () => go(list),
    view: h(
      "nav.row.push",
      { "aria-label": "Episodes in this list" },
      h("a", { href: list, title: "Back to the list" }, place),
      button("Previous", "previous", "p"),
      button("Next", "next", "n"),
    ),
    keys: [
      { keys: ["n", "j"], does: "Next episode", act: () => turn("next") },
      { keys: ["p", "k"], does: "Previous episode", act: () => turn("previous") },
    ],
  };
}

function keepStepInAddress(player, query, signal) {
  let timer;
  // Browsers limit how often an address may change.
  player.on("step", () => {
    clearTimeout(timer);
    timer = setTimeout(() => signal.aborted || amend({ ...query, step: player.step || null }), 300);
  });
}
