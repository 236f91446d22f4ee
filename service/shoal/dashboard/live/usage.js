// The report: each regime's hours, starts and totals, per day, hour or week of the viewer's own zone.

import { download, get } from "../common/api.js";
import { chart, colour, colourOf, plain } from "../common/chart.js";
import { fill, h } from "../common/dom.js";
import { count, number, plural } from "../common/format.js";
import { NO_LOOK, swatch } from "../common/looks.js";
import { action } from "../common/notices.js";
import { card, select, table } from "../common/parts.js";

const REREAD_MS = 10_000;
const [MOST_REGIMES, MOST_ROWS, MOST_LISTED] = [8, 10_000, 1000];
const LEAST_PERIODS = 7;
const DATE = { month: "short", day: "numeric" };
const PERIODS = {
  "1d": { name: "Per day", seconds: 86400, text: DATE },
  "1h": {
    name: "Per hour",
    seconds: 3600,
    text: { ...DATE, hour: "2-digit", minute: "2-digit", hourCycle: "h23" },
  },
  "1w": { name: "Per week", seconds: 7 * 86400, text: DATE },
};
const SILENCE = "Silence";

const sum = (rows, field) => rows.reduce((total, row) => total + row[field], 0);
const hours = (seconds) => (seconds && seconds < 18 ? "< 0.01" : (seconds / 3600).toFixed(2));
const named = (start, text) => new Date(1000 * start).toLocaleString([], text);

/** The start of the period that holds a time, or of one so many later. */
function periodStart(seconds, every, later = 0) {
  const moment = new Date(1000 * seconds);
  if (every === "1h") return moment.setMinutes(0, 0, 0) / 1000 + 3600 * later;
  const days = every === "1w" ? 7 * later - ((moment.getDay() + 6) % 7) : later;
  moment.setHours(0, 0, 0, 0);
  return moment.setDate(moment.getDate() + days) / 1000;
}

/**
 * The times of a span, widened to whole periods so that no bar is cut. A span that follows the
 * newest samples may be only minutes long, so its report also reaches some periods back.
 */
async function timesOf(stream, { since, until, last, from_seq, to_seq }, every) {
  const timeOf = async (seq) =>
    (await get(`${stream.path}/samples`, { from_seq: seq, limit: 1 })).samples[0]?.time;
  const first = last ? stream.state.samples_seen - last : from_seq;
  since ??= first > 0 ? await timeOf(first) : undefined;
  until ??= to_seq == null ? undefined : await timeOf(to_seq);
  if (since && until == null)
    since = Math.min(since, periodStart(stream.latestTime, every, 1 - LEAST_PERIODS));
  return {
    since: since && periodStart(since, every),
    until: until && periodStart(until - 0.001, every, 1),
  };
}

function regimeOf(stream, { cluster, label }) {
  if (label != null) return { name: label, look: stream.lookOfLabel(label), living: true };
  if (!stream.clusters.has(cluster)) return { name: `Cluster ${cluster} (retired)`, look: NO_LOOK };
  return { name: `Cluster ${cluster}`, look: stream.lookOf(cluster), living: true };
}

/** The longest regimes, then the rest as one. */
function regimesOf(stream, usage, measure) {
  const groups = [...Map.groupBy(usage, ({ cluster, label }) => label ?? cluster).values()].map(
    (rows) => ({ ...regimeOf(stream, rows[0]), rows }),
  );
  const longest = groups
    .filter(({ living }) => living)
    .sort((a, b) => sum(b.rows, measure) - sum(a.rows, measure))
    .slice(0, MOST_REGIMES);
  const rest = groups.filter((group) => !longest.includes(group));
  const name = rest.some(({ living }) => living) ? "Other clusters" : "Retired";
  return [
    ...groups.filter((group) => longest.includes(group)),
    ...(rest.length ? [{ name, look: NO_LOOK, rows: rest.flatMap(({ rows }) => rows) }] : []),
  ];
}

function reportTable(stream, { usage, silence }, text) {
  const totals = Object.keys(usage[0]?.totals ?? {});
  const titles = ["Hours", "Starts", ...totals];
  const rows = [...usage, ...silence].sort((a, b) => b.start - a.start).slice(0, MOST_LISTED);
  const line = (row) => {
    const silent = !("samples" in row);
    const starts = row.starts == null ? "–" : count(row.starts);
    const amounts = [starts, ...totals.map((name) => number(row.totals?.[name], 0.1))];
    return h(
      "tr",
      h("td.words", named(row.start, { year: "numeric", ...text })),
      h("td.words", h("bdi", silent ? SILENCE : regimeOf(stream, row).name)),
      [hours(row.seconds), ...amounts].map((amount, at) =>
        silent && at ? h("td") : h("td.number", { "data-title": titles[at] }, amount),
      ),
    );
  };
  const headings = ["From", "Regime", ...titles.map((name) => `#${name}`)];
  return table(headings, h("tbody", rows.map(line)));
}

export function usageCard(stream, span, onchange) {
  let last = {};
  const timezone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const every = select(
    { "aria-label": "Period", onchange },
    Object.entries(PERIODS).map(([value, { name }]) => [value, name]),
  );
  const save = () => download(`${stream.path}/usage.csv`, last.query, `${stream.name}-usage.csv`);
  const button = h("button", { onclick: action(save) }, "Download CSV");
  const [plot, legend] = [chart("Time in each regime"), h("p.legend")];
  const [listing, note] = [h("div.scroll", { tabIndex: 0 }), h("p.note")];
  const halves = h("div.halves", plot.element, listing);
  const element = card("Time in each regime", [every, button], halves, legend, note);
  element.classList.add("usage");

  function draw(usage, { seconds, text }) {
    const timed = stream.timed && sum(usage, "seconds");
    const [measure, unit] = timed ? ["seconds", 3600] : ["samples", 1];
    const amount = (value) => (timed ? `${hours(value)} h` : plural(value, "sample"));
    const regimes = regimesOf(stream, usage, measure);
    const starts = [...new Set(usage.map(({ start }) => start))];
    const place = (start) => Math.round((start - starts[0]) / seconds);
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
        marker: {
          color: colourOf(look),
          line: { width: starts.length > 100 ? 0 : 0.5, color: colour("--card") },
        },
        hovertext: parts.map(
          ([start, value]) => `${plain(name)}<br>${named(start, text)}: ${amount(value)}`,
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
      const ticktext = ticks.map((start) => named(start, text));
      const range = [Math.min(0, newest - 4) - 0.6, newest + 0.6];
      return {
        traces: regimes.map(bars),
        layout: {
          barmode: "stack",
          dragmode: false,
          xaxis: { range, showgrid: false, tickvals: ticks.map(place), ticktext },
          yaxis: { title: timed ? "Hours" : "Samples" },
        },
      };
    });
  }

  async function read() {
    const [{ version }, window, period] = [stream.state, span.window(), PERIODS[every.value]];
    // A span such as the last hour moves with each sample, and is still the same choice.
    const moving = window.since != null && window.until == null;
    const chosen = moving ? Math.round(stream.latestTime - window.since) : window;
    const asked = JSON.stringify([every.value, stream.revision, chosen]);
    const fresh = version === last.version || performance.now() - last.time < REREAD_MS;
    if (asked === last.asked && fresh) return;
    const times = await timesOf(stream, window, every.value);
    const query = { every: every.value, timezone, by: "label", ...times };
    const report = await get(`${stream.path}/usage`, { ...query, limit: MOST_ROWS });
    fill(listing, reportTable(stream, report, period.text));
    const cut = report.next != null || report.usage.length + report.silence.length > MOST_LISTED;
    note.textContent = `Time zone: ${timezone}.${cut ? " The CSV file has more rows." : ""}`;
    await draw(report.usage, period);
    last = { asked, query, version, time: performance.now() };
  }

  return { element, read };
}
