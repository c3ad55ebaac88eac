// The list of datasets, and the page of one version.

import { amend, link } from "./address.js";
import { get } from "./api.js";
import { card, facts, fill, h, percent, table } from "./dom.js";
import { count, duration, moment, whole } from "./format.js";
import { checkNow, prose, sentence, showStatus, stateChip } from "./status.js";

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
const FIRST_BARS = 12;
const OUTCOMES = { true: "success", false: "failure", null: "unknown" };
const formatsOf = (version) => Object.keys(version.settings?.formats ?? {}).join(", ");
const whereOf = ({ settings }) => settings && (settings.where ? h("code", settings.where) : "all usable episodes");

export async function datasetsPage({ signal }) {
  const listed = await get("datasets", {}, signal);
  showStatus(listed);
  const rows = listed.rows.map((each) =>
    h(
      "tr",
      h(
        "th.wrap",
        { scope: "row" },
        h("strong", each.number ? h("a", { href: link(["datasets", each.dataset]) }, each.dataset) : each.dataset),
        " ",
        stateOf(each, listed),
        reasonsOf(each),
      ),
      h(
        "td.tight",
        each.number ? `v${each.number}` : h("span.muted", "none"),
        each.damaged && h("span.bad", " damaged"),
      ),
      h("td.number.wide-only", each.episodes?.toLocaleString("en")),
      h("td.wrap.where.wide-only", whereOf(each)),
      h("td.optional", formatsOf(each)),
      h("td.number.muted.optional", moment(each.published_at)),
    ),
  );
  const headings = [
    "Dataset",
    "Version",
    ["Episodes", ".number.wide-only"],
    ["Where", ".wide-only"],
    ["Formats", ".optional"],
    ["Published, UTC", ".number.optional"],
  ];
  const list = rows.length
    ? h("div.card.datasets", table(headings, rows))
    : h("p.card.empty", "bagmill.yaml names no dataset.");
  const view = h("div.stack.narrow-page", h("header.row", h("h1", "Datasets"), checkNow()), list);
  return { title: "Datasets", view, stamps: { status: listed.stamps.status } };
}

function stateOf({ status, uploads, is_in_project }, { error }) {
  const upload = uploads.find(({ state }) => state === "refused") ?? uploads[0];
  const unknown = !is_in_project ? "not in the project file" : error ? "unknown" : "checking…";
  return h(
    "span.chips",
    status && is_in_project ? stateChip(status.state) : h("span.chip.muted", unknown),
    upload && stateChip(upload.state, `upload ${upload.state}`),
  );
}

function reasonsOf({ status, uploads }) {
  const until = status?.due_at && `\`publish_every_s\` puts its next version off until ${moment(status.due_at)} UTC. `;
  const byReason = Map.groupBy(uploads, ({ reason }) => reason);
  return [
    status?.reason && h("p.why", prose(`${until || ""}${sentence(status.reason)}`)),
    [...byReason].map(([reason, [first, ...others]]) =>
      h("p.why", h("code", first.url), others.length > 0 && ` and ${others.length} more`, ": ", prose(reason)),
    ),
  ];
}

export async function datasetPage({ name, query, signal }) {
  // First, so that a version that comes in between has the page drawn again.
  const listed = await get("datasets", {}, signal);
  const version = await get("dataset", { version: `${name}/${query.version ?? "latest"}` }, signal);
  const dataset = listed.rows.find((each) => each.dataset === name);
  const title = `${name}/v${version.number}`;
  const isNewest = dataset.number === version.number;
  const reasons = h("div.aside.wrap", isNewest && reasonsOf(dataset));
  const header = h(
    "header.row",
    h("h1", title),
    isNewest ? stateOf(dataset, listed) : h("span.chip.muted", `the newest is v${dataset.number}`),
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
    h("div.stack", about, versionsCard(version), differenceCard(version, query, signal)),
  );
  const view = h("div.stack.narrow-page", header, reasons, halves, distributions(version));
  return { title, view, stamps: { status: listed.stamps.status } };
}

function checksCard(checks) {
  const rows = checks
    .toSorted((one, other) => one.passed - other.passed)
    .map(({ check, passed, detail }) =>
      h(
        "li",
        h("div.row", h("code", check), passed ? h("span.good.push", "✓ passed") : h("span.warn.push", "✗ not passed")),
        detail && h("p.muted", prose(detail)),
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

function differenceCard({ dataset, number, versions }, query, signal) {
  const earlier = versions.filter((each) => each.number < number);
  if (!earlier.length) return card("Differences", h("p.muted", "There is no earlier version to compare it with."));
  const since = h(
    "select",
    { "aria-label": "Compare with", onchange: () => (amend({ ...query, since: since.value }, true), compare()) },
    earlier.map((each) => h("option", { selected: query.since === `v${each.number}` }, `v${each.number}`)),
  );
  const body = h("div.notes", { "aria-live": "polite" });

  async function compare() {
    const old = since.value;
    fill(body, "Comparing…");
    const sides = { old: `${dataset}/${old}`, new: `${dataset}/v${number}` };
    const shown = await get("difference", sides, signal).then(
      (difference) => differences(difference, sides),
      (error) => h("p.problem", error.message),
    );
    if (since.value === old) fill(body, shown);
  }

  compare();
  return h("section.card.padded", h("div.row", h("h2", "Differences since"), since), body);
}

function differences({ counts, settings, reasons }, sides) {
  const lines = reasons.map(({ kind, why, count: number, examples }) => {
    const dataset = kind === "removed" ? sides.old : sides.new;
    const links = examples.map(([id, name]) => h("a", { href: link(["episodes", id], { dataset }), title: id }, name));
    const more = number > examples.length && h("span.muted", `and ${whole(number - examples.length)} more`);
    const line = `${count(number, "episode")} ${kind}: ${why}`;
    // An arrow comes with a label's values, whose backticks are the user's own.
    return h("li", why.includes("→") ? line : prose(line), h("div.examples", links, more));
  });
  const unnamed = reasons.reduce((rest, each) => rest - each.count, counts.added + counts.removed + counts.changed);
  const total = Object.entries(counts)
    .map(([kind, number]) => `${whole(number)} ${kind}`)
    .join(" · ");
  return h(
    "ul",
    h("li.muted", total),
    settings.map((each) => h("li", h("code", each))),
    lines,
    unnamed > 0 &&
      h("li.muted", prose(`And ${whole(unnamed)} for other reasons, which \`bagmill diff --json\` lists.`)),
  );
}

function distributions({ dataset, number, counts, durations, episodes }) {
  const named = (column, value) => {
    if (column === "success") return OUTCOMES[value];
    if (column !== "task" || !value) return value ?? h("span.muted", "none");
    return h("a", { href: link("episodes", { dataset: `${dataset}/v${number}`, task: value }) }, value);
  };
  const tiles = Object.entries(counts)
    .filter(([column, pairs]) => column === "success" || pairs.some(([value]) => value != null))
    .map(([column, pairs]) => {
      const others = column === "flags" ? 0 : episodes - pairs.reduce((sum, [, number]) => sum + number, 0);
      const rows = pairs.map(([value, number]) => [named(column, value), number]);
      const tile = bars(TITLES[column], rows, others);
      // A task is often a sentence, so it gets the whole width.
      tile.classList.toggle("wide", column === "task" && pairs.some(([value]) => value?.length > 24));
      return tile;
    });
  const digits = Math.max(0, 1 - Math.floor(Math.log10(durations[0][1] - durations[0][0]) + 0.5));
  const lengths = durations.map(([from, to, number]) => [`${from.toFixed(digits)}–${to.toFixed(digits)} s`, number]);
  return h("div.tiles", tiles, bars("Length", lengths));
}

/** `others` counts the episodes whose value is too rare to have a row. */
function bars(title, rows, others = 0) {
  const most = Math.max(...rows.map(([, number]) => number));
  const bar = (number) => h("div.bar", { style: { width: percent(number / most) } });
  const lines = rows.map(([name, number]) =>
    h("tr", h("th", { scope: "row" }, h("bdi", name)), h("td", bar(number)), h("td.number", whole(number))),
  );
  const list = (some) => h("table.bars", { "aria-label": `Episodes by ${title.toLowerCase()}` }, h("tbody", some));
  const rest = rows.slice(FIRST_BARS).reduce((sum, [, number]) => sum + number, others);
  const more = h(
    "details",
    h("summary.muted", `${whole(rows.length - FIRST_BARS)}${others ? "+" : ""} more, in ${count(rest, "episode")}`),
    list(lines.slice(FIRST_BARS)),
    others > 0 && h("p.muted", `${count(others, "episode")} with rarer ones are not listed.`),
  );
  return card(title, list(lines.slice(0, FIRST_BARS)), rest > 0 && more);
}
