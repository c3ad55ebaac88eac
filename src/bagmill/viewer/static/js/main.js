// Shows the page that the address names.

import { here } from "./address.js";
import { get } from "./api.js";
import { capturesPage } from "./captures.js";
import { catalogPage } from "./catalog.js";
import { datasetPage, datasetsPage } from "./datasets.js";
import { fill, h } from "./dom.js";
import { episodePage } from "./episode.js";
import { whole } from "./format.js";
import { useKeys } from "./keys.js";
import { labelsSaved } from "./labels.js";

const main = document.querySelector("main");
let leaving = new AbortController();

function pageOf([section, name]) {
  if (section === "datasets") return name ? datasetPage : datasetsPage;
  if (section === "captures") return capturesPage;
  return name ? episodePage : catalogPage;
}

async function show() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  useKeys([]);
  main.inert = true;
  main.ariaBusy = "true";
  let page;
  try {
    const { parts, query } = here();
    await labelsSaved();
    const overview = await get("overview", {}, signal);
    showOverview(overview, parts[0] || "episodes");
    page = await pageOf(parts)({ name: parts[1], query, overview, signal });
  } catch (error) {
    page = { title: "Error", view: h("p.problem", { role: "alert" }, error.message) };
  }
  if (signal.aborted) return;
  document.title = `${page.title} · bagmill`;
  fill(main, page.view);
  main.inert = false;
  main.ariaBusy = "false";
  main.ariaLabel = page.title;
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
  useKeys(page.keys ?? []);
  page.shown?.();
}

function showOverview({ project, failed }, section) {
  document.querySelector("#project").textContent = project;
  Object.assign(document.querySelector("#failed"), { hidden: !failed, textContent: `${whole(failed)} failed` });
  for (const each of document.querySelectorAll(".top nav a"))
    each.ariaCurrent = each.hash === `#/${section}` ? "page" : null;
}

addEventListener("hashchange", show);
show();
