// Alarms in words, and the baseline that they are measured against.

import { needing } from "../common/access.js";
import { call, get } from "../common/api.js";
import { fill, h, keyedList } from "../common/dom.js";
import { clock, duration, number, period, plural } from "../common/format.js";
import { action, confirmed, toast } from "../common/notices.js";
import { card } from "../common/parts.js";
import { refresh } from "../polling.js";

const LISTED = 20;
const MOST_READINGS = 4;

export const KINDS = { abnormal: "Abnormal", stuck: "Stuck sensor", silent: "Silent" };

function explain({ feature, value, normal }, kind) {
  const [low, high] = normal ?? [];
  // With enough digits to show on which side of its range the value lies.
  const nearest = Math.min(Math.abs(value - low), Math.abs(value - high), high - low);
  const show = (reading) => number(reading, Math.max(nearest, (high - low) / 100));
  const name = h("b", h("bdi", feature));
  if (kind === "stuck") return h("span", name, ` is frozen at ${show(value)}`);
  const usual = normal && [" ", h("small", `(normal ${show(low)} to ${show(high)})`)];
  return h("span", name, ` is ${value == null ? "missing" : show(value)}`, usual);
}

function explanation({ kind, readings }, most) {
  if (kind === "silent") return "No samples arrived.";
  return readings.slice(0, most).map((reading) => explain(reading, kind));
}

function acceptButton(stream, { id, kind }, selector) {
  const onclick = action(async () => {
    const consequence =
      kind === "silent"
        ? "A silence of this length raises no alarm again."
        : "What was read during this alarm joins the baseline, and raises no alarm again.";
    if (!(await confirmed("Was this normal?", "Accept as normal", consequence))) return;
    await call("POST", `${stream.path}/alarms/${id}/accept`);
    toast("It is part of the baseline now.");
    refresh();
  });
  return needing("label", h(selector, { onclick }, "This is normal"));
}

/** The open alarms, for the top of the page. */
export function alarmBanner(stream) {
  const element = h("div.stack.alarms-open");
  const setRows = keyedList(
    element,
    ({ id }) => id,
    (first) => {
      const [since, why] = [h("small"), h("p.why")];
      const title = h("h2", { role: "alert" }, `Alarm: ${KINDS[first.kind].toLowerCase()}`);
      const text = h("div", h("div.tools", title, since), why);
      return {
        element: h("section", text, acceptButton(stream, first, "button")),
        update(alarm) {
          const peak = alarm.kind === "abnormal" && `, peak score ${number(alarm.peak)}`;
          fill(since, `since ${clock(alarm.start)}`, peak);
          fill(why, explanation(alarm, MOST_READINGS));
        },
      };
    },
  );
  return { element, update: () => setRows(stream.state.alarms) };
}

/** Whether the user agreed. */
export async function setBaseline(stream, window, described) {
  const agreed = await confirmed(
    "Make this the baseline?",
    "Make baseline",
    h("p", h("b", described)),
    "These samples say what is normal. From now on, readings unlike them raise an alarm.",
    stream.state.baseline && "It replaces the present baseline, and what was accepted into it.",
  );
  if (!agreed) return false;
  const { samples } = await call("PUT", `${stream.path}/baseline`, { window });
  toast(`The baseline is ${plural(samples, "sample")}.`);
  refresh();
  return true;
}

/** An alarm with as much again on either side, as the API takes a span. */
function around(stream, open) {
  const [{ timed }, alarm] = [stream, stream.soFar(open)];
  const [start, end] = timed ? [alarm.start, alarm.end] : [alarm.start_seq, alarm.end_seq];
  const margin = Math.max(end - start, 30);
  const [from, to] = [Math.max(0, start - margin), end + margin];
  return timed ? { since: from, until: to } : { from_seq: from, to_seq: to };
}

/** `onshow` gets a span around an alarm, as the API takes it. */
export function alarmList(stream, onshow) {
  let readAt;

  function row(first) {
    let alarm;
    const show = () => onshow(around(stream, alarm));
    const [when, why] = [h("small"), h("p.why")];
    const accept = acceptButton(stream, first, "button.link");
    const kind = h("b", KINDS[first.kind]);
    const tools = h("span.tools", h("button.link", { onclick: show }, "Show"), accept);
    return {
      element: h("li", h("div.tools", kind, when, tools), why),
      update(latest) {
        const { start, end, start_seq, end_seq, accepted } = (alarm = latest);
        kind.className = accepted ? "" : "problem";
        accept.hidden = accepted || !stream.state.baseline;
        const lasted =
          end > start ? duration(end - start) : plural(end_seq - start_seq + 1, "sample");
        const length = end == null ? "still on" : lasted;
        fill(when, `${clock(start)}, ${length}`, accepted && ", accepted");
        fill(why, explanation(alarm, 2));
      },
    };
  }

  const useAll = h("button", "Use all stored samples");
  useAll.onclick = action(() => setBaseline(stream, {}, "All stored samples"));
  const remove = h("button.quiet", "Remove baseline");
  remove.onclick = action(async () => {
    const consequence = "No alarm is raised until there is a new one.";
    if (!(await confirmed("Remove the baseline?", "Remove", consequence))) return;
    await call("DELETE", `${stream.path}/baseline`);
    refresh();
  });
  const [about, list] = [h("p.note"), h("ol.log.scroll", { "aria-label": "Alarms, newest first" })];
  const setRows = keyedList(list, ({ id }) => id, row);
  const none = h("p.note", { hidden: true }, "There has been no alarm.");
  const element = card("Alarms", needing("label", useAll, remove), about, none, list);
  element.classList.add("alarms");

  async function read() {
    const { baseline, alarms: open, version } = stream.state;
    useAll.hidden = Boolean(baseline);
    remove.hidden = !baseline;
    fill(
      about,
      baseline
        ? `The baseline is ${plural(baseline.samples, "sample")}, from ${baseline.end > baseline.start ? period(baseline.start, baseline.end) : clock(baseline.start)}.`
        : "Alarms need a baseline. Drag over a span of the signals in which the machine ran well.",
    );
    const change = open.length ? version : `${stream.revision} ${baseline?.accepted}`;
    if (readAt === change) return;
    const { alarms } = await get(`${stream.path}/alarms`, { last: LISTED });
    setRows(alarms.toReversed());
    none.hidden = !baseline || alarms.length > 0;
    readAt = change;
  }

  return { element, read };
}
