// A refit's matrices, with samples grouped by cluster: their readings, and their consensus.

import { colour, dots, indicesBy, markerOf, plain } from "../common/chart.js";
import { shorten } from "../common/format.js";

const MOST_TICKS = 16;

const scaleOf = (...names) => names.map((name, i) => [i / (names.length - 1), colour(name)]);

/** A matrix with a column for each sample, over a strip that shows the sample's cluster. */
function byCluster(own, cluster, matrix, yaxis) {
  const groups = [...indicesBy(cluster)];
  const named = groups.filter(([, columns]) => columns.length >= cluster.length / 25);
  const strip = groups.map(([id, columns]) => {
    const marker = markerOf(own.lookOf(id), { symbol: "square", size: 7 });
    return { ...dots(columns, columns.map(() => 0), marker, own.nameOf(id)), yaxis: "y2" };
  });
  const colorbar = { thickness: 8, outlinewidth: 0, len: 0.9 };
  return {
    traces: [{ type: "heatmap", colorbar, hoverinfo: "z", ...matrix }, ...strip],
    layout: {
      xaxis: {
        anchor: "y2",
        range: [-0.5, cluster.length - 0.5],
        showgrid: false,
        tickvals: named.map(([, columns]) => columns[columns.length >> 1]),
        ticktext: named.map(([id]) => own.nameOf(id)),
      },
      yaxis: { domain: [0.05, 1], autorange: "reversed", showgrid: false, ...yaxis },
      yaxis2: { domain: [0, 0.04], visible: false, fixedrange: true },
    },
  };
}

export function heatmap({ drawings, features: names }, own) {
  const { cluster, values, features } = drawings.heatmap;
  const z = features.map((_, j) => values.map((row) => row[j]));
  const tickvals = [...features.keys()].filter((j) => j % Math.ceil(features.length / MOST_TICKS) === 0);
  const nameOf = (j) => plain(shorten(names[features[j]], 18));
  const hovertext = z.map((row, j) => row.map((value) => `${nameOf(j)}: ${value}`));
  const compose = () => {
    const colorscale = scaleOf("--low", "--grid", "--high");
    const matrix = { z, zmin: -2.5, zmax: 2.5, colorscale, hovertext, hoverinfo: "text" };
    return byCluster(own, cluster, matrix, { tickvals, ticktext: tickvals.map(nameOf), ticklabelstandoff: 4 });
  };
  return { title: "Heatmap", note: "Readings of a sample, in standard deviations from their mean.", compose };
}

export function consensusMatrix({ drawings: { consensus } }, own) {
  if (!consensus) return null;
  const compose = () => {
    const matrix = { z: consensus.values, zmin: 0, zmax: 1, colorscale: scaleOf("--grid", "--accent") };
    return byCluster(own, consensus.cluster, matrix, { showticklabels: false });
  };
  return { title: "Consensus", note: "How often two samples shared a cluster. Crisp squares are stable.", compose };
}
