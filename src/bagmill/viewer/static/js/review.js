// The controls that label an episode, and the history of its labels.

import { facts, fill, h } from "./dom.js";
import { isExcluded, moment, text } from "./format.js";
import { canUndo, inWords, label, labelEvents, undo, undoKey } from "./labels.js";

export function review(episode, tasks, signal) {
  const id = episode.row.episode_id;
  let { labels } = episode;
  const verdicts = [
    ["Success", "s", "good", () => labels.success === true, () => ({ success: true })],
    ["Failure", "f", "bad", () => labels.success === false, () => ({ success: false })],
    ["Unknown", "u", "muted", () => labels.success == null, () => ({ success: null })],
    ["Exclude", "x", "bad", () => isExcluded(labels), () => ({ exclude: isExcluded(labels) ? null : true })],
  ].map(([title, key, tone, isOn, choose]) => {
    const act = () => label(id, choose);
    const button = h(`button.${tone}`, { onclick: act, "aria-keyshortcuts": key }, title, hint(key));
    return {
      button,
      isOn,
      keys: [key],
      does: key === "x" ? "Exclude from datasets, or take it back" : `Label as ${title.toLowerCase()}`,
      act,
    };
  });
  const task = h("input", { list: "tasks", autocomplete: "off", placeholder: "none", "aria-keyshortcuts": "t" });
  let edited = false;
  const saveTask = () => {
    const typed = task.value.trim() || null;
    if (edited && typed !== labels.task) label(id, () => ({ task: typed }));
    edited = false;
  };
  task.addEventListener("input", () => (edited = true));
  task.addEventListener("keydown", ({ key, isComposing }) => {
    if (key === "Escape") [task.value, edited] = [labels.task ?? "", false];
    if (key === "Enter" && !isComposing) document.querySelector("main").focus({ preventScroll: true });
  });
  task.addEventListener("blur", () => document.hasFocus() && saveTask());
  const undoButton = h("button.quiet.push", { onclick: undo, "aria-keyshortcuts": "z" }, "Undo ", hint("z"));
  const [others, history] = [h("div"), h("ol.notes")];

  function show(now) {
    labels = now.labels;
    for (const { button, isOn } of verdicts) button.ariaPressed = String(isOn());
    if (document.activeElement !== task) task.value = labels.task ?? "";
    undoButton.disabled = !canUndo();
    const rest = Object.entries(labels).filter(([name]) => !["task", "success", "exclude"].includes(name));
    fill(others, facts(rest.map(([name, value]) => [name, text(value)])));
    const entries = now.history
      .toReversed()
      .map((each) => h("li", inWords(each.labels), h("div.muted", `${moment(each.at)} UTC · ${each.by}`)));
    fill(history, entries.length ? entries : h("li.muted", "No label was added after the recording."));
  }

  labelEvents.addEventListener("saved", ({ detail }) => detail.id === id && show(detail), { signal });
  show(episode);
  return {
    view: h(
      "section.card.padded.review",
      h("div.row", h("h2", "Review"), undoButton),
      h(
        "div.verdicts",
        verdicts.map(({ button }) => button),
      ),
      h("label.task", h("span.muted", "Task"), task, hint("t")),
      h(
        "datalist",
        { id: "tasks" },
        tasks.map(([value]) => h("option", { value })),
      ),
      others,
    ),
    history,
    keys: [
      ...verdicts,
      { keys: ["t"], does: "Edit the task; Enter saves it, Esc does not", act: () => (task.focus(), task.select()) },
      undoKey,
    ],
  };
}

/** For an episode that only a past version has. */
export function pastLabels({ labels }) {
  const pairs = Object.entries(labels).map(([name, value]) => [name, text(value)]);
  const list = pairs.some(([, value]) => value) ? facts(pairs) : h("p.muted", "It had none.");
  return { view: h("section.card.padded.review", h("h2", "Labels when it was published"), list), keys: [] };
}

export const hint = (key) => h("kbd", { "aria-hidden": "true" }, key);
