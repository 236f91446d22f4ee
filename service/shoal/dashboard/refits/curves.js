// A refit's curves: the choice of k, silhouettes, and the climb of EM.

import { colour, colourOf, lines } from "../common/chart.js";

const CURVES = {
  silhouette: ["Silhouette", "Higher is better."],
  squared_error: ["Squared error", "Look for the elbow."],
  bic: ["BIC", "Lower is better."],
  pac: ["Ambiguous pairs (PAC)", "Lower is better."],
  eigenvalue: ["Eigenvalue", "Look for the widest gap."],
  edge_length: ["Length of the last edge cut", "Look for the steepest drop."],
};
const MOST_SILHOUETTES = 30;

function curve(x, y) {
  const color = colour("--accent");
  const mode = x.length > 40 ? "lines" : "lines+markers";
  return { x, y, mode, line: { color, width: 2 }, marker: { size: 5 }, hoverinfo: "x+y" };
}

const wholeTicks = (values) => ({ dtick: Math.ceil(values.length / 12), showgrid: false });

export function choiceCurves({ choice }) {
  return Object.entries(choice?.curves ?? {}).map(([name, values]) => {
    const [title, advice] = CURVES[name] ?? [name, ""];
    const elbow = name === "squared_error" && choice.elbow ? ` It is at ${choice.elbow}.` : "";
    const verdict = choice.split_test?.one_cluster
      ? " The split test found no more than one cluster."
      : ` This curve chose k = ${choice.k}.`;
    const line = () => ({ width: 1.2, dash: "dash", color: colour("--text") });
    return {
      title: `Choosing k: ${title}`,
      note: `${advice}${elbow}${name === choice.by ? verdict : ""}`,
      compose: () => ({
        traces: [curve(choice.ks, values)],
        layout: {
          xaxis: { title: "k", ...wholeTicks(choice.ks) },
          shapes: [
            { type: "line", x0: choice.k, x1: choice.k, y0: 0, y1: 1, yref: "paper", line: line() },
          ],
        },
      }),
    };
  });
}

export function likelihoods({ drawings: { log_likelihoods: values } }) {
  if (!(values?.length > 2)) return null;
  const compose = () => ({
    traces: [curve([...values.keys()], values)],
    layout: { xaxis: { title: "Iteration", ...wholeTicks(values) } },
  });
  return { title: "Log-likelihood", note: "It levels off once EM has converged.", compose };
}

export function silhouettes({ clusters, silhouette }, own) {
  if (silhouette == null) return null;
  const shown = clusters
    .filter((cluster) => cluster.silhouettes.length)
    .sort((a, b) => b.size - a.size)
    .slice(0, MOST_SILHOUETTES);
  const blade = ({ id, silhouettes: values }, lane) => {
    const edge = values.map((value, i) => [value, lane - 0.42 + (0.84 * i) / (values.length - 1)]);
    const outline = lines([[[0, lane - 0.42], ...edge, [0, lane + 0.42]]], { width: 0 });
    return { ...outline, fill: "toself", fillcolor: colourOf(own.lookOf(id)) };
  };
  const mean = [
    [silhouette, -0.6],
    [silhouette, shown.length - 0.4],
  ];
  const compose = () => ({
    traces: [
      ...shown.map(blade),
      lines([mean], { width: 1.2, dash: "dash", color: colour("--text") }),
    ],
    layout: {
      xaxis: { range: [Math.min(0, ...shown.map((cluster) => cluster.silhouettes.at(-1))), 1] },
      yaxis: {
        autorange: "reversed",
        showgrid: false,
        tickvals: [...shown.keys()],
        ticktext: shown.map(({ id }) => own.nameOf(id)),
        ticklabelstandoff: 4,
      },
    },
  });
  return {
    title: "Silhouettes",
    note: "Samples below 0 fit another cluster better. The dashed line is the mean.",
    compose,
  };
}
