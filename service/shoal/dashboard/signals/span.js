// Choosing the span that the live tab shows: the newest samples, or any span at all.

import { h } from "../common/dom.js";
import { count } from "../common/format.js";
import { select } from "../common/parts.js";

const SAMPLES = [300, 2000, 10_000, 100_000];
const SECONDS = { hour: 3600, day: 86400, week: 7 * 86400, month: 30 * 86400 };
const SPANS = new Map([
  ...SAMPLES.map((last) => [`Last ${count(last)} samples`, () => ({ last })]),
  ...Object.entries(SECONDS).map(([name, length]) => [
    `Last ${name}`,
    (latest) => ({ since: Math.max(0, latest - length) }),
  ]),
  ["Everything", () => ({})],
]);
const FIRST = "Last 2,000 samples";
const CHOSEN = "From … to …";

/** As a datetime-local input holds it. */
function localText(seconds) {
  const moment = new Date(1000 * seconds);
  const local = new Date(moment - 60_000 * moment.getTimezoneOffset());
  return local.toJSON()?.slice(0, 19) ?? "";
}

export function spanPicker(stream, onchange) {
  let fixed = null;
  let scale;

  function fix(window) {
    fixed = window;
    menu.value = CHOSEN;
    dates.hidden = !("since" in window);
    [from.value, to.value] = [window.since, window.until].map(localText);
    onchange();
  }
  /** Move each end by a share of the span. */
  const stretch = (early, late) => () =>
    scale && fix(scale.window(scale.valueAt(early), scale.valueAt(1 + late)));

  const menu = select(
    { "aria-label": "Span" },
    [...SPANS.keys(), CHOSEN].map((name) => [name, name]),
  );
  menu.value = FIRST;
  menu.onchange = () => {
    if (menu.value === CHOSEN) return stretch(0, 0)();
    fixed = null;
    dates.hidden = true;
    onchange();
  };
  const [from, to] = ["From", "To"].map((name) =>
    h("input", { type: "datetime-local", step: 1, "aria-label": name }),
  );
  from.onchange = to.onchange = () => {
    const [since, until] = [from, to].map(({ value }) => Date.parse(value) / 1000);
    if (!(since >= 0 && since < until)) return;
    fixed = { since, until };
    onchange();
  };
  const dates = h("span.tools", { hidden: true }, from, to);
  const button = (sign, name, onclick) =>
    h("button", { "aria-label": name, title: name, onclick }, sign);

  return {
    controls: [
      dates,
      menu,
      h(
        "span.tools",
        button("‹", "Earlier", stretch(-0.5, -0.5)),
        button("−", "Zoom out", stretch(-0.5, 0.5)),
        button("›", "Later", stretch(0.5, 0.5)),
      ),
    ],
    fix,
    /** The span as the API takes it. The last hour of a logger's old file is the file's own. */
    window() {
      return fixed ?? SPANS.get(menu.value)?.(stream.latestTime) ?? {};
    },
    /** The axis for an answer of GET /readings: a chosen span stays as wide as it was asked. */
    frame(readings) {
      if (!fixed) return readings;
      const { since: start, until: end, from_seq: start_seq, to_seq: end_seq } = fixed;
      if (start_seq != null) return { timed: false, start_seq, end_seq };
      return readings.timed ? { timed: true, start, end } : readings;
    },
    shows: (shown) => (scale = shown),
  };
}
