// Which step is shown, and which span of steps the timeline covers. A step is shown only once its pictures are here.

const LEAST_SPAN = 10;
const MOST_LATE_MS = 250;

/** Fires `step`, `span`, `marks` and `playing`. */
export class Player extends EventTarget {
  step = 0;
  wanted = 0;
  playing = false;
  speed = 1;
  marks = null; // the in and out points
  #busy = false;
  #clock;
  #frame;

  constructor({ steps, fps }, prepare, signal) {
    super();
    Object.assign(this, { fps, prepare, signal, last: steps - 1, span: [0, Math.max(steps - 1, 1)] });
    signal.addEventListener("abort", () => cancelAnimationFrame(this.#frame));
  }

  on(name, listener) {
    this.addEventListener(name, listener);
  }

  /** The step that a key means: the one that is seen while it plays, and otherwise the one that was asked for. */
  get now() {
    return this.playing ? this.step : this.wanted;
  }

  mark(marks) {
    this.marks = marks;
    this.#fire("marks");
  }

  /** Where a step lies within the span, from 0 to 1. */
  share(step) {
    return (step - this.span[0]) / (this.span[1] - this.span[0]);
  }

  seek(step) {
    this.play(false);
    this.#show(step);
  }

  play(on = !this.playing) {
    if (on === this.playing) return;
    this.playing = on;
    cancelAnimationFrame(this.#frame);
    if (on) {
      if (this.wanted === this.last) this.#show(0);
      this.setSpeed(this.speed);
      this.#tick();
    }
    this.#fire("playing");
  }

  setSpeed(speed) {
    this.speed = speed;
    this.#clock = { step: this.wanted, since: performance.now(), busySince: performance.now() };
  }

  zoom(factor) {
    const most = Math.max(this.last, 1);
    this.#cover(Math.min(most, Math.max(LEAST_SPAN, Math.round((this.span[1] - this.span[0]) / factor))), 0.5);
  }

  #cover(length, shareBefore) {
    const first = Math.max(0, Math.min(this.last - length, Math.round(this.step - length * shareBefore)));
    this.span = [first, first + length];
    this.#fire("span");
    this.#fire("step");
  }

  #tick() {
    const now = performance.now();
    if (this.#busy) {
      // While pictures are late the clock waits, or it would run ever further from those that are fetched.
      if (now - this.#clock.busySince > MOST_LATE_MS) Object.assign(this.#clock, { step: this.wanted, since: now });
    } else if (this.step === this.last) {
      return this.play(false);
    } else {
      this.#clock.busySince = now;
      const due = this.#clock.step + Math.floor(((now - this.#clock.since) / 1000) * this.fps * this.speed);
      if (due > this.step) this.#show(due);
    }
    this.#frame = requestAnimationFrame(() => this.#tick());
  }

  async #show(step) {
    this.wanted = Math.max(0, Math.min(this.last, Math.round(step) || 0));
    if (this.#busy) return;
    this.#busy = true;
    do {
      const coming = this.wanted;
      const draw = await this.prepare(coming, this.playing || coming <= 1);
      if (this.signal.aborted) return;
      draw();
      this.step = coming;
      const share = this.share(coming);
      if (share < 0 || share > 1) this.#cover(this.span[1] - this.span[0], share < 0 ? 0.9 : 0.1);
      else this.#fire("step");
    } while (this.step !== this.wanted);
    this.#busy = false;
  }

  #fire(name) {
    this.dispatchEvent(new Event(name));
  }
}
