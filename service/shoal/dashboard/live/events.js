// The stream's latest events, in words.

import { get } from "../common/api.js";
import { fill, h } from "../common/dom.js";
import { ago } from "../common/format.js";
import { card } from "../common/parts.js";

const KEPT = 100;
const LISTED = 30;

/** The pieces of a sentence. `show` gives what stands for a cluster. */
export function describeEvent({ kind, cluster, others, status }, show) {
  const ids = others?.length > 4 ? `${others.length} clusters` : `cluster ${others?.join(", ")}`;
  switch (kind) {
    case "birth":
      return [show(cluster), " appeared"];
    case "merge":
      return [show(cluster), ` took in ${ids}`];
    case "split":
      return [show(cluster), ` split from ${ids}`];
    case "retirement":
      return [show(cluster), " was retired"];
    case "label":
      return [show(cluster), " got its name"];
    case "refit":
      return [`A refit ${{ done: "finished", failed: "failed" }[status] ?? `was ${status}`}`];
    case "adoption":
      return ["A refit was adopted"];
    case "rollback":
      return ["The adoption was rolled back"];
    default:
      return [kind[0].toUpperCase() + kind.slice(1)];
  }
}

export function eventLog(stream) {
  const list = h("ol.events.scroll", { tabindex: 0, "aria-label": "Events, newest first" });
  const log = { element: card("Events", null, list), all: [], read };

  async function read() {
    const latest = stream.state.last_event;
    if (latest < log.all.at(-1)?.id) log.all = []; // another stream now has this name
    const after = Math.max(log.all.at(-1)?.id ?? 0, latest - KEPT);
    if (after < latest) {
      const { events } = await get(`${stream.path}/events`, { after, limit: latest - after });
      log.all = [...log.all, ...events].slice(-KEPT);
    }
    const item = (event) =>
      h(
        "li",
        h(
          "span",
          describeEvent(event, (id) => stream.chip(id)),
        ),
        h("time", ago(event.time)),
      );
    fill(list, log.all.slice(-LISTED).reverse().map(item));
  }

  return log;
}
