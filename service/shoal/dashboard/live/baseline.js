// The baseline: what it takes as normal, and trying a span or a sensitivity before it is used.

import { needing } from "../common/access.js";
import { Problem, call } from "../common/api.js";
import { fill, h } from "../common/dom.js";
import { clock, count, period, plural } from "../common/format.js";
import { action, confirmed, toast } from "../common/notices.js";
import { table } from "../common/parts.js";
import { refresh } from "../polling.js";
import { digitsFor } from "./reasons.js";

const MOST_RANGES = 200;

const dryRun = (stream, body) => call("PUT", `${stream.path}/baseline?dry_run=true`, body);

const warningsOf = ({ warnings }) => warnings.map((warning) => h("p.note", h("b", "Thin baseline. "), warning));

/** Whether the user agreed. */
export async function setBaseline(stream, window, described) {
  const tried = await dryRun(stream, { window: { from_seq: 0, ...window } });
  const later = tried.to_seq < stream.state.samples_seen - 1;
  const agreed = await confirmed(
    "Make this the baseline?",
    "Make baseline",
    h("p", h("b", described)),
    "These samples say what is normal, and readings unlike them raise an alarm.",
    later && `The stored samples after them raise ${plural(tried.alarms.length, "alarm")}.`,
    ...warningsOf(tried),
    stream.state.baseline && "It replaces the present baseline, and what was accepted into it.",
  );
  if (!agreed) return false;
  const { samples } = await call("PUT", `${stream.path}/baseline`, { window });
  toast(`The baseline is ${plural(samples, "sample")}.`);
  refresh();
  return true;
}

function rangesOf({ by_regime, readings, totals }) {
  const cell = (normal) => {
    const show = normal && digitsFor(...normal);
    return h("td.number", normal ? [...new Set(normal.map(show))].join(" to ") : "not judged");
  };
  const row = ({ feature }, column) =>
    h(
      "tr",
      h("th", { scope: "row" }, h("bdi", feature), totals.includes(feature) && ", its rise"),
      by_regime.map((regime) => cell(regime.readings[column].normal)),
    );
  const sizes = by_regime.map(({ samples }) => h("td.number", samples ? count(samples) : "–"));
  const heading = ({ cluster, label }, regime) =>
    `#Regime ${regime}` + (cluster === null ? "" : ` (${label ?? `cluster ${cluster}`})`);
  return table(
    ["Reading", ...by_regime.map(heading)],
    h("tbody", readings.slice(0, MOST_RANGES).map(row), h("tr", h("th", "Samples"), sizes)),
  );
}

/** A slider whose alarms are drawn on the plot, through `stream.tried`, until it is used. */
function sensitivitySlider(stream, redraw) {
  const slider = h("input", { type: "range", min: -2, max: 2, step: 0.125 });
  const [value, outcome] = [h("b"), h("span", { role: "status" })];
  const chosen = () => Number((2 ** slider.value).toPrecision(2));
  let asking = false;

  function leave() {
    stream.tried = null;
    trying.hidden = true;
    redraw();
  }
  /** One request at a time, and the last for where the slider rests. */
  async function oninput() {
    trying.hidden = false;
    fill(value, chosen());
    if (asking) return;
    asking = true;
    try {
      for (let asked; asked !== chosen() && !trying.hidden; ) {
        const { alarms } = await dryRun(stream, { sensitivity: (asked = chosen()) });
        if (trying.hidden) break;
        stream.tried = alarms;
        fill(outcome, `It would have raised ${plural(alarms.length, "alarm")}.`);
        redraw();
      }
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      fill(outcome, error.message);
    } finally {
      asking = false;
    }
  }
  slider.oninput = oninput;
  const use = action(async () => {
    await call("PATCH", stream.path, { sensitivity: chosen() });
    toast(`The sensitivity is ${chosen()} from the next sample on.`);
    leave();
  });
  const trying = h(
    "div.tools",
    { hidden: true },
    outcome,
    needing("admin", h("button", { onclick: use }, "Use it")),
    h("button.quiet", { onclick: leave }, "Cancel"),
  );
  return {
    element: [needing("label", h("label.tools", "Sensitivity", slider, value)), trying],
    update({ baseline, settings: { sensitivity } }) {
      if (!baseline && !trying.hidden) leave();
      if (!trying.hidden) return;
      slider.value = Math.log2(sensitivity);
      fill(value, sensitivity);
    },
  };
}

export function baselinePanel(stream, redraw) {
  const useAll = h("button", "Use all stored samples");
  useAll.onclick = action(() => setBaseline(stream, {}, "All stored samples"));
  const remove = h("button.quiet", "Remove baseline");
  remove.onclick = action(async () => {
    const consequence = "Only rules raise alarms until there is a new one.";
    if (!(await confirmed("Remove the baseline?", "Remove", consequence))) return;
    await call("DELETE", `${stream.path}/baseline`);
    refresh();
  });
  const [about, warnings, ranges] = [h("span.note"), h("div"), h("div.scroll")];
  const slider = sensitivitySlider(stream, redraw);
  const details = h("details", { ontoggle: update }, h("summary", "Normal ranges"), ranges);
  const element = h(
    "div.stack.baseline",
    { hidden: true },
    h("div.tools", about, slider.element),
    warnings,
    details,
  );

  function update() {
    const { baseline } = stream.state;
    useAll.hidden = Boolean(baseline);
    remove.hidden = element.hidden = !baseline;
    slider.update(stream.state);
    if (!baseline) return;
    const { samples, start, end } = baseline;
    const when = end > start ? period(start, end) : clock(start);
    fill(about, `The baseline is ${plural(samples, "sample")}, from ${when}.`);
    fill(warnings, warningsOf(baseline));
    if (details.open) fill(ranges, rangesOf(baseline));
  }

  return { tools: needing("label", useAll, remove), element, update };
}
