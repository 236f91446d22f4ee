// The top of a hierarchical refit's tree, with the cut that makes its clusters.

import { colour, colourOf, dots, indicesBy, lines, markerOf } from "../common/chart.js";
import { plural } from "../common/format.js";
import { NO_LOOK } from "../common/looks.js";

const TALLEST = 20; // cuts

export function dendrogram({ drawings }, own) {
  if (!drawings.dendrogram) return null;
  const { sizes, cluster, merges, cut } = drawings.dendrogram;
  const heights = merges.map(([, , height]) => height).filter((height) => height > 0);
  // One far outlier would otherwise flatten the part of the tree where the cut is.
  const logarithmic = cut > 0 && Math.max(...heights) > TALLEST * cut;
  const floor = logarithmic ? Math.min(...heights, cut) / 2 : 0;
  const nodes = cluster.map((id, x) => ({ x, height: floor, id }));
  const brackets = merges.map(([left, right, joined]) => {
    const height = Math.max(joined, floor);
    const [a, b] = [nodes[left], nodes[right]];
    const id = a.id === b.id ? a.id : -1;
    nodes.push({ x: (a.x + b.x) / 2, height, id });
    return {
      look: id < 0 ? NO_LOOK : own.lookOf(id),
      path: [
        [a.x, a.height],
        [a.x, height],
        [b.x, height],
        [b.x, b.height],
      ],
    };
  });
  const leaves = [...indicesBy(cluster)];
  const named = leaves.filter(([, xs]) => xs.length >= sizes.length / 15);
  const hover = (leaf) => `${own.nameOf(cluster[leaf])}: ${plural(sizes[leaf], "sample")}`;

  const compose = () => ({
    traces: [
      ...[...Map.groupBy(brackets, ({ look }) => look)].map(([look, some]) =>
        lines(
          some.map(({ path }) => path),
          { width: 1.5, color: colourOf(look) },
        ),
      ),
      ...leaves.map(([id, xs]) =>
        dots(
          xs,
          xs.map(() => floor),
          markerOf(own.lookOf(id), { size: 6 }),
          xs.map(hover),
        ),
      ),
      ...(cut == null
        ? []
        : [
            lines(
              [
                [
                  [-1, cut],
                  [sizes.length, cut],
                ],
              ],
              { width: 1.2, dash: "dash", color: colour("--text") },
            ),
          ]),
    ],
    layout: {
      xaxis: {
        showgrid: false,
        tickvals: named.map(([, xs]) => xs[xs.length >> 1]),
        ticktext: named.map(([id]) => own.nameOf(id)),
      },
      yaxis: { title: "Merge height", ...(logarithmic && { type: "log", dtick: 1 }) },
    },
  });
  const note = `The top ${plural(merges.length, "merge")}.${cut == null ? "" : " The dashed line is the cut."}`;
  return { title: "Dendrogram", note, compose };
}
