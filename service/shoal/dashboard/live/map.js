// The map: recent samples as small marks, prototypes as large ones, and the clusters' names.

import { chart, colour, dots, indicesBy, markersOf, matrix, pick, plain } from "../common/chart.js";
import { fill, h } from "../common/dom.js";
import { clock, count, number, percent, plural } from "../common/format.js";
import { NO_LOOK } from "../common/looks.js";
import { centralRow, nameTags } from "../common/names.js";
import { place, steadyRange } from "./axes.js";

const FEW_CLUSTERS = 10; // so few that even the smallest is named
const STRAYS = 5; // so few samples say less of where a cluster lies than its prototype does

const novelMarker = () => ({
  symbol: "x-thin",
  size: 6,
  line: { width: 1.3, color: colour("--text") },
});

export function streamMap(stream) {
  const plot = chart(
    "Map of recent samples and prototypes. The table of clusters has the same facts.",
  );
  const caption = h("span");
  const legend = h(
    "p.legend",
    key("•", "sample"),
    key("○", "prototype"),
    key("×", "novel"),
    caption,
  );
  let frame = {};

  async function draw(plane, selected) {
    fill(caption, plane ? describe(plane) : "No samples of this span are stored.");
    if (!plane) return plot.draw(() => ({ traces: [], layout: {} }));
    const at = place(plane, stream.state);
    if (plane.unit_distances) at.samples = spreadInCells(at.samples, plane.samples.seq);
    const kind = plane.method === "pca" ? "pca" : plane.method + plane.version;
    if (frame.kind !== kind) frame = { kind };
    for (const axis of ["x", "y"]) {
      frame[axis] = steadyRange(frame[axis], [...at.samples[axis], ...at.prototypes[axis]]);
    }
    const lookOf = (id) => (selected.size && !selected.has(id) ? NO_LOOK : stream.lookOf(id));
    const hearts = heartsOf(plane.prototypes, at.prototypes);
    const points = { ...at.samples, cluster: plane.samples.cluster };
    const anchors = anchorsOf(stream, hearts, points, selected);
    await plot.draw((width, height) => ({
      traces: [
        ...(plane.unit_distances
          ? [matrix(plane.unit_distances, ["--card", "--faint"], { hoverinfo: "skip" })]
          : []),
        ...sampleTraces(stream, plane.samples, at.samples, lookOf),
        ...prototypeTraces(stream, plane.prototypes, at.prototypes, hearts, lookOf),
      ],
      layout: {
        uirevision: kind,
        ...(at.margin && { margin: at.margin }),
        xaxis: { ...at.xaxis, range: [...frame.x], showgrid: !plane.unit_distances },
        yaxis: { ...at.yaxis, range: [...frame.y], showgrid: !plane.unit_distances },
        annotations: nameTags(anchors, points, frame, width, height),
      },
    }));
  }

  return { element: [plot.element, legend], draw };
}

const key = (sign, meaning) => h("span", h("b", sign), meaning);

/** For each cluster, its central prototype and its total weight. */
function heartsOf({ cluster, weight }, places) {
  return [...indicesBy(cluster)].map(([id, rows]) => {
    const row = centralRow(rows, places);
    const total = rows.reduce((sum, i) => sum + weight[i], 0);
    return { id, row, total, x: places.x[row], y: places.y[row] };
  });
}

/** Where names go: ticked clusters first, then named ones, then the largest. */
function anchorsOf(stream, hearts, points, selected) {
  const members = indicesBy(points.cluster);
  const rank = ({ id }) => 2 * selected.has(id) + Boolean(stream.clusters.get(id)?.label);
  const heaviest = Math.max(...hearts.map(({ total }) => total));
  return hearts
    .filter((heart) => rank(heart) || hearts.length <= FEW_CLUSTERS || heart.total >= heaviest / 10)
    .sort((a, b) => rank(b) - rank(a) || b.total - a.total)
    .map(({ id, x, y }) => {
      const row = members.get(id)?.length > STRAYS ? centralRow(members.get(id), points) : null;
      const [name, look] = [stream.nameOf(id), stream.lookOf(id)];
      return { id, name, look, x: points.x[row] ?? x, y: points.y[row] ?? y };
    });
}

function describe({ samples, spanned, explained, stress, unit_distances }) {
  const shown = samples.seq.length;
  return [
    shown < spanned ? `${count(shown)} of ${count(spanned)} samples` : plural(shown, "sample"),
    explained != null && `${percent(explained)} of the variance`,
    stress != null && `stress ${number(stress)}`,
    unit_distances && "shading marks gaps",
  ]
    .filter(Boolean)
    .join(" · ");
}

function sampleTraces(stream, { seq, time, cluster, novel }, { x, y }, lookOf) {
  const hover = (i) =>
    `${plain(stream.nameOf(cluster[i]))}<br>Sample ${count(seq[i])}, ${clock(time[i])}`;
  const size = seq.length < 100 ? 8 : 5;
  const marker = markersOf(cluster.map(lookOf), { size, opacity: 0.65 });
  const odd = indicesBy(novel).get(true) ?? [];
  return [
    dots(
      x,
      y,
      marker,
      seq.map((_, i) => hover(i)),
    ),
    dots(pick(x, odd), pick(y, odd), { ...novelMarker(), opacity: 0.7 }),
  ];
}

/** Every prototype, and over them each cluster's heart, as large as the cluster is heavy. */
function prototypeTraces(stream, { cluster }, { x, y }, hearts, lookOf) {
  const trace = (rows, size, width) => {
    const ids = pick(cluster, rows);
    const marker = markersOf(ids.map(lookOf), {
      size,
      opacity: 1,
      line: { width, color: colour("--text") },
    });
    const hover = ids.map((id) => `${plain(stream.nameOf(id))}<br>Prototype`);
    return dots(pick(x, rows), pick(y, rows), marker, hover);
  };
  const heaviest = Math.max(...hearts.map(({ total }) => total));
  const growth = hearts.length > 40 ? 4 : 7;
  const sizes = hearts.map(({ total }) => 6 + growth * Math.sqrt(total / heaviest));
  const central = new Set(hearts.map(({ row }) => row));
  const others = [...cluster.keys()].filter((row) => !central.has(row));
  return [trace(others, 5, 0.3), trace([...central], sizes, 1.2)];
}

/** Samples that share a unit of a self-organising map would hide each other. */
function spreadInCells({ x, y }, seq) {
  const moved = (values, step) =>
    values.map((value, i) => value + 0.7 * (((seq[i] * step) % 1) - 0.5));
  return { x: moved(x, 0.7548776662), y: moved(y, 0.569840291) };
}
