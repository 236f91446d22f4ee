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

/**
 * The looks of a stream's clusters, by id. A new cluster gets a free look, or among very many the
 * look of its id. The browser remembers the former, and the newest id that it has seen.
 */
export function looksOf(stream, clusters) {
  const item = `shoal.looks.${stream}`;
  const stored = localStorage.getItem(item);
  const { newest = -1, chosen = {} } = JSON.parse(stored) ?? {};
  const looks = new Map(clusters.map(({ id }) => [id, chosen[id] ?? id % LOOKS]));
  const known = clusters.filter(({ id }) => id <= newest);
  const fresh = clusters.filter(({ id }) => id > newest);
  fresh.sort((a, b) => a.provisional - b.provisional || b.count - a.count);
  for (const cluster of fresh.slice(0, LOOKS)) {
    const rivals = known.filter(({ provisional }) => cluster.provisional || !provisional);
    if (rivals.length < LOOKS)
      looks.set(cluster.id, freeLook(rivals.map(({ id }) => looks.get(id))));
    known.push(cluster);
  }
  const text = JSON.stringify({
    newest: clusters.at(-1)?.id,
    chosen: Object.fromEntries([...looks].filter(([id, look]) => look !== id % LOOKS)),
  });
  if (text !== stored) localStorage.setItem(item, text);
  return looks;
}
