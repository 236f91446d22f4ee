// The axis that the signals and the timeline share: time, or the samples' numbers where their times
// do not tell them apart. Charts are drawn WIDTH wide and HEIGHT high, and stretched by the browser.

import { h } from "../common/dom.js";
import { clock, count, period } from "../common/format.js";

export const WIDTH = 1000;
export const HEIGHT = 100;

const [MINUTE, HOUR, DAY] = [60, 3600, 86400];
const TIME_STEPS = [
  ...[0.001, 0.01, 0.1, 0.5, 1, 2, 5, 15, 30],
  ...[1, 2, 5, 15, 30].map((minutes) => minutes * MINUTE),
  ...[1, 3, 6, 12].map((hours) => hours * HOUR),
  ...[1, 2, 7, 14, 28, 91, 364].map((days) => days * DAY),
];

export const svg = (...paths) =>
  h("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none" }, paths);

export class Scale {
  /** `readings` is an answer of GET /readings. */
  constructor(readings) {
    this.timed = readings.timed;
    [this.low, this.high] = this.extentOf(readings);
    if (this.low === this.high) [this.low, this.high] = [this.low - 1, this.high + 1];
  }

  /** Where something starts and ends: numbers, or columns of them. */
  extentOf({ start, end, start_seq, end_seq }) {
    return this.timed ? [start, end] : [start_seq, end_seq];
  }

  /** From 0 at the left edge to 1 at the right. */
  share(value) {
    return Math.min(1, Math.max(0, (value - this.low) / (this.high - this.low)));
  }

  valueAt(share) {
    return this.low + share * (this.high - this.low);
  }

  x(value) {
    return (WIDTH * this.share(value)).toFixed(1);
  }

  /** A path of full-height boxes. */
  boxes(starts, ends) {
    const box = (start, end) => `M${this.x(start)} 0H${this.x(end)}V${HEIGHT}H${this.x(start)}Z`;
    const shown = (start, end) => end >= this.low && start <= this.high;
    return starts.map((start, i) => (shown(start, ends[i]) ? box(start, ends[i]) : "")).join("");
  }

  /** The span between two values, as the API takes it. */
  window(from, to) {
    if (this.timed) return { since: from, until: to };
    return { from_seq: Math.max(0, Math.round(from)), to_seq: Math.max(0, Math.round(to)) };
  }

  name(value) {
    return this.timed ? clock(value) : `Sample ${count(value)}`;
  }

  nameSpan(from, to) {
    return this.timed ? period(from, to) : `Samples ${count(from)} to ${count(to)}`;
  }

  /** At most `most` round values, each with its text. */
  ticks(most) {
    const least = (this.high - this.low) / most;
    const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
    const steps = [...(this.timed ? TIME_STEPS : []), ...[1, 2, 5, 10].map((n) => n * power)];
    const step = steps.find((length) => length >= least);
    const zone = (value) => (this.timed && 60 * new Date(1000 * value).getTimezoneOffset()) || 0;
    const first = Math.ceil((this.low - zone(this.low)) / step);
    return Array.from({ length: most + 1 }, (_, i) => (first + i) * step)
      .map((local) => local + zone(local))
      .filter((value) => value >= this.low && value <= this.high)
      .map((value) => [value, this.timed ? tickText(value, step) : count(value)]);
  }
}

function tickText(seconds, step) {
  const moment = new Date(Math.round(1000 * seconds));
  const midnight = step >= MINUTE && !moment.getHours() && !moment.getMinutes();
  if (step >= DAY || midnight) {
    const year = step >= 28 * DAY ? "numeric" : undefined;
    return moment.toLocaleDateString([], { year, month: "short", day: "numeric" });
  }
  return moment.toLocaleTimeString([], {
    hourCycle: "h23",
    hour: "2-digit",
    minute: "2-digit",
    ...(step < MINUTE && { second: "2-digit" }),
    ...(step < 1 && { fractionalSecondDigits: 3 }),
  });
}
