// The fleet at a glance, the most abnormal stream first, or how to make the first.

import { get, serviceUrl, streamPath } from "./common/api.js";
import { command, curlPost } from "./common/curl.js";
import { fill, h, keyedList } from "./common/dom.js";
import { ago, clock, count, number, percent, plural, rate } from "./common/format.js";
import { empty, select, table } from "./common/parts.js";
import { KINDS } from "./live/alarms.js";
import { refresh } from "./polling.js";

const PAGE = 50;
const FLOWING_SECONDS = 30;

export const streamLink = (name, ...rest) =>
  ["#/streams", encodeURIComponent(name), ...rest].join("/");

export function pushCommand(name, features = []) {
  const sample = features.length
    ? Object.fromEntries(features.map((feature) => [feature, 0]))
    : { temperature: 21.5, vibration: 0.4 };
  return curlPost(`${streamPath(name)}/samples`, sample);
}

export function pulse({ last_arrival }) {
  const flowing = Date.now() / 1000 - last_arrival < FLOWING_SECONDS;
  return h(flowing ? "i.pulse.flowing" : "i.pulse", { title: flowing ? "Receiving" : "Silent" });
}

const ORDERS = [
  ["score", "Most abnormal"],
  ["last_arrival", "Last arrival"],
  ["name", "By name"],
];

function status({ alarm, alarm_kind, score, has_baseline }) {
  if (alarm) return h("span.tag.bad", KINDS[alarm_kind]);
  if (!has_baseline) return h("small", { title: "Alarms need a baseline" }, "No baseline");
  return score == null
    ? h("span.tag", { title: "Scoring starts with the next sample" }, "Baseline set")
    : h("span.tag.good", "Normal");
}

function regime({ cluster, label, since }) {
  if (since == null) return "–";
  return [h("bdi", label ?? `Cluster ${cluster}`), h("small", ` since ${clock(since)}`)];
}

/** A title that starts with "#" is over numbers. */
const COLUMNS = {
  Status: status,
  Regime: regime,
  "#Score": (stream) => number(stream.score),
  "#Novel": (stream) => percent(stream.novel_rate),
  "#Clusters": (stream) => count(stream.clusters),
  "#Samples": (stream) => count(stream.samples_seen),
  "#Rate": (stream) => rate(stream.rate),
  "#Last arrival": (stream) => ago(stream.last_arrival),
};

function streamRow({ name }) {
  const sign = h("span");
  const link = h("a", { href: streamLink(name) }, name);
  const cells = Object.keys(COLUMNS).map((title) =>
    title[0] === "#" ? h("td.number", { "data-title": title.slice(1) }) : h("td.words"),
  );
  const element = h("tr", h("th", { scope: "row" }, sign, link), cells);
  return {
    element,
    update(stream) {
      element.classList.toggle("alarming", stream.alarm);
      fill(sign, pulse(stream));
      Object.values(COLUMNS).forEach((text, i) => fill(cells[i], text(stream)));
    },
  };
}

export function streamsView() {
  let pages = []; // what each page after the first comes after
  let following = null;
  const turnTo = (wanted) => {
    pages = wanted;
    refresh();
  };

  const search = h("input", {
    type: "search",
    maxlength: 200,
    placeholder: "Find a stream",
    "aria-label": "Find streams by any part of their name",
    oninput: () => turnTo([]),
  });
  const order = select({ "aria-label": "Order of streams", onchange: () => turnTo([]) }, ORDERS);
  const total = h("span.note");
  const previous = h("button", { onclick: () => turnTo(pages.slice(0, -1)) }, "Previous");
  const next = h("button", { onclick: () => turnTo([...pages, following]) }, "Next");
  const pager = h("div.tools", previous, next);
  const body = h("tbody");
  const setRows = keyedList(body, ({ name }) => name, streamRow);
  const unmatched = h("p.note", "No stream's name holds that.");
  const headings = ["Stream", ...Object.keys(COLUMNS)];
  const list = h(
    "div.stack",
    { hidden: true },
    h("div.heading", h("h1", "Streams"), total, h("div.tools", search, order)),
    h("div.card.streams", table(headings, body), unmatched),
    pager,
    h("details", h("summary", "Add a stream"), pushCommand("pump")),
  );
  const welcome = empty(
    "No streams yet",
    h("p", "Send one reading. Shoal makes the stream, answers with a cluster, and shows it here."),
    pushCommand("pump"),
    h("p", "Or send a whole file:"),
    command(`shoal push pump readings.csv --url ${serviceUrl}`),
  );
  welcome.hidden = true;

  return {
    element: h("div.narrow", list, welcome),
    async refresh() {
      const query = {
        q: search.value.trim(),
        order: order.value,
        after: pages.at(-1),
        limit: PAGE,
      };
      const page = await get("/v1/streams", query);
      following = page.next;
      setRows(page.streams);
      fill(total, plural(page.total, "stream"), query.q && " found");
      list.hidden = !page.streams.length && !query.q && !query.after;
      welcome.hidden = !list.hidden;
      unmatched.hidden = page.streams.length > 0;
      previous.disabled = !pages.length;
      next.disabled = !following;
      pager.hidden = previous.disabled && next.disabled;
    },
  };
}
