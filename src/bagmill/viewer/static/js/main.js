// Shows the page that the address names, and draws it again when the project or the store has changed.

import { here } from "./address.js";
import { get } from "./api.js";
import { capturesPage } from "./captures.js";
import { catalogPage } from "./catalog.js";
import { datasetPage, datasetsPage } from "./datasets.js";
import { fill, h } from "./dom.js";
import { episodePage } from "./episode.js";
import { useKeys } from "./keys.js";
import { labelsSaved } from "./labels.js";
import { followStatus } from "./status.js";

const main = document.querySelector("main");
let leaving = new AbortController();
let shown = null; // the page, with the `stamps` of what it was drawn from
let lastStamps = { status: null };

function pageOf([section, name]) {
  if (section === "datasets") return name ? datasetPage : datasetsPage;
  if (section === "captures") return capturesPage;
  return name ? episodePage : catalogPage;
}

async function build(signal) {
  try {
    const { parts, query } = here();
    await labelsSaved();
    const section = parts[0] || "episodes";
    for (const each of document.querySelectorAll(".top nav a"))
      each.ariaCurrent = each.hash === `#/${section}` ? "page" : null;
    const overview = await get("overview", { dataset: query.dataset }, signal);
    document.querySelector("#project").textContent = overview.project;
    return await pageOf(parts)({ name: parts[1], query, overview, signal });
  } catch (error) {
    return { title: "Error", view: h("p.problem", { role: "alert" }, error.message), stamps: lastStamps };
  }
}

function place(page) {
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
  useKeys([]);
  main.inert = true;
  main.ariaBusy = "true";
  const page = await build(signal);
  if (signal.aborted) return;
  place(page);
  main.inert = false;
  main.ariaBusy = "false";
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
  page.shown?.();
}

/** Draws the page again where it is, but not under the hands of someone who is filling it in. */
async function refresh() {
  const [before, address] = [shown, location.hash];
  const isInUse = () => main.querySelector(":is(input, select):focus") || before.isInUse?.();
  if (!before?.stamps || isInUse()) return;
  const page = await build(leaving.signal);
  if (shown !== before || location.hash !== address || isInUse()) return;
  const focused = main.querySelector("a:focus")?.href;
  const opened = [...main.querySelectorAll("details")].map((each) => each.open);
  place(page);
  main.querySelectorAll("details").forEach((each, number) => (each.open = opened[number] ?? false));
  [...main.querySelectorAll("a")].find((each) => each.href === focused)?.focus({ preventScroll: true });
}

addEventListener("hashchange", show);
addEventListener("outdated", refresh);
show();
followStatus(({ stamps }) => {
  lastStamps = stamps;
  if (Object.entries(shown?.stamps ?? {}).some(([name, stamp]) => stamp !== stamps[name])) return refresh();
});
