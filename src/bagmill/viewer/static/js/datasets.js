// The list of datasets, and the page of one version.

import { link } from "./address.js";
import { get } from "./api.js";
import { card, facts, fill, h, percent, table } from "./dom.js";
import { count, duration, moment, whole } from "./format.js";

const TITLES = {
  task: "Task",
  success: "Outcome",
  robot: "Robot",
  operator: "Operator",
  scene: "Scene",
  calibration_id: "Calibration",
  split: "Split",
  flags: "Flags",
};
const OUTCOMES = { true: "success", false: "failure", null: "unknown" };
const formatsOf = (version) => Object.keys(version.settings?.formats ?? {}).join(", ");
const whereOf = ({ settings }) => settings && (settings.where ? h("code", settings.where) : "all usable episodes");

export async function datasetsPage({ signal }) {
  const rows = (await get("datasets", {}, signal)).map((each) =>
    h(
      "tr",
      h(
        "th.wrap",
        { scope: "row" },
        each.number ? h("a", { href: link(["datasets", each.dataset]) }, each.dataset) : each.dataset,
      ),
      h("td", each.number ? `v${each.number}` : h("span.muted", "none yet"), each.damaged && h("span.bad", " damaged")),
      h("td.number", each.episodes?.toLocaleString("en")),
      h("td.wrap", whereOf(each)),
      h("td.wide-only", formatsOf(each)),
      h("td.number.muted.wide-only", moment(each.published_at)),
    ),
  );
  const headings = [
    "Dataset",
    "Version",
    ["Episodes", ".number"],
    "Where",
    ["Formats", ".wide-only"],
    ["Published, UTC", ".number.wide-only"],
  ];
  const list = rows.length ? h("div.card", table(headings, rows)) : h("p.card.empty", "bagmill.yaml names no dataset.");
  return { title: "Datasets", view: h("div.stack.narrow-page", h("h1", "Datasets"), list) };
}

export async function datasetPage({ name, query, signal }) {
  const version = await get("dataset", { version: `${name}/${query.version ?? "latest"}` }, signal);
  const title = `${name}/v${version.number}`;
  const header = h(
    "header.row",
    h("h1", title),
    h(
      "span.muted",
      `${count(version.episodes ?? 0, "episode")} · ${count(version.steps, "step")} · ${duration(version.duration_s)}`,
    ),
    h("a.push", { href: link("episodes", { dataset: title }) }, "Browse its episodes"),
  );
  const about = card(
    "Settings",
    facts([
      ["Where", whereOf(version)],
      ["Allows", version.settings?.allow?.join(", ")],
      ["Formats", formatsOf(version)],
      ["Folder", h("code", version.path)],
      ["Held out in", version.folders.filter((folder) => folder.includes("/")).join(", ")],
    ]),
  );
  const halves = h(
    "div.halves",
    h("div.stack", checksCard(version.checks)),
    h("div.stack", about, versionsCard(version), differenceCard(version, signal)),
  );
  return { title, view: h("div.stack.narrow-page", header, halves, distributions(version)) };
}

function checksCard(checks) {
  const rows = checks
    .toSorted((one, other) => one.passed - other.passed)
    .map(({ check, passed, detail }) =>
      h(
        "li",
        h("div.row", h("code", check), passed ? h("span.good.push", "✓ passed") : h("span.warn.push", "✗ not passed")),
        detail && h("p.muted", detail),
      ),
    );
  return card("Checks", rows.length ? h("ul.notes", rows) : h("p.muted", "This version has no checks."));
}

function versionsCard({ dataset, number, versions }) {
  const rows = versions.map((each) =>
    h(
      "tr",
      { "aria-current": each.number === number && "page" },
      h(
        "th",
        { scope: "row" },
        h("a", { href: link(["datasets", dataset], { version: each.number }) }, `v${each.number}`),
      ),
      h("td.number", each.damaged ? "damaged" : whole(each.episodes)),
      h("td.number", moment(each.published_at)),
    ),
  );
  return card(
    "Versions",
    h("div.scrolls", table(["Version", ["Episodes", ".number"], ["Published, UTC", ".number"]], rows)),
  );
}

function differenceCard({ dataset, number, versions }, signal) {
  const earlier = versions.filter((each) => each.number < number);
  if (!earlier.length) return card("Differences", h("p.muted", "There is no earlier version to compare it with."));
  const since = h(
    "select",
    { "aria-label": "Compare with", onchange: compare },
    earlier.map((each) => h("option", `v${each.number}`)),
  );
  const body = h("div.notes", { "aria-live": "polite" });

  async function compare() {
    const old = since.value;
    fill(body, "Comparing…");
    const asked = get("difference", { old: `${dataset}/${old}`, new: `${dataset}/v${number}` }, signal);
    const shown = await asked.then(differences, (error) => h("p.problem", error.message));
    if (since.value === old) fill(body, shown);
  }

  compare();
  return h("section.card.padded", h("div.row", h("h2", "Differences since"), since), body);
}

function differences({ counts, settings, reasons }) {
  const lines = reasons.map(({ kind, why, count: number, examples }) => {
    const links = examples.map(([id, capture]) => h("a", { href: link(["episodes", id]), title: id }, capture));
    const more = number > examples.length && h("span.muted", `and ${whole(number - examples.length)} more`);
    return h("li", `${count(number, "episode")} ${kind}: ${why}`, h("div.examples", links, more));
  });
  const total = Object.entries(counts)
    .map(([kind, number]) => `${whole(number)} ${kind}`)
    .join(" · ");
  return h(
    "ul",
    h("li.muted", total),
    settings.map((each) => h("li", h("code", each))),
    lines,
  );
}

function distributions({ counts, durations, episodes }) {
  const named = (column, value) => (column === "success" ? OUTCOMES[value] : (value ?? "none"));
  const tiles = Object.entries(counts)
    .filter(([column, pairs]) => column === "success" || pairs.some(([value]) => value != null))
    .map(([column, pairs]) => {
      const others = column === "flags" ? 0 : episodes - pairs.reduce((sum, [, number]) => sum + number, 0);
      const rows = pairs.map(([value, number]) => [named(column, value), number]);
      return bars(TITLES[column], others > 0 ? [...rows, ["all others", others]] : rows);
    });
  const digits = Math.max(0, 1 - Math.floor(Math.log10(durations[0][1] - durations[0][0]) + 0.5));
  const lengths = durations.map(([from, to, number]) => [`${from.toFixed(digits)}–${to.toFixed(digits)} s`, number]);
  return h("div.tiles", bars("Length", lengths), tiles);
}

function bars(title, rows) {
  const most = Math.max(...rows.map(([, number]) => number));
  const bar = (number) => h("div.bar", { style: { width: percent(number / most) } });
  const lines = rows.map(([name, number]) =>
    h("tr", h("th", { scope: "row", title: name }, name), h("td", bar(number)), h("td.number", whole(number))),
  );
  return card(title, h("table.bars", { "aria-label": `Episodes by ${title.toLowerCase()}` }, h("tbody", lines)));
}
