// All of an episode's cameras, side by side.

import { episodePath } from "./api.js";
import { h } from "./dom.js";
import { bare } from "./format.js";
import { Reel } from "./reel.js";

export function cameras({ row, views, published }, signal) {
  const conversion = { key: row.episode_key, dataset: published?.version };
  const screens = views.map(({ source, width, height }) => {
    const canvas = h("canvas", {
      width,
      height,
      role: "img",
      "aria-label": `The picture of ${source}`,
      "data-source": source,
    });
    const caption = h("figcaption", bare(source));
    return {
      source,
      caption,
      context: canvas.getContext("2d"),
      reel: new Reel(episodePath(row.episode_id, "pictures"), { source, ...conversion }, row.steps, signal),
      view: h("figure", { style: { "--aspect": width / height } }, canvas, caption),
    };
  });
  const problem = h("p.problem", { role: "alert" });

  /** Gives the function that draws the step, so that all cameras change at once. */
  async function prepare(step, goesOn) {
    const coming = screens.map(({ reel }) => reel.picture(step));
    if (goesOn) for (const { reel } of screens) reel.fetchAhead(step);
    const pictures = await Promise.allSettled(coming);
    return () => {
      for (const [number, { source, caption, context, reel }] of screens.entries()) {
        const picture = pictures[number].value;
        // No picture is better than another step's.
        if (picture) context.drawImage(picture, 0, 0);
        else context.reset();
        picture?.close();
        const [near, far] = reel.depthRange?.map((each) => (each / 1000).toFixed(2)) ?? [];
        if (near) caption.textContent = `${bare(source)} · ${near} (yellow) to ${far} m`;
      }
      const failure = pictures.find(({ reason }) => reason)?.reason.message ?? "";
      if (problem.textContent !== failure) problem.textContent = failure;
    };
  }

  const crowd = views.length > 4 ? ".many" : views.length > 2 ? ".three" : "";
  return {
    prepare,
    view: [
      h(
        `div.cameras${crowd}`,
        screens.map(({ view }) => view),
      ),
      problem,
    ],
  };
}
