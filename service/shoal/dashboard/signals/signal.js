// One reading against time. Each stretch of samples is drawn from its lowest to its highest value,
// so that a spike is never lost.

import { fill, h } from "../common/dom.js";
import { number } from "../common/format.js";
import { HEIGHT, svg } from "./scale.js";

const MARGIN = 10;
const SILENCE = 20; // times the usual step

/** The buckets that have a value, in runs that a silence parts. */
function runsOf(places, lows) {
  const rows = [...places.keys()].filter((i) => lows[i] != null);
  const steps = rows.slice(1).map((row, i) => places[row] - places[rows[i]]);
  const usual = steps.filter(Boolean).sort((a, b) => a - b);
  const longest = SILENCE * (usual[usual.length >> 1] ?? 0);
  const runs = [];
  rows.forEach((row, i) =>
    i && steps[i - 1] <= longest ? runs.at(-1).push(row) : runs.push([row]),
  );
  return runs;
}

export function signalRow({ feature }) {
  const [value, range, plot] = [h("b"), h("small"), h("div.plot")];
  const title = h("div.title", h("bdi", { title: feature }, feature), value, range);
  const element = h("div.signal", title, plot);
  return {
    element,
    /** `at` is the bucket whose value is written out. */
    update({ reading, scale, places, at, alarming }) {
      const { low, high } = reading;
      const known = (values) => values.filter((each) => each != null);
      const [least, most] = [Math.min(...known(low)), Math.max(...known(high))];
      const show = (each) => number(each, (most - least) / 10);
      element.classList.toggle("alarming", alarming);
      fill(value, [...new Set([low[at], high[at]].map(show))].join(" … "));
      fill(range, most >= least ? `${show(least)} to ${show(most)}` : "no values");
      if (plot.reading === reading) return;
      plot.reading = reading;
      const rise = (each) => (most > least ? (each - least) / (most - least) : 0.5);
      const y = (each) => (HEIGHT - MARGIN - (HEIGHT - 2 * MARGIN) * rise(each)).toFixed(1);
      const edge = (rows, values) => rows.map((i) => `${scale.x(places[i])} ${y(values[i])}`);
      const outline = (rows) =>
        `M${[...edge(rows, high), ...edge(rows.toReversed(), low)].join("L")}Z`;
      const runs = Map.groupBy(runsOf(places, low), (rows) => (rows.length > 1 ? "line" : "dot"));
      const paths = [...runs].map(([kind, some]) =>
        h(`path.${kind}`, { d: some.map(outline).join("") }),
      );
      plot.replaceChildren(svg(paths));
    },
  };
}
