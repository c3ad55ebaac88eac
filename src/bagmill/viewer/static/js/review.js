// The controls that label a whole episode, and the history of its labels.

import { card, facts, fill, h } from "./dom.js";
import { savingField } from "./fields.js";
import { isExcluded, moment, text } from "./format.js";
import { hint } from "./keys.js";
import { canUndo, inWords, undo, undoKey } from "./labels.js";
import { tell } from "./notice.js";

const FIELD_KEYS = { task: "t", instruction: "e", note: "m" };

export function review(given, tasks, signal) {
  const verdicts = [
    ["Success", "s", "good", "success", () => given.labels.success === true, () => true],
    ["Failure", "f", "bad", "success", () => given.labels.success === false, () => false],
    ["Unknown", "u", "muted", "success", () => given.labels.success == null, () => null],
    ["Exclude", "x", "bad", "exclude", () => isExcluded(given.labels), () => (isExcluded(given.labels) ? null : true)],
  ].map(([title, key, tone, name, isOn, choose]) => {
    const act = () => given.give({ labels: { [name]: choose() } });
    const button = h(`button.${tone}`, { onclick: act, "aria-keyshortcuts": key }, title, hint(key));
    given.on(() => {
      button.ariaPressed = String(isOn());
      button.classList.toggle("unsaved", given.unsaved.has(name) && (isOn() || name === "exclude"));
    });
    const does = key === "x" ? "Exclude from datasets, or take it back" : `Label as ${title.toLowerCase()}`;
    return { button, keys: [key], does, act };
  });
  const undoButton = h("button.quiet.push", { onclick: undo, "aria-keyshortcuts": "z" }, "Undo ", hint("z"));
  given.on(() => (undoButton.disabled = !canUndo()));
  const fields = labelFields(given, signal);
  return {
    view: h(
      "section.card.padded.review",
      h("div.row", h("h2", "Review"), undoButton),
      h(
        "div.verdicts",
        verdicts.map(({ button }) => button),
      ),
      fields.view,
      h(
        "datalist",
        { id: "tasks" },
        tasks.map(([value]) => h("option", { value })),
      ),
    ),
    keys: [...verdicts, ...fields.keys, undoKey],
  };
}

/** A field for each label that has a value or a key, and one that adds any other. */
function labelFields(given, signal) {
  const rows = new Map();
  const rowOf = (name, field, key) => h("label", h("span.muted", { title: name }, name), field, key && hint(key));
  const addLabel = (typed) => {
    const [, name, value] = typed.match(/^([^=:]+?)\s*[=:]\s*(.*)$/s) ?? [];
    if (name) given.give({ labels: { [name]: value || null } });
    else if (typed) tell(`"${typed}" is no label. Write it as NAME=VALUE, such as scene=kitchen.`, true);
  };
  const adder = savingField("input", { placeholder: "name=value", "aria-keyshortcuts": "l" }, addLabel, signal);
  const last = rowOf("add", adder.field, "l");
  const view = h("div.fields", last);

  function addRow(name) {
    const key = Object.hasOwn(FIELD_KEYS, name) && FIELD_KEYS[name];
    const save = (typed) => given.give({ labels: { [name]: typed || null } });
    const [tag, more] = name === "task" ? ["input", { list: "tasks" }] : ["textarea", { rows: 1 }];
    const attributes = { ...more, placeholder: "none", "aria-label": name, "aria-keyshortcuts": key };
    rows.set(name, savingField(tag, attributes, save, signal));
    last.before(rowOf(name, rows.get(name).field, key));
  }

  given.on(() => {
    const labels = new Map(Object.entries(given.labels).filter(([, value]) => value != null));
    for (const name of [...Object.keys(FIELD_KEYS), ...labels.keys()])
      if (!rows.has(name) && name !== "success" && name !== "exclude") addRow(name);
    for (const [name, { field, show }] of rows) {
      show(text(labels.get(name)) ?? "");
      field.classList.toggle("unsaved", given.unsaved.has(name));
    }
  });
  const keys = Object.entries(FIELD_KEYS).map(([name, key]) => ({
    keys: [key],
    does: `Edit the ${name}${key === "t" ? "; Enter saves it, Esc does not" : ""}`,
    act: rows.get(name).edit,
  }));
  return { view, keys: [...keys, { keys: ["l"], does: "Give any label, as name=value", act: adder.edit }] };
}

export function historyCard(given) {
  const list = h("ol.notes.scrolls");
  let shown;
  given.on(() => {
    if (shown === (shown = given.history)) return;
    const entries = given.history.toReversed().map(({ labels, spans, is_undone, at, by }) => {
      const words = h(is_undone ? "s" : "span", inWords(labels, spans));
      return h("li", words, h("div.muted", `${moment(at)} UTC · ${by}${is_undone ? " · undone" : ""}`));
    });
    fill(list, entries.length ? entries : h("li.muted", "No label was added after the recording."));
  });
  return card("History of labels", list);
}

/** For an episode that only a past version has. */
export function pastLabels({ labels }) {
  const pairs = Object.entries(labels).map(([name, value]) => [name, text(value)]);
  const list = pairs.some(([, value]) => value) ? facts(pairs) : h("p.muted", "It had none.");
  return { view: h("section.card.padded.review", h("h2", "Labels when it was published"), list), keys: [] };
}
