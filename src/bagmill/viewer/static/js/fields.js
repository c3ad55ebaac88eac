// Text fields: how Enter and Esc leave them, and how a key that had to wait is typed into one.

import { h } from "./dom.js";

export const isField = (element) => element.matches("textarea, input:not([type=range], [type=checkbox], #catcher)");
export const leaveField = () => document.querySelector("main").focus({ preventScroll: true });

/** Enter fires `commit` on the field and Esc fires `cancel`. Both give the keys back to the page. */
export function finishField(field, key) {
  if (key !== "Enter" && key !== "Escape") return false;
  field.dispatchEvent(new Event(key === "Enter" ? "commit" : "cancel"));
  if (document.activeElement === field) leaveField();
  return true;
}

/** Does to a field what the browser would have done with the key, or inserts `text`. */
export function typeInto(field, { key, text, ctrlKey, metaKey }) {
  const { selectionStart: start, selectionEnd: end, value } = field;
  const caret = {
    ArrowLeft: start < end ? start : Math.max(0, start - 1),
    ArrowRight: start < end ? end : end + 1,
    Home: 0,
    End: value.length,
  }[key];
  if (caret != null) return start != null && field.setSelectionRange(caret, caret);
  if (key === "a" && (ctrlKey || metaKey)) return field.select();
  if (key === "Backspace" && ctrlKey && start === end)
    field.setSelectionRange(value.slice(0, start).search(/\S*\s*$/), end);
  const command = { Backspace: "delete", Delete: "forwardDelete" }[key];
  if (command) document.execCommand(command);
  else if (text ?? key.length === 1) document.execCommand("insertText", false, text ?? key);
}

/** A field that calls `save` with its text once that was edited, whether it is left by Enter, a click or the page. */
export function savingField(tag, attributes, save, signal) {
  const field = h(tag, { autocomplete: "off", dir: "auto", ...attributes });
  let [shown, isEdited] = ["", false];
  const finish = (saves) => {
    if (!isEdited) return;
    isEdited = false;
    if (saves) save(field.value.trim());
    field.value = shown;
  };
  field.addEventListener("input", () => (isEdited = true));
  field.addEventListener("cancel", () => finish(false));
  field.addEventListener("commit", () => finish(true));
  // A look at another window is no end of the typing.
  field.addEventListener("blur", () => document.activeElement !== field && finish(true));
  signal.addEventListener("abort", () => finish(true));
  addEventListener("pagehide", () => finish(true), { signal });
  return {
    field,
    edit: () => (field.focus(), field.select()),
    show(text) {
      shown = text;
      if (isEdited || field.value === text) return;
      field.value = text;
      if (document.activeElement === field) field.select();
    },
  };
}
