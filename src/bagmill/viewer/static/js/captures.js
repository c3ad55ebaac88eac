// The captures that gave no episodes, with the reason of each.

import { go, link } from "./address.js";
import { get } from "./api.js";
import { h, pager, table } from "./dom.js";
import { moment, whole } from "./format.js";

const TONES = { failed: "bad", superseded: "muted", ignored: "muted" };

export async function capturesPage({ query, signal }) {
  const listed = await get("captures", query, signal);
  const rows = listed.rows.map((row) =>
    h(
      "tr",
      h(
        "th.wrap",
        { scope: "row" },
        h("strong", `${row.robot}/${row.capture_name}`),
        " ",
        h(`span.chip.${TONES[row.status] ?? "warn"}`, row.status),
        h("p", row.reason),
      ),
      h("td.wide-only.muted", h("code", row.capture_id)),
      h("td.number.muted.optional", moment(row.recorded_at)),
    ),
  );
  const counts = Object.entries(listed.counts).map(
    ([status, number]) => `${whole(number)} ${status === "ok" ? "converted" : status}`,
  );
  const headings = [
    "Capture that was not converted, and why",
    ["ID", ".wide-only"],
    ["Recorded, UTC", ".number.optional"],
  ];
  const view = h(
    "div.stack.narrow-page",
    h("header.row", h("h1", "Captures"), h("span.muted", counts.join(" · "))),
    rows.length
      ? h("div.card", table(headings, rows))
      : h("p.card.empty", "No capture has failed, and none is waiting."),
    pager(listed, (page) => go(link("captures", { page }))),
    listed.counts.failed &&
      h(
        "p.muted",
        "A change of its profile converts a capture again, and so does ",
        h("code", "bagmill run --retry"),
        ".",
      ),
  );
  return { title: "Captures", view };
}
