// A sample beside its cluster, feature by feature.

import { h } from "../common/dom.js";
import { count, number } from "../common/format.js";
import { colourName } from "../common/looks.js";
import { table } from "../common/parts.js";

const MOST_FEATURES = 12;
const USUAL = 2; // spreads from the centre, which the band covers
const REACH = 6; // spreads from the centre to either end of the gauge

function gauge(deviation, look) {
  const place = 50 + (50 * Math.max(-REACH, Math.min(REACH, deviation))) / REACH;
  const band = { color: `var(${colourName(look)})`, width: `${(100 * USUAL) / REACH}%` };
  const text = `${number(Math.abs(deviation))} spreads ${deviation < 0 ? "below" : "above"} the centre`;
  return h(
    "div.gauge",
    { role: "img", "aria-label": text, title: text },
    h("i", { style: band }),
    h("b", { style: { left: `${place}%` } }),
  );
}

/** `cluster` is null if it has been retired. With many features, the least usual are shown. */
export function profile({ features, scale }, values, cluster, look) {
  let rows = features.map((name, j) => {
    const [value, center, spread] = [values[j], cluster?.center[j], cluster?.spread[j]];
    // A cluster of one sample has no spread yet.
    const unit = spread || scale[j] / 10;
    const deviation = value == null || center == null ? null : (value - center) / unit;
    return { name, value, center, spread, unit, deviation };
  });
  const many = rows.length > MOST_FEATURES;
  if (many)
    rows = rows
      .sort((a, b) => Math.abs(b.deviation) - Math.abs(a.deviation))
      .slice(0, MOST_FEATURES);
  const row = ({ name, value, center, spread, unit, deviation }) =>
    h(
      Math.abs(deviation) > USUAL ? "tr.unusual" : "tr",
      h("th", { scope: "row" }, name),
      h("td.number", { "data-title": "Sample" }, value == null ? "missing" : number(value, unit)),
      h(
        "td.number",
        { "data-title": "Cluster" },
        number(center, unit),
        spread != null && h("small", ` ± ${number(spread)}`),
      ),
      h("td", deviation != null && gauge(deviation, look)),
    );
  return [
    table(
      ["Feature", "#This sample", "#The cluster", "Against its usual range"],
      h("tbody", rows.map(row)),
    ),
    many && h("p.note", `The ${MOST_FEATURES} least usual of ${count(features.length)} features.`),
  ];
}
