// Numbers, times and labels, as they are shown.

import { h } from "./dom.js";

export const whole = (number) => number.toLocaleString("en");
export const count = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
export const moment = (iso) => iso && `${iso.slice(0, 10)} ${iso.slice(11, 16)}`;
export const text = (value) => (Array.isArray(value) ? value.join(", ") : value == null ? null : String(value));
export const isExcluded = (labels) => [true, 1, "true", "yes"].includes(labels.exclude);
export const bare = (source) => source.slice(source.indexOf(".") + 1);

export function duration(seconds) {
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  return seconds < 7200 ? `${(seconds / 60).toFixed(1)} min` : `${whole(Math.round(seconds / 360) / 10)} h`;
}

export function clock(seconds, digits) {
  const rounded = Number(seconds.toFixed(digits));
  if (rounded < 0) return `−${clock(-seconds, digits)}`;
  const rest = (rounded % 60).toFixed(digits);
  return rounded < 60 ? `${rest} s` : `${Math.floor(rounded / 60)}:${rest.padStart(digits ? digits + 3 : 2, "0")}`;
}

export function reading(value, digits = 3) {
  if (value == null || !Number.isFinite(value)) return "–";
  const size = Math.abs(value);
  const shown =
    size >= 1e6 ? value.toExponential(1) : value.toFixed(Math.min(digits, size >= 1000 ? 0 : size >= 10 ? 1 : 3));
  return withMinus(shown);
}

const withMinus = (shown) => shown.replace(/^-/, Number(shown) ? "−" : "");

/** A range in words, and the function that reads a value within it, both with the digits that tell its ends apart. */
export function rangeOf(least, most, digits) {
  const [size, width] = [Math.max(Math.abs(least), Math.abs(most)), most - least];
  const usual = (value) => reading(value, digits);
  const [low, high] = [least, most].map((value) => reading(value, digits - 1));
  if (!size) return [least == null ? "no values" : "always 0", usual];
  const needed = 1 - Math.floor(Math.log10(width || size));
  if (width && needed <= (low.split(".")[1]?.length ?? 0) + 1 && low !== high) return [`${low} to ${high}`, usual];
  const signed = (write) => (value) => (Number.isFinite(value) ? withMinus(write(value)) : "–");
  const tiny = signed((value) => (value ? value.toExponential(1) : "0"));
  const fixed = (places) => signed((value) => value.toFixed(Math.max(0, places)));
  if (!width) return size < 0.01 ? [`always ${tiny(most)}`, tiny] : [`always ${usual(most)}`, usual];
  if (needed <= 5) return [`${fixed(needed)(least)} to ${fixed(needed)(most)}`, fixed(needed)];
  const read = size < 0.01 ? tiny : usual;
  return [
    size < 10 * width ? `${tiny(least)} to ${tiny(most)}` : `${read(least + width / 2)} ± ${tiny(width / 2)}`,
    read,
  ];
}

export function outcome(success) {
  return success == null
    ? h("span.muted", "unknown")
    : success
      ? h("span.good", "✓ success")
      : h("span.bad", "✗ failure");
}

export function flagChip(flag, keptOut) {
  const isOut = keptOut.includes(flag);
  return h(
    `span.chip.${isOut ? "bad" : "warn"}`,
    { title: isOut ? "Kept out of datasets that do not allow it" : "Advice" },
    flag,
  );
}

export function chips(row, keptOut) {
  return h(
    "span.chips",
    isExcluded(row.labels) && h("span.chip.bad", "excluded"),
    row.status !== "ok" && h("span.chip.bad", row.status),
    row.today === "other" && h("span.chip.warn", "converted again"),
    row.today === "none" && h("span.chip.bad", "gone from the catalog"),
    row.partial && h("span.chip.muted", "partial"),
    row.flags.map((flag) => flagChip(flag, keptOut)),
  );
}
