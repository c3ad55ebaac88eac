// Builds elements. A child that is text becomes a text node, so no data is ever parsed as HTML.

/** `h("a.chip.bad", {href, onclick}, "text")`; the attributes may be left out. */
export function h(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (key === "style") for (const pair of Object.entries(value)) element.style.setProperty(...pair);
    else if (value != null && value !== false) element.setAttribute(key, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((each) => each != null && each !== false && each !== ""));
  return element;
}

export function card(title, ...children) {
  return h("section.card.padded", h("h2", title), children);
}

/** A list of [name, value], less those without a value. */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value != null && value !== "");
  return h(
    "dl.facts",
    given.map(([name, value]) => [h("dt", name), h("dd", value)]),
  );
}

/** A heading is its text, or [text, classes]. */
export function table(headings, rows) {
  const cells = headings
    .map((each) => [each].flat())
    .map(([text, kind = ""]) => h(`th${kind}`, { scope: "col" }, text));
  return h("table", h("thead", h("tr", cells)), h("tbody", rows));
}

export function pager({ page, pages }, go) {
  const turn = (text, by) =>
    h("button", { disabled: page + by < 1 || page + by > pages, onclick: () => go(page + by) }, text);
  const place = h("span.muted", `Page ${page.toLocaleString("en")} of ${pages.toLocaleString("en")}`);
  return (
    pages > 1 && h("nav.row.push", { "aria-label": "Pages of the list" }, place, turn("Previous", -1), turn("Next", 1))
  );
}

export const percent = (share) => `${100 * share}%`;
