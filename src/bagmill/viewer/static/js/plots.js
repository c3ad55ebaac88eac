// An episode's numbers, a lane for each, drawn by uPlot.

import { ask, episodePath } from "./api.js";
import { h } from "./dom.js";
import { rangeOf, reading } from "./format.js";
import { lane, lanes, track } from "./lanes.js";
import { complain } from "./notice.js";

const darkness = matchMedia("(prefers-color-scheme: dark)");
const opened = new Map([
  ["Command and state", true],
  ["Age of each signal", true],
]);

export function plots(episode, player, signal) {
  const { episode_id, episode_key, steps, fps } = episode.row;
  const x = Float64Array.from({ length: steps }, (_, step) => step);

  async function columns(of) {
    const query = { of, key: episode_key, dataset: episode.published?.version };
    const response = await ask(episodePath(episode_id, "numbers"), query, signal);
    const numbers = new Float64Array(await response.arrayBuffer());
    return Array.from({ length: numbers.length / steps }, (_, column) => {
      const values = numbers.subarray(column * steps, (column + 1) * steps);
      // uPlot breaks a line at null.
      return values.every(Number.isFinite)
        ? values
        : Array.from(values, (each) => (Number.isFinite(each) ? each : null));
    });
  }

  /** It is fetched and drawn when it is first opened, and stays open for the next episode. */
  function section(title, legend, makeLanes) {
    const summary = h("summary", title, h("span.legend", legend));
    const details = h("details", { open: opened.get(title) }, summary);
    let made;
    details.addEventListener("toggle", () => {
      opened.set(title, details.open);
      if (details.open) made ??= makeLanes().then((rows) => details.append(lanes(player, rows)), complain);
    });
    return details;
  }

  const plot = (name, series, scale) => plotLane(name, x, series, scale, player, signal);
  const joints = async () => {
    const [state, action] = await Promise.all([columns("state"), columns("action")]);
    return episode.joints.map(([name, inState, inAction]) =>
      plot(name, [
        ["state", state[inState]],
        ["command", action[inAction]],
      ]),
    );
  };
  const single = (of, names, scale) => async () =>
    h(
      "div.short",
      (await columns(of)).map((each, column) => plot(names[column], [["state", each]], scale)),
    );
  // An age of under a step is as it should be, and looks it.
  const ages = single(
    "ages",
    episode.ages.map((each) => each.replace(/^(observations|cameras)\./, "")),
    { digits: 1, leastSpan: 2000 / fps },
  );
  return h(
    "div.plots",
    section("Command and state", [h("span.state", "state"), h("span.command", "command")], joints),
    episode.ages.length > 0 && section("Age of each signal", h("span.muted", "ms"), ages),
    Object.entries(episode.others).map(([source, names]) => section(source, null, single(source, names))),
  );
}

/** The plot covers `leastSpan` at least, so that mere rounding does not look like motion. */
function plotLane(name, x, series, { digits = 3, leastSpan = 0.004 } = {}, player, signal) {
  const [area, range] = [track(player), h("small")];
  const values = series.map(([kind]) => h(`span.${kind}`));
  const drawn = series
    .map(([kind, data], number) => ({ kind, data, sample: values[number] }))
    .filter(({ data }) => data)
    .reverse();
  const showValues = () => drawn.forEach(({ data, sample }) => (sample.textContent = read(data[player.step])));
  let read = (value) => reading(value, digits);
  let chart;

  function yRange(_, least, most) {
    [range.textContent, read] = rangeOf(least, most, digits);
    range.title = range.textContent;
    showValues();
    const room = Math.max(0, leastSpan - (most - least)) / 2;
    return [least - room, most + room];
  }

  function draw() {
    const size = { width: area.clientWidth, height: area.clientHeight };
    if (!size.width) return;
    if (chart) return chart.setSize(size);
    const lines = drawn.map(({ kind, sample }) => ({
      stroke: () => getComputedStyle(sample).color,
      width: 1.5,
      points: { show: false },
      paths: kind === "command" ? uPlot.paths.stepped({ align: 1 }) : undefined,
    }));
    const options = {
      ...size,
      padding: [5, 0, 5, 0],
      axes: [{ show: false }, { show: false }],
      cursor: { show: false },
      legend: { show: false },
      scales: { x: { time: false, range: () => player.span }, y: { range: yRange } },
      series: [{}, ...lines],
    };
    chart = new uPlot(options, [x, ...drawn.map(({ data }) => data)], area);
  }

  area.role = "img";
  area.ariaLabel = `Plot of ${name}`;
  const observer = new ResizeObserver(draw);
  observer.observe(area);
  player.on("step", showValues);
  player.on("span", () => chart?.setScale("x", { min: player.span[0], max: player.span[1] }));
  darkness.addEventListener("change", () => chart?.redraw(false), { signal });
  signal.addEventListener("abort", () => {
    observer.disconnect();
    const stand = area.querySelector("canvas");
    chart?.destroy();
    if (stand) area.append(Object.assign(stand, { className: "left-over" })); // until the next page is ready
  });
  showValues();
  return lane([h("span", { title: name }, name), range], area, values);
}
