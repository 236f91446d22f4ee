// One stream: its heading and gauges, and the tab that is open.

import { get, getIfChanged, streamPath } from "./common/api.js";
import { fill, h } from "./common/dom.js";
import { ago, count, percent, plural, rate } from "./common/format.js";
import { NO_LOOK, looksOf, swatch } from "./common/looks.js";
import { empty, figure } from "./common/parts.js";
import { liveTab } from "./live/tab.js";
import { refitsTab } from "./refits/tab.js";
import { reviewTab } from "./review/tab.js";
import { pulse, pushCommand, streamLink } from "./streams.js";

const RATE_SECONDS = 10;
const TABS = {
  live: ["Live", liveTab],
  review: ["Review", reviewTab],
  refits: ["Refits", refitsTab],
};

/** What the tabs know of their stream. */
class Stream {
  constructor(name) {
    this.name = name;
    this.path = streamPath(name);
  }

  async read(maxAge) {
    const state = await getIfChanged(`${this.path}?max_age=${maxAge}`, this.state);
    if (state === this.state) return;
    this.state = state;
    this.clusters = new Map(state.clusters.map((cluster) => [cluster.id, cluster]));
    this.looks = looksOf(this.name, state.clusters);
  }

  link(...rest) {
    return streamLink(this.name, ...rest);
  }

  lookOf(id) {
    return this.looks.get(id) ?? NO_LOOK;
  }

  nameOf(id) {
    return id == null || id < 0 ? "No cluster" : (this.clusters.get(id)?.label ?? `Cluster ${id}`);
  }

  chip(id) {
    return h("span.chip", swatch(this.lookOf(id)), h("bdi", this.nameOf(id)));
  }
}

/** Asks for the rate once, then carries its average on from the count, which costs no request. */
function rateMeter(name) {
  let last;
  return async ({ samples_seen }) => {
    const now = performance.now() / 1000;
    let rate;
    if (last && samples_seen >= last.samples_seen) {
      const seconds = now - last.now;
      const latest = (samples_seen - last.samples_seen) / seconds;
      rate = latest + (last.rate - latest) * Math.exp(-seconds / RATE_SECONDS);
    } else {
      rate = (await get("/v1/streams", { prefix: name, limit: 1 })).streams[0]?.rate ?? 0;
    }
    last = { now, samples_seen, rate };
    return rate;
  };
}

function gauges(state, perSecond) {
  const provisional = state.clusters.filter((cluster) => cluster.provisional).length;
  const settled = count(state.clusters.length - provisional);
  return [
    figure("Rate", rate(perSecond), "Samples a second, over about the last ten seconds"),
    figure("Samples", count(state.samples_seen)),
    figure("Clusters", [settled, provisional > 0 && h("small", ` +${count(provisional)} new`)]),
    figure("Novel", percent(state.novel_rate), "The share of about the last 200 samples"),
    figure("Drift", state.drift.toFixed(2), "How far clusters have lately moved, in their spreads"),
    figure("Last arrival", ago(state.last_arrival)),
  ];
}

function about({ settings, features, left_out }) {
  const passedOver = Object.entries(left_out).map(([name, why]) => `${name} (${why})`);
  return [
    h("span.tag", settings.algorithm),
    h("span.tag", { title: features.join(", ") }, plural(features.length, "feature")),
    passedOver.length > 0 &&
      h(
        "span.tag",
        { title: passedOver.join(", ") },
        `${plural(passedOver.length, "field")} left out`,
      ),
  ];
}

export function streamView(name, wanted, item) {
  const open = Object.hasOwn(TABS, wanted) ? wanted : "live";
  const stream = new Stream(name);
  const tab = TABS[open][1](stream, item);
  const [sign, tags, figures, waiting] = [h("span"), h("span.tools"), h("dl.figures"), h("div")];
  const links = Object.entries(TABS).map(([key, [title]]) =>
    h("a", { href: stream.link(key), "aria-current": key === open && "page" }, title),
  );
  const heading = h(
    "div.heading",
    h("h1", sign, name),
    tags,
    h("nav.tabs", { "aria-label": "Views" }, links),
  );
  const meter = rateMeter(name);
  tab.element.hidden = true;

  return {
    element: h("div.stack", heading, open === "live" && figures, waiting, tab.element),
    async refresh(maxAge) {
      await stream.read(maxAge);
      const { state } = stream;
      fill(sign, pulse(state));
      fill(tags, about(state));
      if (open === "live") fill(figures, gauges(state, await meter(state)));
      tab.element.hidden = !state.samples_seen;
      if (tab.element.hidden) {
        return fill(
          waiting,
          empty("Waiting for the first sample", pushCommand(name, state.features)),
        );
      }
      fill(waiting);
      return tab.refresh(maxAge);
    },
  };
}
