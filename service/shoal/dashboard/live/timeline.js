// Which cluster was active when: a lane for each, with novel samples and events marked.

import { chart, colour, colourOf, dots, indicesBy, lines, pick, plain } from "../common/chart.js";
import { h } from "../common/dom.js";
import { clock, count, shorten } from "../common/format.js";
import { NO_LOOK } from "../common/looks.js";
import { card } from "../common/parts.js";
import { describeEvent } from "./events.js";
import { key, novelMarker } from "./map.js";

const MOST_LANES = 9;
const TICK_PIXELS = 150;

export function timeline(stream) {
  const plot = chart("Timeline of the active cluster");
  const legend = h("p.legend", key("×", "novel"), key("▾", "event"));
  const element = card("Timeline", legend, plot.element);
  element.classList.add("timeline");
  const draw = (plane, events) =>
    plot.draw((width) =>
      plane ? compose(stream, plane.samples, events, width) : { traces: [], layout: {} },
    );
  return { element, draw };
}

function compose(stream, { seq, time, answered, novel }, events, width) {
  const busiest = [...indicesBy(answered)].sort(([, a], [, b]) => b.length - a.length);
  const ids = busiest
    .slice(0, MOST_LANES)
    .map(([id]) => id)
    .sort((a, b) => a - b);
  const names = ids.map((id) => plain(shorten(stream.nameOf(id), width < 500 ? 10 : 20)));
  if (busiest.length > ids.length) names.push(`${count(busiest.length - ids.length)} more`);
  const lanes = answered.map((id) => (ids.includes(id) ? ids.indexOf(id) : ids.length));
  const [first, end] = [seq[0], seq.at(-1) + 1];

  const runs = names.map(() => []);
  lanes.forEach((lane, i) => {
    const stop = [seq[i + 1] ?? end, lane];
    if (lane === lanes[i - 1]) runs[lane].at(-1)[1] = stop;
    else runs[lane].push([[seq[i], lane], stop]);
  });
  const thickness = Math.min(18, 110 / names.length);
  const colourAt = (lane) => colourOf(lane < ids.length ? stream.lookOf(ids[lane]) : NO_LOOK);
  const bars = runs.map((paths, lane) => lines(paths, { color: colourAt(lane), width: thickness }));

  const odd = indicesBy(novel).get(true) ?? [];
  const oddHover = odd.map((i) => `Novel sample ${count(seq[i])}, ${clock(time[i])}`);
  const marked = events.filter((event) => event.seq >= first);
  const eventHover = marked.map((event) =>
    plain(describeEvent(event, (id) => stream.nameOf(id)).join("")),
  );
  const eventMarker = { symbol: "triangle-down", size: 9, color: colour("--muted") };

  const ticks = Math.max(2, Math.floor(width / TICK_PIXELS));
  const rows = Array.from({ length: ticks }, (_, i) =>
    Math.floor(((i + 0.5) / ticks) * seq.length),
  );
  // Samples that came in one request share a time, and are told apart by their number.
  const timed = new Set(rows.map((i) => clock(time[i]))).size === ticks;
  const tickText = (i) => (timed ? clock(time[i]) : `Sample ${count(seq[i])}`);
  const margin = (end - first) / 100;
  return {
    traces: [
      ...bars,
      dots(
        odd.map((i) => seq[i] + 0.5),
        pick(lanes, odd),
        novelMarker(),
        oddHover,
      ),
      dots(
        marked.map((event) => Math.min(event.seq, end)),
        marked.map(() => -1),
        eventMarker,
        eventHover,
      ),
    ],
    layout: {
      dragmode: false,
      xaxis: {
        range: [first - margin, end + margin],
        tickvals: pick(seq, rows),
        ticktext: rows.map(tickText),
        showgrid: false,
      },
      yaxis: {
        range: [names.length - 0.4, -1.6],
        tickvals: [-1, ...names.keys()],
        ticktext: ["Events", ...names],
        ticklabelstandoff: 6,
      },
    },
  };
}
