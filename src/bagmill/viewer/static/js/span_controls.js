// The bar that marks, cuts, splits and names, with its keys, and the list of an episode's spans.

import { card, fill, h } from "./dom.js";
import { savingField } from "./fields.js";
import { text } from "./format.js";
import { hint } from "./keys.js";
import { isEdit, stretch } from "./labels.js";
import { tell } from "./notice.js";
import { captionOf } from "./span_editor.js";

const USUAL_NAME = "subtask";
const DIGITS = [..."123456789"];

/** A span as it is typed: its text alone for a subtask, and otherwise `name=value`. */
const typedAs = ({ name, value }) =>
  name === USUAL_NAME && !text(value).includes("=") ? text(value) : `${name}=${text(value)}`;

export function spanControls(editor, signal) {
  const { player, given } = editor;
  const save = (typed) => {
    const [, name = USUAL_NAME, value = typed] = typed.match(/^([\p{L}\w.-]+)=(.*)$/su) ?? [];
    if (typed) editor.name(name, value.trim() || null);
  };
  const naming = savingField(
    "input",
    {
      list: "span-texts",
      placeholder: "subtask, or name=value",
      "aria-label": "Name the span",
      "aria-keyshortcuts": "a",
    },
    save,
    signal,
  );
  // Without marks, what is typed next would otherwise act as keys.
  const askName = () => (player.marks || player.mark({ first: player.now, last: player.last }), naming.edit());
  naming.field.addEventListener("focus", () => player.marks || askName());

  // A text keeps its digit for as long as it is among the recent ones, so that fingers can learn it.
  let offered = JSON.parse(sessionStorage.getItem("offered") ?? "[]");
  const useOffered = (place) =>
    offered[place] ? save(offered[place]) : tell(`No recent text has the key ${place + 1}`);
  const [offers, options] = [h("div.row.offers"), h("datalist", { id: "span-texts" })];
  given.on(() => {
    const recent = given.recent.map(typedAs);
    const latest = recent.slice(0, DIGITS.length);
    const fresh = latest.filter((typed) => !offered.includes(typed)).toReversed();
    const kept = offered.map((typed) => (latest.includes(typed) ? typed : fresh.shift()));
    const now = [...kept.filter(Boolean), ...fresh];
    if (offers.hasChildNodes() && JSON.stringify(now) === JSON.stringify(offered)) return;
    sessionStorage.setItem("offered", JSON.stringify((offered = now)));
    const offer = (typed, place) =>
      h("button", { title: typed, onclick: () => useOffered(place) }, hint(DIGITS[place]), h("bdi", typed));
    fill(offers, offered.map(offer));
    fill(
      options,
      recent.map((value) => h("option", { value })),
    );
  });

  const actions = [
    ["In", "i", "Set the in point", () => editor.setIn()],
    ["Out", "o", "Set the out point", () => editor.setOut()],
    ["Cut", "c", "Cut from the in point to the out point", () => editor.cut()],
    ["Split", "b", "Split the episode before this step", () => editor.split()],
    ["Remove", "Delete", "Remove the selected span", () => editor.remove()],
  ].map(([title, key, does, act]) => {
    const attributes = { onclick: act, title: does, "aria-keyshortcuts": key };
    const button = h("button", attributes, `${title} `, hint(key === "Delete" ? "Del" : key));
    return { button, keys: key === "Delete" ? [key, "Backspace"] : [key], shown: [key], does, act };
  });
  const [setIn, setOut, cut, split, remove] = actions.map(({ button }) => button);
  const showMarks = () => {
    const span = editor.selected;
    [cut.disabled, remove.disabled] = [!player.marks, !span];
    offers.classList.toggle("idle", !player.marks);
    naming.show(span && !isEdit(span.name) ? typedAs(span) : "");
  };
  player.on("marks", showMarks);
  given.on(showMarks);

  const field = h("label.naming", naming.field, hint("a"));
  return {
    bar: h("div.span-bar", h("div.row", setIn, setOut, field, cut, split, remove), offers, options),
    card: spansCard(editor),
    keys: [
      ...actions,
      { keys: ["a"], does: "Name the span: a subtask, or name=value", act: askName },
      { keys: DIGITS, shown: ["1–9"], does: "Name it with a recent text", act: ({ key }) => useOffered(key - 1) },
      {
        keys: ["[", "]"],
        does: "Select the previous or next span",
        act: ({ key }) => editor.selectNext(key === "]" ? 1 : -1),
      },
      {
        keys: [",", "."],
        does: "Move the selected span by a step",
        act: ({ key }) => editor.nudge(key === "." ? 1 : -1),
      },
    ],
  };
}

/** It also has the cuts and splits that a run has carried out, which lie beyond the ends of the timeline. */
function spansCard(editor) {
  const { given, player } = editor;
  const list = h("ul.notes.scrolls.span-list");
  const note = h("p.muted.notes", "The next run carries out the cuts and splits.");
  const view = card("Spans", list, note);
  const sideOf = (span) => {
    const { first, last } = editor.stepsOf(span);
    return first > player.last ? "after its end" : last < (span.to_s == null ? 1 : 0) ? "before its start" : null;
  };
  const rowOf = (span) => {
    const side = sideOf(span);
    const jump = () => (editor.select(span), player.seek(editor.stepsOf(span).first));
    const caption = captionOf(span);
    const length = side && span.to_s != null && ` of ${(span.to_s - span.from_s).toFixed(2)} s`;
    return h(
      "li",
      h("span", caption !== span.name && h("span.muted", `${span.name} `), h("bdi", caption), length),
      side ? h("span.muted.tight", side) : h("button.quiet", { onclick: jump, title: "Select it" }, stretch(span)),
      h(
        "button.quiet",
        { onclick: () => editor.remove(span), title: "Remove", "aria-label": `Remove ${caption}` },
        "✕",
      ),
    );
  };
  let shown;
  given.on(() => {
    if (shown === (shown = JSON.stringify(given.spans))) return;
    view.hidden = !given.spans.length;
    note.hidden = !given.spans.some((span) => isEdit(span.name) && !sideOf(span));
    fill(list, given.spans.map(rowOf));
  });
  return view;
}
