// What the checks found in an episode, where it lies in its capture, and its lineage.

import { link } from "./address.js";
import { episodePath, get } from "./api.js";
import { card, facts, fill, h, percent, table } from "./dom.js";
import { clock, flagChip, moment, reading } from "./format.js";
import { prose, sentence } from "./status.js";

export function findingsCard({ row }, player, keptOut) {
  const found = row.findings.map(({ flag, source, start_s, end_s, detail }) => {
    const jump = h(
      "button.quiet.push",
      { onclick: () => player.seek(start_s * row.fps), title: "Go there" },
      `${clock(start_s, 2)} – ${clock(end_s, 2)}`,
    );
    return h(
      "li",
      h("div.row", flagChip(flag, keptOut), jump),
      h("p", source && !detail?.includes(source) && `${source}: `, detail),
    );
  });
  const others = row.flags.filter((flag) => !row.findings.some((each) => each.flag === flag));
  const all = [...found, ...others.map((flag) => h("li", flagChip(flag, keptOut)))];
  const none = row.status === "ok" ? "No check raised a flag." : "A rejected episode is not checked.";
  return card("Checks", all.length ? h("ul.notes", all) : h("p.muted.notes", none));
}

export function captureCard({ row, pieces }, query) {
  if (pieces.length === 1 && !row.reason) return null;
  const first = pieces[0].start_s;
  const length = pieces.at(-1).start_s + pieces.at(-1).duration_s - first;
  const bars = pieces.map(({ episode_id, start_s, duration_s }) =>
    h("a", {
      href: link(["episodes", episode_id], query),
      title: episode_id,
      "aria-label": `Episode ${episode_id}`,
      "aria-current": episode_id === row.episode_id && "page",
      style: { left: percent((start_s - first) / length), width: percent(duration_s / length) },
    }),
  );
  const state = row.status !== "ok" ? "Rejected" : "Partial";
  return card(
    "In its capture",
    pieces.length > 1 && h("div.pieces", bars),
    row.reason && h("p.notes", `${state}: ${row.reason}`),
  );
}

/** For an episode that was opened from a version: which conversion plays, and how today's differs. */
export function publishedNote({ row, published }) {
  if (!published) return null;
  const { version, today, plays, changes, capture } = published;
  const since = changes.length ? ` Since then: ${changes.join("; ")}.` : "";
  const toToday = h("a", { href: link(["episodes", row.episode_id]) }, "Open today's");
  if (today === "same") return h("p.aside", `${version} holds this very conversion.${since}`);
  if (plays === "today")
    return h("p.aside.warn", `This is today's conversion, not the one in ${version}, which cannot be played.${since}`);
  if (today === "other")
    return h("p.aside.warn", `This is the conversion in ${version}. Today's is another.${since} `, toToday);
  const why = capture?.reason ? `Its capture is ${capture.status}: ${capture.reason}` : "Its capture was split anew";
  const what = plays ? `This is the conversion in ${version}.` : `Only the files of ${version} still have it.`;
  return h("p.aside.warn", prose(`Today's catalog has no such episode. ${capture ? `${sentence(why)} ` : ""}${what}`));
}

export function lineageCard({ row, published: from }, signal) {
  const published = h("span.examples", "…");
  const versionLink = ({ dataset, version, indices, on_side }) =>
    h(
      "a",
      {
        href: link(["datasets", dataset], { version }),
        title: `As episode ${indices[0]}${on_side ? `, number ${on_side[0][1]} of the ${on_side[0][0]} side` : ""}`,
      },
      `${dataset}/v${version}`,
    );
  get(episodePath(row.episode_id, "lineage"), { dataset: from?.version }, signal).then(
    (versions) => fill(published, versions.length ? versions.toReversed().map(versionLink) : "no version"),
    (error) => fill(published, error.message),
  );
  const cut = (seconds, by) => (seconds >= 0.05 ? `${seconds.toFixed(2)} s${by ? `, by ${by}` : ""}` : null);
  const timing = row.sources.map(({ source, rate_hz, clock, latency_s }) =>
    h(
      "tr",
      h("th.wrap", { scope: "row" }, source),
      h("td", clock),
      h("td.number", reading(rate_hz, 0)),
      h("td.number", reading(latency_s * 1000, 0)),
    ),
  );
  return card(
    "Lineage",
    facts([
      ["Episode", h("code", row.episode_id)],
      ["Capture", h("code", { title: `SHA-256 ${row.capture_sha256}` }, row.capture_id)],
      ["Recorded", `${moment(row.recorded_at)} UTC`],
      ["Calibration", row.calibration_id ?? "none"],
      ["Converter", row.converter_version],
      ["Plug-ins", row.plugins],
      [
        "Cameras",
        Object.entries(row.camera_ids)
          .map((pair) => pair.join(" "))
          .join(", "),
      ],
      ["Cut before", cut(row.cut_start_s, row.cut_start_by)],
      ["Cut after", cut(row.cut_end_s, row.cut_end_by)],
      ["Published in", published],
    ]),
    h(
      "details.notes",
      h("summary.muted", "Clocks"),
      table(["Source", "Clock", ["Hz", ".number"], ["Latency, ms", ".number"]], timing),
    ),
  );
}
