// Time in each regime, per day, hour or week of the viewer's own zone.

import { get } from "../common/api.js";
import { chart, colour, colourOf, plain } from "../common/chart.js";
import { fill, h } from "../common/dom.js";
import { duration, plural } from "../common/format.js";
import { NO_LOOK, swatch } from "../common/looks.js";
import { card, select } from "../common/parts.js";

const REREAD_MS = 10_000;
const MOST_REGIMES = 8;
const DATE = { month: "short", day: "numeric" };
const PERIODS = {
  "1d": { name: "Per day", seconds: 86400, most: 31, text: DATE },
  "1h": {
    name: "Per hour",
    seconds: 3600,
    most: 48,
    text: { ...DATE, hour: "2-digit", minute: "2-digit", hourCycle: "h23" },
  },
  "1w": { name: "Per week", seconds: 7 * 86400, most: 26, text: DATE },
};
const UNITS = [
  [3600, "Hours"],
  [60, "Minutes"],
  [1, "Seconds"],
];

const sum = (rows, field) => rows.reduce((total, row) => total + row[field], 0);

/** The longest regimes, then the rest as one. */
function regimesOf(stream, usage, measure) {
  const groups = [...Map.groupBy(usage, ({ cluster }) => cluster)];
  const longest = groups
    .filter(([id]) => stream.clusters.has(id))
    .sort(([, a], [, b]) => sum(b, measure) - sum(a, measure))
    .slice(0, MOST_REGIMES)
    .sort(([a], [b]) => a - b);
  const rest = groups.filter((group) => !longest.includes(group));
  const restName = rest.some(([id]) => stream.clusters.has(id)) ? "Other clusters" : "Retired";
  return [
    ...longest.map(([id, rows]) => ({ name: stream.nameOf(id), look: stream.lookOf(id), rows })),
    ...(rest.length
      ? [{ name: restName, look: NO_LOOK, rows: rest.flatMap(([, rows]) => rows) }]
      : []),
  ];
}

export function usageCard(stream, onchange) {
  let last = {};
  const every = select(
    { "aria-label": "Period", onchange },
    Object.entries(PERIODS).map(([value, { name }]) => [value, name]),
  );
  const [plot, legend] = [chart("Time in each regime"), h("p.legend")];
  const element = card("Time in each regime", every, plot.element, legend);
  element.classList.add("usage");

  function draw(usage, { seconds, text }) {
    const measure = stream.timed && sum(usage, "seconds") ? "seconds" : "samples";
    const amount = (value) => (measure === "seconds" ? duration(value) : plural(value, "sample"));
    const regimes = regimesOf(stream, usage, measure);
    const periods = Map.groupBy(usage, ({ start }) => start);
    const starts = [...periods.keys()];
    const tallest = Math.max(...[...periods.values()].map((rows) => sum(rows, measure)));
    const [unit, title] =
      measure === "seconds"
        ? (UNITS.find(([length]) => tallest >= 2 * length) ?? UNITS[2])
        : [1, "Samples"];
    const place = (start) => Math.round((start - starts[0]) / seconds);
    const named = (start) => new Date(1000 * start).toLocaleString([], text);
    const bars = ({ name, look, rows }) => {
      const parts = [...Map.groupBy(rows, ({ start }) => start)].map(([start, some]) => [
        start,
        sum(some, measure),
      ]);
      return {
        type: "bar",
        x: parts.map(([start]) => place(start)),
        y: parts.map(([, value]) => value / unit),
        width: 0.75,
        marker: { color: colourOf(look), line: { width: 0.5, color: colour("--card") } },
        hovertext: parts.map(
          ([start, value]) => `${plain(name)}<br>${named(start)}: ${amount(value)}`,
        ),
        hoverinfo: "text",
      };
    };
    fill(
      legend,
      regimes.map(({ name, look, rows }) =>
        h("span", swatch(look), h("bdi", name), " ", h("b", amount(sum(rows, measure)))),
      ),
    );
    const newest = starts.length ? place(starts.at(-1)) : 0;
    return plot.draw((width) => {
      const apart = Math.ceil((newest + 1) / (width / (text.hour ? 110 : 65)));
      const ticks = starts.filter((start) => (newest - place(start)) % apart === 0);
      const range = [Math.min(0, newest - 4) - 0.6, newest + 0.6];
      return {
        traces: regimes.map(bars),
        layout: {
          barmode: "stack",
          dragmode: false,
          xaxis: { range, showgrid: false, tickvals: ticks.map(place), ticktext: ticks.map(named) },
          yaxis: { title },
        },
      };
    });
  }

  async function read() {
    const [{ version }, { revision }] = [stream.state, stream];
    const now = { every: every.value, version, revision, time: performance.now() };
    const fresh = now.version === last.version || now.time - last.time < REREAD_MS;
    if (now.every === last.every && now.revision === last.revision && fresh) return;
    const period = PERIODS[now.every];
    const { usage } = await get(`${stream.path}/usage`, {
      every: now.every,
      timezone: Intl.DateTimeFormat().resolvedOptions().timeZone,
      since: Math.max(0, stream.latestTime - (period.most - 1) * period.seconds),
      limit: 10_000,
    });
    await draw(usage, period);
    last = now;
  }

  return { element, read };
}
