// The order in which `n` and `p` go through a list. It is the list's order when an episode was opened from it, so a label
// that would sort an episode elsewhere, or filter it out, does not move it.

import { withQuery } from "./address.js";
import { episodePath, get } from "./api.js";
import { isEdit } from "./labels.js";

// `ids` is a stretch of the list, and `before` and `after` count the episodes outside it.
let walk = JSON.parse(sessionStorage.getItem("walk"));

function keep(changed) {
  sessionStorage.setItem("walk", JSON.stringify((walk = changed)));
}

export const endWalk = () => keep(null);

/** Sees to it that the walk has this episode and its neighbours. */
export async function walkTo(id, query, signal) {
  const list = withQuery("", Object.fromEntries(Object.entries(query).sort()));
  const place = walk?.list === list ? walk.ids.indexOf(id) : -1;
  const [needsBefore, needsAfter] = [
    place === 0 && walk.before,
    place >= 0 && place === walk.ids.length - 1 && walk.after,
  ];
  if (place >= 0 && !needsBefore && !needsAfter) return;
  const fresh = await get(episodePath(id, "neighbours"), query, signal).catch(() => null);
  if (signal.aborted) return;
  if (place < 0) return keep(fresh && { ...fresh, list, stranger: fresh.matches ? null : id });
  if (!fresh) return;
  const [known, middle] = [new Set(walk.ids), fresh.ids.indexOf(id)];
  const [earlier, later] = [
    needsBefore ? fresh.ids.slice(0, middle) : [],
    needsAfter ? fresh.ids.slice(middle + 1) : [],
  ].map((ids) => ids.filter((other) => !known.has(other)));
  const ids = [...earlier, ...walk.ids, ...later];
  keep({
    ...walk,
    ids,
    before: needsBefore ? fresh.before : walk.before,
    after: needsAfter ? fresh.after : walk.after,
  });
}

/** What a run has cut or split off an episode since the walk began comes next. */
export function followPieces(id, pieces, run) {
  if (!walk || walk.run === run) return;
  const later = pieces.slice(pieces.findIndex(({ episode_id }) => episode_id === id) + 1);
  const end = later.findIndex(({ episode_id, cut_start_by }) => walk.ids.includes(episode_id) || !isEdit(cut_start_by));
  const added = later.slice(0, end < 0 ? undefined : end).map(({ episode_id }) => episode_id);
  keep({ ...walk, ids: walk.ids.flatMap((other) => (other === id ? [id, ...added] : other)) });
}

/** `previous` and `next`, and the episode's `place` among a `total`, unless the list does not have it. */
export function around(id) {
  const ids = walk?.ids.filter((other) => other === id || other !== walk.stranger) ?? [];
  const index = ids.indexOf(id);
  if (index < 0) return {};
  const place = walk.before + index + 1;
  const total = walk.before + ids.length + walk.after;
  return { previous: ids[index - 1], next: ids[index + 1], place: id === walk.stranger ? null : place, total };
}
