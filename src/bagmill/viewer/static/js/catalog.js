// The list of episodes, with its filters.

import { amend, link, withQuery } from "./address.js";
import { episodePath, get } from "./api.js";
import { fill, h, pager } from "./dom.js";
import { chips, count, duration, moment, outcome, whole } from "./format.js";
import { holdKeys } from "./keys.js";
import { undoKey } from "./labels.js";
import { allSent } from "./outbox.js";
import { prose } from "./status.js";
import { endWalk } from "./walk.js";

const COLUMNS = [
  ["Episode", "capture_name", ""],
  ["Task", "task", ".wide-only"],
  ["Outcome", "success", ".wide-only"],
  ["Flags", null, ".wide-only"],
  ["Length", "duration_s", ".number"],
  ["Recorded, UTC", "recorded_at", ".number.optional"],
];

export async function catalogPage({ query: { from, ...query }, overview: coming, signal }) {
  endWalk();
  let [overview] = await Promise.all([coming, allSent()]);
  const [summary, problem, results] = [
    h("p.muted", { role: "status" }),
    h("p.problem", { role: "alert" }),
    h("div.stack"),
  ];
  const sql = h("input", {
    name: "where",
    value: query.where,
    placeholder: "duration_s > 4.5 AND NOT partial",
    spellcheck: "false",
    autocomplete: "off",
    oncommit: () => change(),
  });
  const [about, stamps] = [h("p.aside"), { catalog: null }];
  let asking = new AbortController();
  let listed = { page: 1, pages: 1 };
  let isLoading = false;

  /** `showing` is an episode whose page is wanted. */
  async function load(changes, showing) {
    asking.abort();
    const ours = AbortSignal.any([signal, (asking = new AbortController()).signal]);
    query = { ...query, ...changes };
    if (changes) amend(query, true);
    isLoading = true;
    try {
      listed = await get("episodes", { ...query, showing }, ours);
    } catch (error) {
      if (ours.aborted) return;
      delete stamps.catalog;
      // Rows that the filters did not choose must not stay under them.
      [summary, results].forEach((each) => fill(each));
      return void fill(problem, error.message);
    } finally {
      if (!ours.aborted) isLoading = false;
    }
    fill(problem);
    Object.assign(stamps, listed.stamps);
    fill(about, listed.today && aboutVersion(query.dataset, listed.today));
    const part = listed.matches < listed.total ? `${whole(listed.matches)} of ` : "";
    fill(summary, `${part}${count(listed.total, "episode")} · ${duration(listed.duration_s)}`);
    const focused = results.contains(document.activeElement) && document.activeElement;
    const list = listed.matches
      ? listOf(listed.rows, query, overview, change)
      : h(
          "p.card.empty",
          listed.total ? "No episode matches." : prose("There is no episode yet. `bagmill run` makes them."),
        );
    fill(results, list, pager(listed, turn));
    if (focused) (linkTo(focused.dataset.id) ?? results.querySelector("tbody a"))?.focus({ preventScroll: !changes });
  }

  const linkTo = (id) => [...results.querySelectorAll("tbody a")].find(({ dataset }) => dataset.id === id);
  const change = (changes) => holdKeys(load({ where: sql.value.trim(), page: null, ...changes }));
  const turn = (page) => page >= 1 && page <= listed.pages && holdKeys(load({ page }).then(() => scrollTo(0, 0)));
  const counted = (pairs) => pairs.map(([value, number]) => [value, `${value} (${whole(number)})`]);

  const refills = [];

  function choice(title, name, options) {
    const select = h("select", { name, "aria-label": title, onchange: () => change({ [name]: select.value }) });
    const refill = () => {
      const all = [["", "All"], ...options()];
      if (query[name] && !all.some(([value]) => value === query[name])) all.push([query[name], query[name]]);
      fill(
        select,
        all.map(([value, text]) => h("option", { value, selected: value === query[name] }, text)),
      );
    };
    refills.push(refill);
    refill();
    return h("label", h("span", title), select);
  }

  function move(by) {
    const links = [...results.querySelectorAll("tbody a")];
    links[Math.max(0, links.indexOf(document.activeElement) + by)]?.focus();
  }

  const filters = h(
    "form.row.filters",
    { role: "search", onsubmit: (event) => (event.preventDefault(), change()) },
    choice("Task", "task", () => counted(overview.task)),
    choice("Outcome", "success", () => [
      ["true", "Success"],
      ["false", "Failure"],
      ["unknown", "Unknown"],
    ]),
    choice("Robot", "robot", () => counted(overview.robot)),
    choice("Flag", "flag", () => [
      ["any", "Any flag"],
      ["none", "No flag"],
      ["excluded", "Excluded"],
      ...counted(overview.flag),
    ]),
    h("label.sql", h("span", "SQL condition"), sql),
    h("button", "Apply"),
  );
  const columns = h(
    "details",
    h("summary.muted", "Columns for SQL"),
    h("p.wrap", h("code", overview.columns.join(", "))),
  );
  const title = query.dataset ? `Episodes of ${query.dataset}` : "Episodes";
  const leave = query.dataset && h("a.push", { href: link("episodes") }, "Today's catalog");
  await load(null, from);
  if (from) amend((query = { ...query, page: listed.page > 1 ? listed.page : null }));
  return {
    title,
    view: h("div.stack", h("header.row", h("h1", title), summary, leave), about, filters, problem, results, columns),
    stamps,
    shown: () => from && linkTo(from)?.focus(),
    /** New rows come under the same filters, so a field that is in use does not keep the old ones there. */
    async update() {
      overview = await get("overview", { dataset: query.dataset }, signal).catch(() => overview);
      refills.forEach((refill) => refill());
      if (!isLoading) await load();
      return true;
    },
    keys: [
      { keys: ["j"], does: "Next row; Enter opens it", act: () => move(1), repeats: true },
      { keys: ["k"], does: "Previous row", act: () => move(-1), repeats: true },
      { keys: ["n"], does: "Next page", act: () => turn(listed.page + 1) },
      { keys: ["p"], does: "Previous page", act: () => turn(listed.page - 1) },
      { keys: ["/"], does: "Write a SQL condition; Enter applies it", act: () => sql.select() },
      undoKey,
    ],
  };
}

function aboutVersion(version, { other, none }) {
  const since = [
    other && `${count(other, "episode")} ${other === 1 ? "has" : "have"} been converted again`,
    none && `${count(none, "episode")} ${none === 1 ? "is" : "are"} gone from the catalog`,
  ].filter(Boolean);
  const rest = since.length
    ? `Since then, ${since.join(", and ")}.`
    : "Today's catalog has the same conversion of each.";
  return `These are the episodes and labels that ${version} was published with. ${rest}`;
}

function listOf(rows, query, overview, change) {
  const headings = COLUMNS.map(([title, sort, kind]) => {
    const order = sort && query.sort === sort && (query.descending ? "descending" : "ascending");
    const sorted = { sort, descending: order === "ascending" ? "true" : null };
    const onclick = (event) => (event.preventDefault(), change(sorted));
    const text = [title, order && (order === "ascending" ? " ↑" : " ↓")];
    return h(
      `th${kind}`,
      { scope: "col", "aria-sort": order },
      sort ? h("a", { href: link("episodes", { ...query, ...sorted }), onclick }, text) : title,
    );
  });
  const head = h("thead", h("tr", h("th.pictures", { scope: "col" }, "Frames"), headings));
  return h(
    "div.card",
    h(
      "table.catalog",
      head,
      h(
        "tbody",
        rows.map((row) => rowOf(row, query, overview.kept_out)),
      ),
    ),
  );
}

function rowOf(row, query, keptOut) {
  // With the key in its address, the browser cannot show the frames of an earlier conversion.
  const src = withQuery(`/api/${episodePath(row.episode_id, "strip")}`, {
    dataset: query.dataset,
    key: row.episode_key,
  });
  const strip = h("img.strip", { alt: "", loading: "lazy", src });
  strip.addEventListener("error", () => strip.replaceWith(h("span.strip")));
  const href = link(["episodes", row.episode_id], { ...query, page: null });
  return h(
    "tr",
    h("td", strip),
    h(
      "th.wrap",
      { scope: "row" },
      h("a", { href, "data-id": row.episode_id }, `${row.robot}/${row.capture_name}`),
      h("div.muted.wide-only", h("code", row.episode_id)),
      h("div.row.brief", row.task && h("span", row.task), outcome(row.success), chips(row, keptOut)),
    ),
    h("td.wrap.wide-only", { dir: "auto" }, row.task ?? h("span.muted", "–")),
    h("td.wide-only", outcome(row.success)),
    h("td.wrap.wide-only", chips(row, keptOut)),
    h("td.number", duration(row.duration_s)),
    h("td.number.muted.optional", moment(row.recorded_at)),
  );
}
