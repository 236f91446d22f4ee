// A refit's samples on a plane, with its spanning tree or its mixture's ellipses.

import {
  colour,
  colourOf,
  dots,
  indicesBy,
  lines,
  markerOf,
  nameTag,
  pick,
} from "../common/chart.js";
import { steadyRange } from "../live/axes.js";

const SIGMAS = 2;
const STEPS = 48;
const MOST_NAMES = 15;

/** The unit circle through the Cholesky factor of the covariance. */
function ellipse({ plane_mean: [x, y], plane_covariance: [[xx, xy], [, yy]] }) {
  const a = Math.sqrt(xx);
  const b = a ? xy / a : 0;
  const c = Math.sqrt(Math.max(yy - b * b, 0));
  return Array.from({ length: STEPS + 1 }, (_, step) => {
    const angle = (2 * Math.PI * step) / STEPS;
    const [u, v] = [SIGMAS * Math.cos(angle), SIGMAS * Math.sin(angle)];
    return [x + a * u, y + b * u + c * v];
  });
}

function tree({ x, y, cluster, edges }) {
  const { kept = [], cut = [] } = Object.groupBy(edges, ([i, j]) =>
    cluster[i] === cluster[j] ? "kept" : "cut",
  );
  const paths = (some) => some.map((ends) => ends.map((i) => [x[i], y[i]]));
  return [
    lines(paths(kept), { width: 0.8, color: colour("--faint") }),
    lines(paths(cut), { width: 1.4, color: colour("--text"), dash: "dot" }),
  ];
}

export function scatter({ drawings: { points, components } }, own) {
  const { x, y, cluster, edges } = points;
  const groups = [...indicesBy(cluster)].sort(([, a], [, b]) => b.length - a.length);
  const name = ([id, rows]) => {
    const middle = rows.toSorted((i, j) => x[i] - x[j])[rows.length >> 1];
    return nameTag(x[middle], y[middle], own.nameOf(id));
  };
  const compose = () => ({
    traces: [
      ...(edges ? tree(points) : []),
      ...groups.map(([id, rows]) =>
        dots(
          pick(x, rows),
          pick(y, rows),
          markerOf(own.lookOf(id), { size: 5, opacity: 0.75 }),
          own.nameOf(id),
        ),
      ),
      ...(components ?? []).map((each) =>
        lines([ellipse(each)], { width: 1.5, color: colourOf(own.lookOf(each.cluster)) }),
      ),
    ],
    layout: {
      xaxis: { showticklabels: false, range: steadyRange(null, x) },
      yaxis: { showticklabels: false, range: steadyRange(null, y) },
      annotations: groups
        .filter(([id, rows]) => id >= 0 && rows.length > 2)
        .slice(0, MOST_NAMES)
        .map(name),
    },
  });
  if (edges)
    return {
      title: "Spanning tree",
      note: "Of a sample, on its principal axes. Dotted edges are cut.",
      compose,
    };
  if (components)
    return {
      title: "Mixture",
      note: "A sample on its principal axes. Ellipses are at two standard deviations.",
      compose,
    };
  return { title: "Map", note: "A sample of the window on its principal axes.", compose };
}
