// An episode's labels and spans as the user has them: what the server said last, under the changes in the outbox.

import { go, here, link } from "./address.js";
import { clock, text } from "./format.js";
import { tell } from "./notice.js";
import { changes, discard, outbox, submit, unsent } from "./outbox.js";

const MOST_UNDONE = 200;
const SLIVER_S = 1e-4;
const done = JSON.parse(sessionStorage.getItem("undoable") ?? "[]"); // this tab's changes, each as the one that undoes it
const answers = new Map(); // by episode, the answer to its last change, which may be newer than a page that was loading

outbox.addEventListener("saved", ({ detail: { change, answer } }) => {
  if (answer.labels) answers.set(change.episode, answer);
  if (answer.notes.length) tell(`Saved. ${answer.notes.join(" ")}`, true);
});

/** Fires `change`. A span is {name, value, from_s, to_s}, and a split has no `to_s`. */
export class EpisodeLabels extends EventTarget {
  #stored;

  constructor(episode, title, signal) {
    super();
    Object.assign(this, { id: episode.row.episode_id, title, seen: episode.seen, project: episode.project });
    outbox.addEventListener("change", () => this.take(this.#stored), { signal });
    this.take(episode);
  }

  on(listener) {
    this.addEventListener("change", listener);
    listener();
  }

  take(answer) {
    // The spans of another conversion count from another first step.
    const known = [this.#stored, answer, answers.get(this.id)].filter((one) => one?.seen.digest === this.seen.digest);
    this.#stored = known.reduce((newest, one) => (one.read_at >= newest.read_at ? one : newest));
    let { labels, spans, history, recent } = this.#stored;
    const unsaved = new Set();
    for (const { effect, body } of unsent().filter(({ episode }) => episode === this.id)) {
      labels = { ...labels, ...effect.labels };
      Object.keys(effect.labels).forEach((name) => unsaved.add(name));
      if (body.seen.digest === this.seen.digest)
        spans = effect.spans.reduce((under, span) => painted(under, { ...span, isUnsaved: true }), spans);
    }
    const typed = unsent().flatMap(({ body }) => body.spans ?? []);
    const named = typed.filter(({ name, value }) => value != null && !isEdit(name)).toReversed();
    recent = [
      ...new Map([...named, ...recent].map((one) => [JSON.stringify([one.name, text(one.value)]), one])).values(),
    ];
    Object.assign(this, { labels, spans, history, recent, unsaved });
    this.dispatchEvent(new Event("change"));
  }

  /** One change, which one `z` takes back. A span without a value erases. */
  give({ labels = {}, spans = [] }, words = inWords(labels, spans)) {
    const names = Object.keys(labels);
    const replaced = ({ episode, refusal, body }) =>
      refusal &&
      episode === this.id &&
      body.spans?.length === 0 &&
      Object.keys(body.labels).every((name) => name in labels);
    changes().filter(replaced).forEach(discard);
    const about = { episode: this.id, title: this.title };
    const body = { change: newId(), project: this.project, seen: this.seen };
    const before = {
      labels: Object.fromEntries(names.map((name) => [name, this.labels[name] ?? null])),
      spans: [
        ...spans.map((span) => ({ ...span, value: null })),
        ...this.spans.filter((old) => spans.some((span) => overlap(old, span))),
      ],
    };
    done.push({ ...about, words: `undo of ${words}`, effect: before, body: { ...body, undo: body.change } });
    remember();
    submit({ ...about, words, effect: { labels, spans }, body: { ...body, labels, spans } });
  }
}

/** Cuts and splits shape the episodes. Any other span is an annotation. */
export const isEdit = (name) => name === "cut" || name === "split";

const newId = () => crypto.randomUUID().replaceAll("-", "");
const remember = () => sessionStorage.setItem("undoable", JSON.stringify(done.slice(-MOST_UNDONE)));

function overlap(one, other) {
  if (one.name !== other.name) return false;
  if (one.to_s == null) return Math.abs(one.from_s - other.from_s) < SLIVER_S;
  return one.from_s < other.to_s - SLIVER_S && other.from_s < one.to_s - SLIVER_S;
}

/** As the server does it: a span overwrites those of its name where it overlaps them. */
function painted(spans, span) {
  const rest = spans.flatMap((old) => {
    if (!overlap(old, span)) return [old];
    const ends = [
      { ...old, to_s: span.from_s },
      { ...old, from_s: span.to_s },
    ];
    return span.to_s == null ? [] : ends.filter(({ from_s, to_s }) => to_s - from_s > SLIVER_S);
  });
  return (span.value == null ? rest : [...rest, span]).sort((one, other) => one.from_s - other.from_s);
}

export const stretch = ({ from_s, to_s }) => clock(from_s, 2) + (to_s == null ? "" : ` – ${clock(to_s, 2)}`);

export function inWords(labels, spans = []) {
  const named = (name, value) => `${name}: ${text(value) ?? "cleared"}`;
  const words = [
    ...Object.entries(labels).map(([name, value]) => named(name, value)),
    ...spans.map(
      (span) => `${isEdit(span.name) && span.value ? span.name : named(span.name, span.value)}, ${stretch(span)}`,
    ),
  ];
  return words.join("; ") || "no labels";
}

export const canUndo = () => done.length > 0;

export function undo() {
  const change = done.pop();
  if (!change) return tell("Nothing to undo");
  remember();
  submit({ ...change, body: { ...change.body, change: newId() } });
  tell(change.words.replace(/^undo of/, "Undoing"));
  const { parts, query } = here();
  if (parts[1] !== change.episode)
    go(link(["episodes", change.episode], { ...query, step: null, page: null, from: null }));
}

export const undoKey = { keys: ["z"], does: "Undo this tab's last change, and show its episode", act: undo };
