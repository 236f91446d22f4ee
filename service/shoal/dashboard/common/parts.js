// Pieces that several views are made of.

import { h } from "./dom.js";

export function card(title, tools, ...content) {
  return h("section.card", h("header", h("h2", title), tools && h("div.tools", tools)), content);
}

export function figure(name, value, hint) {
  return h("div.figure", { title: hint }, h("dt", name), h("dd", value));
}

export function field(name, control, hint) {
  return h("label.field", h("span", name), control, hint && h("small", hint));
}

/** `options` are pairs of a value and its text. */
export function select(attributes, options) {
  return h(
    "select",
    attributes,
    options.map(([value, text]) => h("option", { value }, text)),
  );
}

/** A heading that starts with "#" is over numbers. */
export function table(headings, body) {
  const cell = (text) =>
    h(text[0] === "#" ? "th.number" : "th", { scope: "col" }, text.replace(/^#/, ""));
  return h("table", h("thead", h("tr", headings.map(cell))), body);
}

export function empty(title, ...explanation) {
  return h("div.empty", h("h2", title), explanation);
}
