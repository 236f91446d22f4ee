// How each cluster is drawn: one of eight colours and one of five shapes, so colour is never the
// only sign. A look is a number; the first 40 all differ.

import { h } from "./dom.js";

const COLOURS = 8;
const SHAPES = ["circle", "square", "diamond", "triangle-up", "triangle-down"];
const LOOKS = COLOURS * SHAPES.length;

export const NO_LOOK = -1;

export const colourName = (look) => (look < 0 ? "--faint" : `--cluster-${look % COLOURS}`);
export const shapeOf = (look) => SHAPES[Math.max(look, 0) % SHAPES.length];

export function swatch(look) {
  return h(`i.swatch.${shapeOf(look)}`, { style: { color: `var(${colourName(look)})` } });
}

/** The look that is least like those `taken`. */
export function freeLook(taken) {
  const costs = new Array(LOOKS).fill(0);
  for (const look of taken) {
    costs[look] += LOOKS;
    for (let same = look % COLOURS; same < LOOKS; same += COLOURS) costs[same] += 1;
  }
  return costs.indexOf(Math.min(...costs));
}

/** The looks of a stream's clusters by id. The browser remembers them for as long as they live. */
export function looksOf(stream, clusters) {
  const item = `shoal.looks.${stream}`;
  const stored = localStorage.getItem(item);
  const known = new Map(JSON.parse(stored));
  const looks = new Map(clusters.map(({ id }) => [id, known.get(id)]));
  const settledFirst = clusters.toSorted((a, b) => a.provisional - b.provisional || b.count - a.count);
  for (const { id, provisional } of settledFirst) {
    if (looks.get(id) !== undefined) continue;
    const rivals = provisional ? clusters : clusters.filter((other) => !other.provisional);
    const taken = rivals.map((other) => looks.get(other.id)).filter((look) => look !== undefined);
    looks.set(id, taken.length < 2 * LOOKS ? freeLook(taken) : id % LOOKS);
  }
  const text = JSON.stringify([...looks]);
  if (text !== stored) localStorage.setItem(item, text);
  return looks;
}
