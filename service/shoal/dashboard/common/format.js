// Numbers and times as people read them.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const abridged = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const timeOfDay = new Intl.DateTimeFormat([], { timeStyle: "medium", hourCycle: "h23" });
const date = new Intl.DateTimeFormat([], { dateStyle: "medium" });
const dateAndTime = new Intl.DateTimeFormat([], {
  dateStyle: "medium",
  timeStyle: "medium",
  hourCycle: "h23",
});
const NOTHING = "–";

export const count = (value) => whole.format(value);

export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** Three significant digits, or as many more as it takes to show a difference of `resolution`. */
export function number(value, resolution) {
  if (value == null || !Number.isFinite(value)) return NOTHING;
  const size = Math.abs(value);
  const needed = resolution > 0 ? Math.ceil(Math.log10(size / resolution)) + 1 : 0;
  const digits = Math.min(15, Math.max(3, needed));
  if (size && (size < 1e-4 || size >= 1e12)) return value.toExponential(digits - 1);
  return size >= 10 ** (digits - 1) || !size ? count(value) : value.toPrecision(digits);
}

/** As in 481M, where the size matters and the digits do not. */
export const compact = (value) =>
  value >= 1e5 && value < 1e15 ? abridged.format(value) : number(value);

export function percent(share) {
  if (share == null) return NOTHING;
  return `${(100 * share).toFixed(share >= 0.0005 && share < 0.0995 ? 1 : 0)}%`;
}

export const rate = (perSecond) =>
  `${perSecond < 1 ? Number(perSecond.toFixed(2)) : number(perSecond)}/s`;

const UNITS = [
  [86400, "d"],
  [3600, "h"],
  [60, "min"],
  [1, "s"],
];

export function ago(seconds) {
  if (seconds == null || Number.isNaN(new Date(seconds * 1000).valueOf())) return NOTHING;
  const past = Date.now() / 1000 - seconds;
  if (past < -60 || past > 30 * 86400) return date.format(seconds * 1000);
  if (past < 4) return "now";
  const [length, unit] = UNITS.find(([length]) => past >= length);
  return `${Math.floor(past / length)} ${unit} ago`;
}

/** A length of time in its two largest units, as in "2 h 5 min". */
export function duration(seconds) {
  const place = UNITS.findIndex(([length]) => seconds >= length);
  if (place < 0) return `${Number(Math.max(seconds, 0).toPrecision(2))} s`;
  const [[length, unit], [part, smaller] = []] = UNITS.slice(place);
  const rest = Math.floor((seconds % length) / part);
  return `${count(Math.floor(seconds / length))} ${unit}${rest ? ` ${rest} ${smaller}` : ""}`;
}

/** The time of day, after the date unless that is today. */
export function clock(seconds) {
  const moment = new Date(seconds * 1000);
  if (Number.isNaN(moment.valueOf())) return NOTHING;
  const today = moment.toDateString() === new Date().toDateString();
  return (today ? timeOfDay : dateAndTime).format(moment);
}

/** From one moment to another, with a date that they share said once. */
export function period(start, end) {
  const [from, to] = [start, end].map((seconds) => new Date(seconds * 1000));
  if (Number.isNaN(from - to)) return NOTHING;
  if (from.toDateString() === to.toDateString())
    return `${clock(start)} to ${timeOfDay.format(to)}`;
  return `${dateAndTime.format(from)} to ${dateAndTime.format(to)}`;
}

export const shorten = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

export const sentence = (text) => text[0].toUpperCase() + text.slice(1).replace(/\.?$/, ".");
