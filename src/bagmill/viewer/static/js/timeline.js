// The player's controls, the scrubber, and the lanes beneath it.

import { fill, h, percent } from "./dom.js";
import { clock, whole } from "./format.js";
import { isEdit } from "./labels.js";
import { lane, lanes, track } from "./lanes.js";
import { labelledLanes, markingTrack, marksLane, recordedLanes } from "./span_lanes.js";

const TICKS_S = [0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 21600];

/** Without an `editor`, spans cannot be labelled. */
export function timeline(episode, player, editor, keptOut) {
  const makeTrack = (kind) => (editor ? markingTrack(editor, kind) : track(player, kind));
  const scrubber = h("input.scrubber", {
    type: "range",
    "aria-label": "Timeline",
    oninput: () => player.seek(scrubber.valueAsNumber),
  });
  const ticks = makeTrack(".ticks");
  ticks.ariaHidden = "true";
  const marked = markedLanes(episode, keptOut).map((each) => ({ ...each, element: makeTrack() }));

  function drawSpan() {
    [scrubber.min, scrubber.max] = player.span;
    const [first, last] = player.span.map((step) => step / player.fps);
    const every = TICKS_S.find((each) => ((last - first) / each) * 64 < ticks.clientWidth) ?? TICKS_S.at(-1);
    const times = [];
    for (let tick = Math.ceil(first / every); tick * every < last - ((last - first) * 30) / ticks.clientWidth; tick++)
      times.push(tick * every);
    const digits = every < 0.1 ? 2 : every < 1 ? 1 : 0;
    fill(
      ticks,
      times.map((time) =>
        h("span", { style: { left: percent(player.share(time * player.fps)) } }, clock(time, digits)),
      ),
    );
    for (const { element, marks, tone } of marked) {
      const seen = marks
        .map(([start, end, title]) => [player.share(start), player.share(end), title])
        .filter(([from, to]) => to >= 0 && from <= 1);
      fill(
        element,
        seen.map(([from, to, title]) =>
          h(`div.mark.${tone}`, { title, style: { left: percent(from), width: percent(to - from) } }),
        ),
      );
    }
  }

  player.on("span", drawSpan);
  player.on("step", () => {
    scrubber.value = player.wanted;
    // A screen reader would otherwise speak every step that plays.
    if (!player.playing)
      scrubber.ariaValueText = `Step ${player.step}, ${(player.step / player.fps).toFixed(2)} seconds`;
  });
  new ResizeObserver(() => ticks.clientWidth && drawSpan()).observe(ticks);
  [scrubber.min, scrubber.max] = player.span;
  const rows = marked.map(({ name, source, tone, element }) =>
    lane(h(`span.${tone}`, { title: name }, name), element, h("span.muted.wide-only", source)),
  );
  const all = [
    lane(null, ticks),
    editor && [marksLane(editor), labelledLanes(editor)],
    recordedLanes(episode.annotations, player, makeTrack),
    splitLane(episode, player),
    rows,
  ];
  return [transport(player), h("div.timeline", lane(null, scrubber), lanes(player, all))];
}

/** A long gap splits a capture, so it lies beyond an end of the episode. */
function splitLane({ row, pieces }, player) {
  const place = pieces.findIndex((each) => each.episode_id === row.episode_id);
  const [before, after] = [
    row.partial && !isEdit(row.cut_start_by) && pieces[place - 1],
    row.partial && !isEdit(row.cut_end_by) && pieces[place + 1],
  ];
  if (!before && !after) return null;
  const edge = (side, seconds) =>
    h(`span.edge.${side}`, { title: row.reason }, `${clock(Math.max(0, seconds), 2)} ${side}`);
  const edges = [
    before && edge("before", -before.start_s - before.duration_s),
    after && edge("after", after.start_s - row.duration_s),
  ];
  player.on("span", () => edges.forEach((each, end) => each && (each.hidden = player.span[end] !== end * player.last)));
  return lane(h("span.warn", "gap"), fill(track(player), edges));
}

function markedLanes({ row, gaps }, keptOut) {
  const groups = Map.groupBy(row.findings, ({ flag, source }) => `${flag} ${source}`).values();
  const flags = [...groups].map((found) => ({
    name: found[0].flag,
    source: found[0].source,
    tone: keptOut.includes(found[0].flag) ? "bad" : "warn",
    marks: found.map((each) => [each.start_s * row.fps, each.end_s * row.fps, each.detail]),
  }));
  const missing = Object.entries(gaps).map(([source, spans]) => ({
    name: "no sample",
    source,
    tone: "muted",
    marks: spans.map(([start, end]) => [start - 0.5, end - 0.5, `${source} has no sample near step ${start}`]),
  }));
  return [...flags, ...missing];
}

function transport(player) {
  const play = h("button.play", { onclick: () => player.play(), "aria-keyshortcuts": "Space" }, "Play");
  const step = h("input", {
    type: "number",
    min: 0,
    max: player.last,
    value: 0,
    "aria-label": "Step",
    onchange: () => player.seek(step.valueAsNumber),
  });
  step.addEventListener("focus", () => player.play(false));
  const time = h("span");
  const speeds = [0.25, 0.5, 1, 2, 4].map((value) => h("option", { value, selected: value === 1 }, `${value}×`));
  const speed = h(
    "select.push",
    { "aria-label": "Speed", onchange: () => player.setSpeed(Number(speed.value)) },
    speeds,
  );
  const zoom = (sign, name, factor) =>
    h("button", { "aria-label": name, title: name, onclick: () => player.zoom(factor) }, sign);
  player.on("playing", () => (play.textContent = player.playing ? "Pause" : "Play"));
  player.on("step", () => {
    step.value = player.step;
    time.textContent = clock(player.step / player.fps, 3);
  });
  const place = [
    h("span.muted.wide-only", "Step"),
    step,
    h("span.muted.wide-only", `of 0–${whole(player.last)}`),
    time,
  ];
  return h(
    "div.row.transport",
    play,
    place,
    speed,
    h("span.row.wide-only", zoom("−", "Zoom out", 0.5), zoom("+", "Zoom in", 2)),
  );
}

export function playerKeys(player) {
  const by =
    (sign) =>
    ({ shiftKey }) =>
      player.seek(player.wanted + sign * (shiftKey ? Math.ceil(player.fps) : 1));
  return [
    { keys: [" "], does: "Play or pause", act: () => player.play() },
    { keys: ["ArrowLeft"], does: "A step back; with Shift, a second", act: by(-1), repeats: true },
    { keys: ["ArrowRight"], does: "A step on; with Shift, a second", act: by(1), repeats: true },
    {
      keys: ["Home", "End"],
      does: "The first or last step",
      act: ({ key }) => player.seek(key === "End" ? player.last : 0),
    },
    {
      keys: ["+", "=", "-"],
      does: "Zoom the timeline in or out",
      act: ({ key }) => player.zoom(key === "-" ? 0.5 : 2),
      repeats: true,
    },
  ];
}
