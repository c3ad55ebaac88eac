// The page of one episode.

import { amend, go, link } from "./address.js";
import { episodePath, get } from "./api.js";
import { cameras } from "./cameras.js";
import { card, fill, h } from "./dom.js";
import { chips, count, duration, whole } from "./format.js";
import { labelEvents } from "./labels.js";
import { tell } from "./notice.js";
import { captureCard, findingsCard, lineageCard, publishedNote } from "./origins.js";
import { Player } from "./player.js";
import { plots } from "./plots.js";
import { hint, pastLabels, review } from "./review.js";
import { playerKeys, timeline } from "./timeline.js";

export async function episodePage({ name: id, query: { step, ...query }, overview, signal }) {
  const finding = get(episodePath(id, "neighbours"), query, signal).catch(() => ({}));
  const episode = await get(episodePath(id), { dataset: query.dataset }, signal);
  const { row } = episode;
  const title = `${row.robot}/${row.capture_name}`;
  const plays = row.steps > 0 && episode.published?.plays !== null;
  const screens = cameras({ views: [], ...episode }, signal);
  const player = new Player(row, screens.prepare, signal);
  // Labels belong to today's catalog.
  const reviewing = episode.history ? review(episode, overview.task, signal) : pastLabels(episode);

  const badges = h("span", chips(row, overview.kept_out));
  const showBadges = ({ detail }) =>
    detail.id === id && fill(badges, chips({ ...row, labels: detail.labels }, overview.kept_out));
  labelEvents.addEventListener("saved", showBadges, { signal });
  const stage = plays
    ? [h("div.deck", screens.view, timeline(episode, player, overview.kept_out)), plots(episode, player, signal)]
    : h("p.empty", row.steps ? "The store no longer has its steps, so it cannot be played." : "This episode has no steps.");
  if (plays) {
    const firstShown = new Promise((resolve) => player.on("step", resolve));
    player.seek(Number(step ?? 0));
    await Promise.race([firstShown, new Promise((resolve) => setTimeout(resolve, 400))]);
    keepStepInAddress(player, query, signal);
  }

  const around = await finding;
  const back = link("episodes", { ...query, page: around.page > 1 ? around.page : null, from: id });
  const turn = (way) =>
    around[way] ? go(link(["episodes", around[way]], query)) : tell(`There is no ${way} episode in this list`);
  const turner = (text, way, key) =>
    h("button", { disabled: !around[way], onclick: () => turn(way), "aria-keyshortcuts": key }, `${text} `, hint(key));
  const header = h(
    "header.row",
    h("h1", title),
    h("span.muted", `${duration(row.duration_s)} · ${count(row.steps, "step")} · ${Number(row.fps.toFixed(2))} fps`),
    badges,
    h(
      "nav.row.push",
      { "aria-label": "Episodes in this list" },
      h(
        "a",
        { href: back, title: "Back to the list" },
        around.place ? `${whole(around.place)} of ${whole(around.matches)}` : "Back to the list",
      ),
      turner("Previous", "previous", "p"),
      turner("Next", "next", "n"),
    ),
    publishedNote(episode),
  );
  const about = [
    findingsCard(episode, player, overview.kept_out),
    captureCard(episode, query),
    lineageCard(episode, signal),
  ];
  const aside = h(
    "aside.stack",
    { "aria-label": "About the episode" },
    about,
    reviewing.history && card("History of labels", reviewing.history),
  );
  return {
    title,
    view: h("div.episode", header, h("div.card.stage", stage), reviewing.view, aside),
    keys: [
      ...(plays ? playerKeys(player) : []),
      ...reviewing.keys,
      { keys: ["n", "j"], does: "Next episode", act: () => turn("next") },
      { keys: ["p", "k"], does: "Previous episode", act: () => turn("previous") },
      { keys: ["Escape"], does: "Back to the list", act: () => go(back) },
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
