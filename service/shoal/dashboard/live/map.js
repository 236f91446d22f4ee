// The map: recent samples as small marks, prototypes as large ones, and the clusters' names.

import {
  chart,
  colour,
  dots,
  indicesBy,
  markersOf,
  matrix,
  nameTag,
  pick,
  plain,
} from "../common/chart.js";
import { fill, h } from "../common/dom.js";
import { clock, count, number, percent, plural, shorten } from "../common/format.js";
import { NO_LOOK } from "../common/looks.js";
import { place, steadyRange } from "./axes.js";

const MOST_NAMES = 10;
const NAME_ROOM = { x: 90, y: 24 }; // pixels

export const novelMarker = () => ({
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
    fill(caption, plane ? describe(plane) : "No samples are stored.");
    if (!plane) return plot.draw(() => ({ traces: [], layout: {} }));
    const at = place(plane, stream.state);
    if (plane.unit_distances) at.samples = spreadInCells(at.samples, plane.samples.seq);
    const kind = plane.method === "pca" ? "pca" : plane.method + plane.version;
    if (frame.kind !== kind) frame = { kind };
    for (const axis of ["x", "y"]) {
      frame[axis] = steadyRange(frame[axis], [...at.samples[axis], ...at.prototypes[axis]]);
    }
    const lookOf = (id) => (selected.size && !selected.has(id) ? NO_LOOK : stream.lookOf(id));
    const hearts = heartsOf(plane, at);
    await plot.draw((width, height) => ({
      traces: [
        ...(plane.unit_distances
          ? [matrix(plane.unit_distances, ["--card", "--faint"], { hoverinfo: "skip" })]
          : []),
        ...sampleTraces(stream, plane.samples, at.samples, lookOf),
        prototypeTrace(stream, plane.prototypes, at.prototypes, hearts, lookOf),
      ],
      layout: {
        uirevision: kind,
        ...(at.margin && { margin: at.margin }),
        xaxis: { ...at.xaxis, range: [...frame.x], showgrid: !plane.unit_distances },
        yaxis: { ...at.yaxis, range: [...frame.y], showgrid: !plane.unit_distances },
        annotations: names(stream, hearts, selected, frame, width, height),
      },
    }));
  }

  return { element: [plot.element, legend], draw };
}

export const key = (sign, meaning) => h("span", h("b", sign), meaning);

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

/** For each cluster, the prototype nearest its middle: the middle of a ring is no part of it. */
function heartsOf({ prototypes: { cluster, weight }, samples }, at) {
  const { x, y } = at.prototypes;
  const members = indicesBy(samples.cluster);
  return [...indicesBy(cluster)].map(([id, rows]) => {
    const total = rows.reduce((sum, i) => sum + weight[i], 0);
    const mean = (values) => rows.reduce((sum, i) => sum + values[i] * weight[i], 0) / total;
    const [midX, midY] = [mean(x), mean(y)];
    const off = (i) => Math.hypot(x[i] - midX, y[i] - midY);
    const row = rows.reduce((best, i) => (off(i) < off(best) ? i : best));
    const top = Math.max(y[row], ...pick(at.samples.y, members.get(id) ?? []));
    return { id, row, total, top, x: x[row], y: y[row] };
  });
}

function prototypeTrace(stream, { cluster }, { x, y }, hearts, lookOf) {
  const heaviest = Math.max(...hearts.map(({ total }) => total));
  const growth = hearts.length > 40 ? 4 : 8;
  const sizes = new Map(
    hearts.map(({ row, total }) => [row, 6 + growth * Math.sqrt(total / heaviest)]),
  );
  const hover = cluster.map((id) => `${plain(stream.nameOf(id))}<br>Prototype`);
  const looks = cluster.map(lookOf);
  const size = cluster.map((_, i) => sizes.get(i) ?? 5);
  const line = {
    width: 1,
    color: looks.map((look) => colour(look === NO_LOOK ? "--faint" : "--text")),
  };
  return dots(x, y, markersOf(looks, { size, line, opacity: 1 }), hover);
}

/** Chosen clusters first, then named ones, then the largest, for as long as names do not collide. */
function names(stream, hearts, selected, frame, width, height) {
  const rank = ({ id }) => 2 * selected.has(id) + Boolean(stream.clusters.get(id)?.label);
  const near = (a, b, axis, pixels) =>
    (Math.abs(a[axis] - b[axis]) / (frame[axis][1] - frame[axis][0])) * pixels < NAME_ROOM[axis];
  const heaviest = Math.max(...hearts.map(({ total }) => total));
  const shown = [];
  for (const heart of hearts.toSorted((a, b) => rank(b) - rank(a) || b.total - a.total)) {
    const worthy = rank(heart) || hearts.length <= MOST_NAMES || heart.total >= heaviest / 10;
    const crowded = shown.some(
      (other) => near(heart, other, "x", width) && near(heart, other, "y", height),
    );
    if (worthy && !crowded && shown.length < MOST_NAMES) shown.push(heart);
  }
  const reach = (NAME_ROOM.y * (frame.y[1] - frame.y[0])) / height;
  return shown.map(({ id, x, y, top }) =>
    nameTag(x, Math.min(top, y + reach), plain(shorten(stream.nameOf(id), 20))),
  );
}

/** Samples that share a unit of a self-organising map would hide each other. */
function spreadInCells({ x, y }, seq) {
  const moved = (values, step) =>
    values.map((value, i) => value + 0.7 * (((seq[i] * step) % 1) - 0.5));
  return { x: moved(x, 0.7548776662), y: moved(y, 0.569840291) };
}
