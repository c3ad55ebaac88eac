// Shows the page that the address names, and keeps it up to date when the project or the store has changed.

import { here } from "./address.js";
import { get } from "./api.js";
import { capturesPage } from "./captures.js";
import { catalogPage } from "./catalog.js";
import { datasetPage, datasetsPage } from "./datasets.js";
import { fill, h } from "./dom.js";
import { episodePage } from "./episode.js";
import { isField, leaveField } from "./fields.js";
import { dropKeys, holdKeys, useKeys } from "./keys.js";
import { showSaving } from "./saving.js";
import { followStatus } from "./status.js";

const main = document.querySelector("main");
let leaving = new AbortController(); // ends all that belongs to the address
// A page has a `title` and a `view`. It may have `keys`, the `stamps` of what it was drawn from, `shown` to call once it
// is in place, and `update` to take a change without being drawn again.
let shown = null;
let isRefreshing = false;

function pageOf([section, name]) {
  if (section === "datasets") return name ? datasetPage : datasetsPage;
  if (section === "captures") return capturesPage;
  return name ? episodePage : catalogPage;
}

async function build(before) {
  const ending = new AbortController();
  const signal = AbortSignal.any([leaving.signal, ending.signal]);
  try {
    const { parts, query } = here();
    const section = parts[0] || "episodes";
    for (const tab of document.querySelectorAll(".top nav a"))
      tab.ariaCurrent = tab.hash === `#/${section}` ? "page" : null;
    const overview = get("overview", { dataset: query.dataset }, signal);
    const making = pageOf(parts)({ name: parts[1], query, overview, before, signal });
    const [{ project }, page] = await Promise.all([overview, making]);
    document.querySelector("#project").textContent = project;
    return { ...page, ending, signal };
  } catch (error) {
    const view = h("p.problem", { role: "alert" }, error.message);
    return { title: "Error", view, stamps: { status: null }, shown: () => dropKeys("The page did not load"), ending };
  }
}

function place(page) {
  shown?.ending.abort();
  shown = page;
  document.title = `${page.title} · bagmill`;
  fill(main, page.view);
  main.ariaLabel = page.title;
  useKeys(page.keys ?? []);
}

async function show() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  shown = null;
  document.activeElement.blur();
  main.inert = true;
  main.ariaBusy = "true";
  const page = await build();
  if (signal.aborted) return;
  place(page);
  main.inert = false;
  main.ariaBusy = "false";
  leaveField();
  scrollTo(0, 0);
  page.shown?.();
}

/** Draws the page again where it is, but not under the hands of someone who is typing or dragging in it. */
async function redraw(stamps) {
  const before = shown;
  const isInUse = () => isField(document.activeElement) || main.querySelector(":active, select:focus");
  if (isInUse()) return;
  const page = await build(before);
  if (shown !== before || isInUse()) return page.ending.abort();
  for (const name of Object.keys(page.stamps)) page.stamps[name] ??= page.update ? null : stamps[name];
  const focused = main.querySelector("a:focus")?.href;
  const opened = [...main.querySelectorAll("details")].map((details) => details.open);
  place(page);
  main.querySelectorAll("details").forEach((details, number) => (details.open = opened[number] ?? details.open));
  [...main.querySelectorAll("a")].find(({ href }) => href === focused)?.focus({ preventScroll: true });
  page.shown?.();
}

async function refresh(stamps = {}) {
  const page = shown;
  if (!page || isRefreshing) return;
  isRefreshing = true;
  try {
    if (!(await page.update?.(stamps)) && shown === page) await redraw(stamps);
  } finally {
    isRefreshing = false;
  }
}

addEventListener("hashchange", ({ isTrusted }) => {
  if (isTrusted) dropKeys("You left the page"); // by Back, or by another address
  holdKeys(show());
});
addEventListener("outdated", () => refresh());
holdKeys(show());
showSaving();
followStatus(({ stamps }) => {
  if (Object.entries(shown?.stamps ?? {}).some(([name, stamp]) => stamp !== stamps[name])) refresh(stamps);
});
