// Which clusters are named on the map, and where.

import { indicesBy, nameTag, pick, plain } from "../common/chart.js";
import { shorten } from "../common/format.js";

const MOST_NAMES = 10;
const NAME_ROOM = { x: 90, y: 24 }; // pixels

/** For each cluster, the prototype nearest its middle: the middle of a ring is no part of it. */
export function heartsOf({ prototypes: { cluster, weight }, samples }, at) {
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

/** Chosen clusters first, then named ones, then the largest, for as long as names do not collide. */
export function names(stream, hearts, selected, frame, width, height) {
  const rank = ({ id }) => 2 * selected.has(id) + Boolean(stream.clusters.get(id)?.label);
  const near = (a, b, axis, pixels) =>
    (Math.abs(a[axis] - b[axis]) / (frame[axis][1] - frame[axis][0])) * pixels < NAME_ROOM[axis];
  const heaviest = Math.max(...hearts.map(({ total }) => total));
  const reach = (NAME_ROOM.y * (frame.y[1] - frame.y[0])) / height;
  const shown = [];
  for (const heart of hearts.toSorted((a, b) => rank(b) - rank(a) || b.total - a.total)) {
    const tag = { ...heart, y: Math.min(heart.top, heart.y + reach) };
    const worthy = rank(heart) || hearts.length <= MOST_NAMES || heart.total >= heaviest / 10;
    const crowded = shown.some(
      (other) => near(tag, other, "x", width) && near(tag, other, "y", height),
    );
    if (worthy && !crowded && shown.length < MOST_NAMES) shown.push(tag);
  }
  return shown.map(({ id, x, y }) => nameTag(x, y, plain(shorten(stream.nameOf(id), 20))));
}
