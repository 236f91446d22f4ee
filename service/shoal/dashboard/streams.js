// Every stream at a glance, or how to make the first.

import { get, serviceUrl, streamPath } from "./common/api.js";
import { command, curl } from "./common/curl.js";
import { fill, h, keyedList } from "./common/dom.js";
import { ago, count, percent, rate } from "./common/format.js";
import { empty, table } from "./common/parts.js";
import { refresh } from "./polling.js";

const PAGE = 50;
const FLOWING_SECONDS = 30;

export const streamLink = (name, ...rest) =>
  ["#/streams", encodeURIComponent(name), ...rest].join("/");

export function pushCommand(name, features = []) {
  const sample = features.length
    ? Object.fromEntries(features.map((feature) => [feature, 0]))
    : { temperature: 21.5, vibration: 0.4 };
  return curl("POST", `${streamPath(name)}/samples`, JSON.stringify(sample));
}

export function pulse({ last_arrival }) {
  const flowing = Date.now() / 1000 - last_arrival < FLOWING_SECONDS;
  return h(flowing ? "i.pulse.flowing" : "i.pulse", { title: flowing ? "Receiving" : "Silent" });
}

const COLUMNS = {
  Rate: (stream) => rate(stream.rate),
  Samples: (stream) => count(stream.samples_seen),
  Clusters: (stream) => count(stream.clusters),
  Novel: (stream) => percent(stream.novel_rate),
  "Last arrival": (stream) => ago(stream.last_arrival),
};

function streamRow({ name, algorithm }) {
  const sign = h("span");
  const link = h("a", { href: streamLink(name) }, name);
  const cells = Object.keys(COLUMNS).map((title) => h("td.number", { "data-title": title }));
  return {
    element: h("tr", h("th", { scope: "row" }, sign, link, h("span.tag", algorithm)), cells),
    update(stream) {
      fill(sign, pulse(stream));
      Object.values(COLUMNS).forEach((text, i) => fill(cells[i], text(stream)));
    },
  };
}

export function streamsView() {
  let pages = []; // the name that each page after the first comes after
  let following = null;
  const turnTo = (wanted) => {
    pages = wanted;
    refresh();
  };

  const search = h("input", {
    type: "search",
    maxlength: 200,
    placeholder: "Name starts with…",
    "aria-label": "Find streams by the start of their name",
    oninput: () => turnTo([]),
  });
  const previous = h("button", { onclick: () => turnTo(pages.slice(0, -1)) }, "Previous");
  const next = h("button", { onclick: () => turnTo([...pages, following]) }, "Next");
  const pager = h("div.tools", previous, next);
  const body = h("tbody");
  const setRows = keyedList(body, ({ name, algorithm }) => `${name} ${algorithm}`, streamRow);
  const unmatched = h("p.note", "No stream's name starts with that.");
  const headings = ["Stream", ...Object.keys(COLUMNS).map((title) => `#${title}`)];
  const list = h(
    "div.stack",
    { hidden: true },
    h("div.heading", h("h1", "Streams"), search),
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
      const query = { prefix: search.value.trim(), after: pages.at(-1) ?? "", limit: PAGE };
      const page = await get("/v1/streams", query);
      following = page.next;
      setRows(page.streams);
      list.hidden = !page.streams.length && !query.prefix && !query.after;
      welcome.hidden = !list.hidden;
      unmatched.hidden = page.streams.length > 0;
      previous.disabled = !pages.length;
      next.disabled = !following;
      pager.hidden = previous.disabled && next.disabled;
    },
  };
}
