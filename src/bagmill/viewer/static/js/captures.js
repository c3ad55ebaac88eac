// The captures and files that are not simply converted, with the reason of each, and the robots that are away.

import { go, link } from "./address.js";
import { get } from "./api.js";
import { h, pager, table } from "./dom.js";
import { count, moment, whole } from "./format.js";
import { checkNow, prose, sentence, showStatus, stateChip } from "./status.js";

export async function capturesPage({ query, signal }) {
  const listed = await get("captures", query, signal);
  showStatus(listed);
  const header = h(
    "header.row",
    h("h1", "Captures"),
    listed.is_known && h("span.muted", `${whole(listed.converted)} converted and up to date`),
    checkNow(),
  );
  const unknown = h("p.card.empty", listed.error ? "The captures' states are not known." : "Reading the store…");
  const body = listed.is_known ? [troubles(listed), work(listed), tabs(listed, query), list(listed, query)] : unknown;
  return { title: "Captures", view: h("div.stack.narrow-page", header, body), stamps: { status: listed.stamps.status } };
}

function troubles({ unreachable, refused_workers, unlisted }) {
  const line = (what, why) => h("p.problem", h("strong", what), " ", prose(sentence(why)));
  return [
    Object.entries(unreachable).map(([robot, why]) => line(`The robot ${robot} cannot be reached.`, why)),
    Object.entries(refused_workers).map(([address, why]) => line(`The last run refused the worker ${address}.`, why)),
    unlisted.length > 0 &&
      h("p.aside", `Still listing the source of ${unlisted.join(", ")}. Its uploads and ignored files are not shown yet.`),
  ];
}

function work({ stale, label_files, relabelled, reflagged }) {
  const lines = [
    ...stale.map(({ why, captures }) => `${count(captures, "capture")} stale, because ${why}.`),
    label_files && `${count(label_files, "capture")} with a new or changed label file.`,
    relabelled && `${count(relabelled, "episode")} with labels that no run has taken yet.`,
    reflagged && `${count(reflagged, "episode")} with flags that the catalog does not show yet.`,
  ].filter(Boolean);
  const items = lines.map((line) => h("li", prose(line)));
  return lines.length > 0 && h("section.card.padded", h("h2", "For the next run"), h("ul.notes", items));
}

function tabs({ counts }, query) {
  const tab = (state, text) =>
    h("a.tab", { href: link("captures", { state }), "aria-current": state === query.state && "page" }, text);
  const shown = Object.entries(query.state ? { ...counts, [query.state]: counts[query.state] ?? 0 } : counts);
  return (
    shown.length > 0 &&
    h(
      "nav.row",
      { "aria-label": "States" },
      tab(undefined, "All"),
      shown.map(([state, number]) => tab(state, `${whole(number)} ${state}`)),
    )
  );
}

function list(listed, query) {
  if (!listed.rows.length) return h("p.card.empty", query.state ? `None is ${query.state}.` : whyEmpty(listed));
  const rows = listed.rows.map((row) =>
    h(
      "tr",
      h(
        "th.wrap",
        { scope: "row" },
        h("strong", h("bdi", `${row.robot}/${row.capture_name}`)),
        " ",
        stateChip(row.state, row.is_transient ? "failed, will be tried again" : null),
        h("p", prose(row.state === "stale" ? `Because ${row.reason}.` : sentence(row.reason))),
      ),
      h("td.wide-only.muted", h("code", row.capture_id)),
      h("td.number.muted.optional", moment(row.recorded_at)),
    ),
  );
  const headings = ["Capture or file, and why", ["ID", ".wide-only"], ["Recorded, UTC", ".number.optional"]];
  return [
    h("div.card", table(headings, rows)),
    pager(listed, (page) => go(link("captures", { ...query, page }))),
    listed.rows.some((row) => row.state === "failed" && !row.is_transient) &&
      h("p.muted", prose("A failed capture is converted again when its profile changes, or by `bagmill run --retry`.")),
  ];
}

function whyEmpty({ converted, unreachable, unlisted }) {
  if (Object.keys(unreachable).length || unlisted.length) return "No archived capture needs attention.";
  return converted ? "Every capture is converted, and no upload is waiting." : "The sources hold no capture yet.";
}
