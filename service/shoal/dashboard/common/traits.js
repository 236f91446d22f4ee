// The readings that set a cluster apart from the others.

import { h } from "./dom.js";
import { number } from "./format.js";

export function trait({ feature, value, spread, elsewhere }) {
  const gap = value - (elsewhere ?? value);
  const show = (reading) => number(reading, Math.abs(gap) || spread);
  const others = elsewhere == null ? "" : `; elsewhere ${show(elsewhere)}`;
  const title = `${feature}: ${show(value)} ± ${number(spread)}${others}`;
  const arrow =
    gap !== 0 &&
    h("i", { role: "img", "aria-label": gap > 0 ? "high" : "low" }, gap > 0 ? "↑" : "↓");
  return h("span.trait", { title }, arrow, h("bdi", feature), h("b", show(value)));
}
