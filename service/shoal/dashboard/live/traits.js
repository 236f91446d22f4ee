// The features that set a cluster apart from the rest of its stream.

import { h } from "../common/dom.js";
import { number } from "../common/format.js";

const MOST = 3;
const WORTH_SHOWING = 0.25; // in standard deviations of the whole stream

/** A function from a cluster to its traits, as elements. */
export function traitFinder({ clusters: all, features }) {
  // A rare cluster may be one wild reading, which must not set what is usual.
  const rare = all.reduce((most, { count }) => Math.max(most, count), 0) / 50;
  const clusters = all.filter(({ count }) => count >= rare);
  const total = clusters.reduce((sum, cluster) => sum + cluster.count, 0);
  const average = (value) =>
    clusters.reduce((sum, each) => sum + each.count * value(each), 0) / total;
  const means = features.map((_, j) => average(({ center }) => center[j]));
  const spreads = features.map((_, j) =>
    Math.sqrt(average(({ center, spread }) => (center[j] - means[j]) ** 2 + spread[j] ** 2)),
  );

  return ({ center, spread, count }) => {
    const others = count >= rare ? total - count : total;
    const alone = !others;
    const traits = features.map((name, j) => {
      const gap = alone ? 0 : ((center[j] - means[j]) * total) / others;
      return { name, j, gap, score: Math.abs(gap) / spreads[j] || 0 };
    });
    return traits
      .sort((a, b) => b.score - a.score)
      .slice(0, MOST)
      .filter(({ score }, place) => alone || !place || score >= WORTH_SHOWING)
      .map(({ name, j, gap }) => {
        const show = (value) => number(value, Math.abs(gap) || spread[j]);
        const elsewhere = alone ? "" : `; elsewhere ${show(center[j] - gap)}`;
        const title = `${name}: ${show(center[j])} ± ${number(spread[j])}${elsewhere}`;
        const arrow =
          gap !== 0 &&
          h("i", { role: "img", "aria-label": gap > 0 ? "high" : "low" }, gap > 0 ? "↑" : "↓");
        return h("span.trait", { title }, arrow, h("bdi", name), h("b", show(center[j])));
      });
  };
}
