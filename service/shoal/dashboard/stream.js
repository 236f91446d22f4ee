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

const TABS = { live: ["Live", liveTab], review: ["Review", reviewTab], refits: ["Refits", refitsTab] };

/** What the tabs know of their stream. */
class Stream {
  constructor(name) {
    this.name = name;
    this.path = streamPath(name);
  }

  async read() {
    const state = await getIfChanged(this.path, this.state);
    if (state === this.state) return false;
    this.state = state;
    this.clusters = new Map(state.clusters.map((cluster) => [cluster.id, cluster]));
    this.looks = looksOf(this.name, state.clusters);
    return true;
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
      h("span.tag", { title: passedOver.join(", ") }, `${plural(passedOver.length, "field")} left out`),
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
  const heading = h("div.heading", h("h1", sign, name), tags, h("nav.tabs", { "aria-label": "Views" }, links));
  let perSecond = 0;
  tab.element.hidden = true;

  return {
    element: h("div.stack", heading, open === "live" && figures, waiting, tab.element),
    async refresh() {
      const changed = await stream.read();
      const { state } = stream;
      if (open === "live" && (changed || perSecond > 0.005)) {
        perSecond = (await get("/v1/streams", { prefix: name, limit: 1 })).streams[0]?.rate ?? 0;
      }
      fill(sign, pulse(state));
      fill(tags, about(state));
      fill(figures, gauges(state, perSecond));
      tab.element.hidden = !state.samples_seen;
      if (tab.element.hidden) {
        return fill(waiting, empty("Waiting for the first sample", pushCommand(name, state.features)));
      }
      fill(waiting);
      return tab.refresh();
    },
  };
}
