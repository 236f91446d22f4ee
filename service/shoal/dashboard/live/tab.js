// The live tab: map, clusters, timeline and events, all from one look at the recent samples.

import { Problem, call } from "../common/api.js";
import { h } from "../common/dom.js";
import { count } from "../common/format.js";
import { card, select } from "../common/parts.js";
import { refresh } from "../polling.js";
import { clusterTable } from "./clusters.js";
import { eventLog } from "./events.js";
import { streamMap } from "./map.js";
import { projectionPicker } from "./projections.js";
import { timeline } from "./timeline.js";

const SPANS = [300, 2000, 10_000, 100_000];

export function liveTab(stream) {
  let plane; // the latest answer of /map
  let drawnState;
  let paused = false;
  let outdated = true;

  const reread = () => {
    outdated = true;
    refresh();
  };
  const selection = () => ({ window: { last: Number(span.value) } });
  const drawMap = () => map.draw(picker.plane ?? plane, table.selected);

  const span = select(
    { "aria-label": "Samples shown", onchange: () => (picker.restart(), reread()) },
    SPANS.map((size) => [size, `Last ${count(size)}`]),
  );
  span.value = SPANS[1];
  const pause = h("button", "Pause");
  pause.onclick = () => {
    paused = !paused;
    pause.textContent = paused ? "Resume" : "Pause";
    refresh();
  };

  const map = streamMap(stream);
  const picker = projectionPicker(stream, selection);
  const table = clusterTable(stream, { onselect: drawMap, onchange: reread });
  const events = eventLog(stream);
  const lanes = timeline(stream);
  const mapCard = card("Map", [picker.control, span, pause], picker.note, map.element);
  mapCard.classList.add("map");

  async function readPlane(max_age) {
    // Two features are drawn as they are, so their axes need no steadying.
    const wide = stream.state.features.length > 2;
    const axes =
      wide && plane?.axes.origin.length === stream.state.features.length ? plane.axes : null;
    outdated = false;
    try {
      plane = await call("POST", `${stream.path}/map`, { ...selection(), axes, max_age });
    } catch (error) {
      if (!(error instanceof Problem && error.status === 409)) throw error;
      plane = null; // every stored sample has expired
    }
  }

  return {
    element: h("div.live", mapCard, table.element, lanes.element, events.element),
    async refresh(maxAge) {
      table.update();
      const behind =
        stream.state !== drawnState || plane?.version !== stream.state.version || plane.turning;
      const reading = outdated || (behind && !paused);
      const [arrived] = await Promise.all([
        picker.check(),
        reading && readPlane(maxAge),
        events.read(),
      ]);
      if (arrived || (reading && !picker.plane)) await drawMap();
      if (reading) await lanes.draw(plane, events.all);
      if (reading) drawnState = stream.state;
      return picker.waiting ? 0.4 : undefined;
    },
  };
}
