// What can be done with the in and out points, and with the spans of an episode. Each action is one change.

import { text } from "./format.js";
import { inWords, isEdit } from "./labels.js";
import { tell } from "./notice.js";

const ROUNDING_S = 0.00006; // as in model/spans.py

/** The player's `marks` are {first, last}, both included, and have the `name` of a span if they were taken from one. */
export class SpanEditor {
  constructor(given, player) {
    Object.assign(this, { given, player });
  }

  /** The first and last step of a span, which may lie outside the episode. A split's is the step after it. */
  stepsOf({ from_s, to_s }) {
    const stepAt = (seconds) => Math.ceil((seconds - ROUNDING_S) * this.player.fps) + 0;
    const first = stepAt(from_s);
    return { first, last: to_s == null ? first : Math.max(first, stepAt(to_s) - 1) };
  }

  #spanAt({ first, last }, name, value) {
    const { fps } = this.player;
    return { name, value, from_s: first / fps, to_s: name === "split" ? null : (last + 1) / fps };
  }

  get selected() {
    const { marks } = this.player;
    const isMarked = (span) => span.name === marks.name && this.stepsOf(span).first === marks.first;
    return marks?.name ? this.given.spans.find(isMarked) : undefined;
  }

  /** An in point alone reaches to the end, and an out point alone from the start. */
  setIn() {
    const { now, marks, last } = this.player;
    this.player.mark({ first: now, last: marks && !marks.name && marks.last >= now ? marks.last : last });
  }

  setOut() {
    const { now, marks } = this.player;
    if (marks && !marks.name) this.player.mark({ first: Math.min(marks.first, now), last: Math.max(marks.first, now) });
    else this.player.mark({ first: 0, last: now });
  }

  clear() {
    this.player.mark(null);
  }

  select(span) {
    this.player.mark({ ...this.stepsOf(span), name: span.name });
  }

  /** Selects the span after or before the selected one, or else the playhead. */
  selectNext(way) {
    const { spans } = this.given;
    const ordered = way > 0 ? spans : spans.toReversed();
    const isAhead = (span) => (this.stepsOf(span).first - this.player.now) * way >= 0;
    const span = this.selected ? ordered[ordered.indexOf(this.selected) + 1] : ordered.find(isAhead);
    if (!span) return tell("There is no further span");
    this.select(span);
    this.player.seek(this.stepsOf(span).first);
  }

  name(name, value) {
    const { marks } = this.player;
    if (!marks) return tell("Nothing was saved. First mark a span, with i and o or by dragging.", true);
    this.given.give({ spans: [this.#spanAt(marks, name, value)] });
    this.clear();
  }

  cut() {
    this.name("cut", true);
  }

  split() {
    const first = this.player.now;
    if (!first) return tell("An episode cannot be split at its first step.", true);
    this.given.give({ spans: [this.#spanAt({ first }, "split", true)] });
  }

  remove(span = this.selected) {
    if (!span) return tell("First select a span, by a click or with [ and ].");
    this.given.give({ spans: [erasure(span)] }, `removal of ${inWords({}, [span])}`);
    this.clear();
  }

  /** The steps of a span after its first and last have moved by so many. It stays in the episode, and keeps a step. */
  moved(span, byFirst, byLast) {
    const { first, last } = this.stepsOf(span);
    const [least, most] = [Math.min(first, span.to_s == null ? 1 : 0), Math.max(last, this.player.last)];
    const within = (step, low, high) => Math.max(low, Math.min(high, step));
    if (byFirst !== byLast)
      return { first: within(first + byFirst, least, last), last: within(last + byLast, first, most) };
    const by = within(byFirst, least - first, most - last);
    return { first: first + by, last: last + by };
  }

  move(span, steps) {
    if (JSON.stringify(steps) === JSON.stringify(this.stepsOf(span))) return;
    const placed = this.#spanAt(steps, span.name, span.value);
    this.given.give({ spans: [erasure(span), placed] }, inWords({}, [placed]));
    this.select(placed);
  }

  nudge(by) {
    const span = this.selected;
    if (!span) return tell("First select a span, by a click or with [ and ].");
    this.move(span, this.moved(span, by, by));
  }
}

const erasure = ({ name, from_s, to_s }) => ({ name, value: null, from_s, to_s });

/** What a span or a stretch of an annotation is called on its lane. */
export const captionOf = ({ name, value }) => (isEdit(name) || text(value) === "true" ? name : text(value));
