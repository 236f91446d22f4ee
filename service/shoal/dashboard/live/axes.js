// Where a plane's points go on the map, what its axes are called, and how far they reach.

import { plain } from "../common/chart.js";
import { shorten } from "../common/format.js";

const PADDING = 0.12;
const LEAST_FILLED = 0.5;

/** Samples and prototypes as `{ x, y }`, and each axis's settings. */
export function place(plane, { features, scale }) {
  const { samples, prototypes, axes } = plane;
  const names = features.map((name) => plain(shorten(name, 24)));
  if (plane.method !== "pca" || features.length > 2) {
    const axis = (i) => ({
      showticklabels: false,
      automargin: false,
      title: axes && leading(axes.weights[i], scale, names),
    });
    // Fixed margins spare plotly.js a second pass over every point.
    return {
      samples,
      prototypes,
      xaxis: axis(0),
      yaxis: axis(1),
      margin: { l: 26, r: 4, t: 4, b: 26 },
    };
  }
  // With one or two features, undo the rotation and show the readings themselves.
  const reading = ({ x, y }, j) => {
    const [a, b] = axes.weights.map((row) => row[j]);
    return x.map((_, i) => axes.origin[j] + (a * x[i] + b * y[i]) / (a * a + b * b));
  };
  const across = (points, seq) => (features.length === 2 ? reading(points, 0) : seq);
  const last = features.length - 1;
  const now = prototypes.x.map(() => samples.seq.at(-1));
  return {
    samples: { x: across(samples, samples.seq), y: reading(samples, last) },
    prototypes: { x: across(prototypes, now), y: reading(prototypes, last) },
    xaxis: { title: last ? names[0] : "Sample" },
    yaxis: { title: names[last] },
  };
}

/** The features that weigh most on an axis, as in "+flow −pressure". */
function leading(weights, scale, names) {
  const loads = weights.map((weight, j) => ({ load: weight * scale[j], name: names[j] }));
  const [first, second] = loads.sort((a, b) => Math.abs(b.load) - Math.abs(a.load));
  const shown = Math.abs(second?.load) > Math.abs(first.load) / 2 ? [first, second] : [first];
  return shown.map(({ load, name }) => `${load < 0 ? "−" : "+"}${name}`).join("  ");
}

/** The `previous` range for as long as the values fit it well, so that the map stands still. */
export function steadyRange(previous, values) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const length = high - low || Math.abs(high) || 1;
  const padded = [low - PADDING * length, high + PADDING * length];
  if (!previous || length < LEAST_FILLED * (previous[1] - previous[0])) return padded;
  return [
    low < previous[0] ? padded[0] : previous[0],
    high > previous[1] ? padded[1] : previous[1],
  ];
}
