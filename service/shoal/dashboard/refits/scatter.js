// A refit's samples on a plane, with its spanning tree or its mixture's ellipses.

import { colour, colourOf, dots, indicesBy, lines, markerOf, pick } from "../common/chart.js";
import { centralRow, nameTags } from "../common/names.js";
import { steadyRange } from "../live/axes.js";

const SIGMAS = 2;
const STEPS = 48;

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
  const anchors = groups
    .filter(([id, rows]) => id >= 0 && rows.length > 2)
    .map(([id, rows]) => {
      const row = centralRow(rows, points);
      return { id, name: own.nameOf(id), look: own.lookOf(id), x: x[row], y: y[row] };
    });
  const frame = { x: steadyRange(null, x), y: steadyRange(null, y) };
  const compose = (width, height) => ({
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
      xaxis: { showticklabels: false, range: [...frame.x] },
      yaxis: { showticklabels: false, range: [...frame.y] },
      annotations: nameTags(anchors, points, frame, width, height),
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
