// The address holds the page, its filters and its step, so that any view can be linked to.

export function withQuery(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export const link = (parts, query) => withQuery(`#/${[parts].flat().map(encodeURIComponent).join("/")}`, query);

export function here() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { parts: path.split("/").map(decodeURIComponent), query: Object.fromEntries(new URLSearchParams(query)) };
}

/** At once, so that the next key already belongs to the next page. */
export function go(address) {
  if (address !== location.hash) history.pushState(null, "", address);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/** Changes the address of the page that is shown. Back undoes a change that `isStep` of its own. */
export function amend(query, isStep = false) {
  const address = link(here().parts, query);
  if (address !== location.hash) history[isStep ? "pushState" : "replaceState"](null, "", address);
}
