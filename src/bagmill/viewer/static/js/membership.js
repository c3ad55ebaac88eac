// For each dataset, whether it has the episode, on which side, and if not, why.

import { link } from "./address.js";
import { episodePath, get } from "./api.js";
import { card, fill, h } from "./dom.js";
import { prose } from "./status.js";

export function membershipCard(id, signal) {
  const list = h("ul.notes.memberships", h("li.muted", "…"));
  let asked = 0;

  async function update() {
    const number = ++asked;
    const rows = await get(episodePath(id, "datasets"), {}, signal).then(
      (datasets) => (datasets.length ? datasets.map(rowOf) : h("li.muted", "bagmill.yaml names no dataset.")),
      (error) => h("li.muted", error.message),
    );
    if (number === asked && !signal.aborted) fill(list, rows);
  }

  update();
  return { view: card("Datasets", list), update };
}

/** `published` is its side in the newest version, and `planned` is its side by today's labels and settings. */
function rowOf({ dataset, version, published, planned, is_known, why, where, values }) {
  const side = is_known ? planned : published;
  const name = version ? h("a", { href: link(["datasets", dataset]) }, dataset) : h("span", dataset);
  const then = published ? `v${version} has it, on the ${published} side.` : `v${version} does not have it.`;
  const change = planned !== published && `That holds from the next version on; ${then}`;
  const since = !version ? "No version is published yet." : is_known ? change : then;
  const facts = Object.entries(values ?? {}).map(
    ([column, value]) => `${column} is ${value == null ? "unknown" : JSON.stringify(value)}`,
  );
  return h(
    "li",
    h("div.row", name, side ? h("span.chip.good.push", `in · ${side}`) : h("span.chip.muted.push", "not in")),
    why && h("p", prose(why)),
    where && h("p", "It does not match ", h("code", where), facts.length ? `: ${facts.join(", ")}.` : "."),
    since && h("p.muted", since),
  );
}
