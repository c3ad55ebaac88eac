// The lanes of the spans that were labelled, which can be dragged, and of the annotations that the recording has.

import { fill, h } from "./dom.js";
import { count, text } from "./format.js";
import { isEdit, stretch } from "./labels.js";
import { dragging, extent, lane, track } from "./lanes.js";
import { captionOf } from "./span_editor.js";

const HUES = [150, 275, 40, 190, 320, 95, 235];
const MOST_BARS = 1000; // on a lane; a recording's annotation may change at every step

const hues = new Map();

/** Equal texts have one colour, also in the next episode. */
function hueOf(caption) {
  if (!hues.has(caption)) hues.set(caption, HUES[hues.size % HUES.length]);
  return hues.get(caption);
}

function bar(player, steps, caption, title) {
  const style = { ...extent(player, steps), "--hue": hueOf(caption) };
  return h("div.span", { style, title }, h("bdi", caption));
}

const isSeen = (player, { first, last }) => last >= player.span[0] && first <= player.span[1];

/** One lane for each name. `annotations` have `runs` of [first step, end, value]. */
export function recordedLanes(annotations, player, makeTrack) {
  return annotations.map(({ name, runs }) => {
    const element = makeTrack(".spans.recorded");
    const draw = () => {
      const stretches = runs.map(([first, end, value]) => ({ first, last: end - 1, name, value }));
      const placeOf = (run) => run && Math.round(player.share(run.last) * MOST_BARS);
      const seen = stretches.filter(
        (run, number) => isSeen(player, run) && placeOf(run) !== placeOf(stretches[number - 1]),
      );
      fill(
        element,
        seen.map((run) => bar(player, run, captionOf(run), `${name}: ${text(run.value)}, from the recording`)),
      );
    };
    player.on("span", draw);
    draw();
    return lane(h("span", { title: name }, name), element, h("span.muted.wide-only", "recorded"));
  });
}

/** The track on which a drag sets the in and out points. */
export function markingTrack(editor, kind) {
  const { player } = editor;
  return track(player, kind, (from, to) => player.mark({ first: Math.min(from, to), last: Math.max(from, to) }));
}

export function marksLane(editor) {
  const { player } = editor;
  const [element, times] = [markingTrack(editor, ".marking"), h("span.muted.wide-only")];
  const handle = (end) => {
    const grip = h(`div.grip.${end}`);
    dragging(grip, player, () => {
      const fixed = player.marks[end === "first" ? "last" : "first"];
      const move = (step) => player.mark({ first: Math.min(fixed, step), last: Math.max(fixed, step) });
      return { move: (step) => (move(step), player.seek(step)) };
    });
    return grip;
  };
  const caption = h("bdi");
  const marked = h("div.marked", caption, handle("first"), handle("last"));
  const prompt = h("span.prompt", "Drag here, or press i and o");
  const draw = () => {
    const { marks, fps } = player;
    [marked.hidden, prompt.hidden] = [!marks, Boolean(marks)];
    times.textContent = marks ? stretch({ from_s: marks.first / fps, to_s: (marks.last + 1) / fps }) : "";
    if (!marks) return;
    Object.assign(marked.style, extent(player, marks));
    caption.textContent = count(marks.last - marks.first + 1, "step");
  };
  player.on("marks", draw);
  player.on("span", draw);
  draw();
  return lane(h("span.muted", "in and out"), fill(element, prompt, marked), times);
}

export function labelledLanes(editor) {
  const { player, given } = editor;
  const view = h("div");
  const rows = new Map(); // by name
  let [isDragging, drawn] = [false, null];

  function editable(span) {
    const steps = editor.stepsOf(span);
    const element = bar(player, steps, captionOf(span), `${span.name}: ${text(span.value)}, ${stretch(span)}`);
    if (isEdit(span.name)) element.classList.add(span.name);
    element.classList.toggle("unsaved", Boolean(span.isUnsaved));
    element.classList.toggle("selected", span === editor.selected);
    if (span.to_s == null) element.style.width = "";
    else element.append(h("div.grip.first"), h("div.grip.last"));
    dragging(element, player, (from, { target }) => {
      const [movesFirst, movesLast] = [!target.matches(".last"), !target.matches(".first")];
      let placed = steps;
      isDragging = true;
      editor.select(span);
      return {
        move(step) {
          placed = editor.moved(span, (step - from) * movesFirst, (step - from) * movesLast);
          const { left, width } = extent(player, placed);
          Object.assign(element.style, { left, width: span.to_s == null ? "" : width });
          player.mark({ ...placed, name: span.name });
          player.seek(movesFirst ? placed.first : placed.last);
        },
        end(how) {
          [isDragging, drawn] = [false, null];
          if (how === "drag") editor.move(span, placed);
          else editor.select(span);
          if (how === "click") player.seek(from);
          draw();
        },
      };
    });
    return element;
  }

  function draw() {
    if (isDragging || drawn === (drawn = JSON.stringify([given.spans, editor.selected, player.span]))) return;
    const inside = given.spans.filter((span) => {
      const { first, last } = editor.stepsOf(span);
      return first <= player.last && last >= (span.to_s == null ? 1 : 0);
    });
    const byName = Map.groupBy(inside, ({ name }) => name);
    const names = [...byName.keys()].sort((one, other) => isEdit(other) - isEdit(one) || one.localeCompare(other));
    for (const name of names) {
      const note = h("span.muted.wide-only", isEdit(name) ? "by the next run" : "labelled");
      if (!rows.has(name)) rows.set(name, lane(h("span", { title: name }, name), markingTrack(editor, ".spans"), note));
      const bars = byName.get(name).filter((span) => isSeen(player, editor.stepsOf(span)));
      fill(rows.get(name).querySelector(".track"), bars.map(editable));
    }
    fill(
      view,
      names.map((name) => rows.get(name)),
    );
  }

  given.on(draw);
  player.on("span", draw);
  player.on("marks", draw);
  return view;
}
