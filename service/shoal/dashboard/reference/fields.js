// A schema as a list of its fields. Nested ones are drawn when they are opened.

import { h } from "../common/dom.js";
import { number } from "../common/format.js";
import { resolve, variants } from "../common/schema.js";

const BOUNDS = { minimum: "≥", exclusiveMinimum: ">", maximum: "≤", exclusiveMaximum: "<" };
const UNBOUNDED = 1e15;

/** Text in which backticks mark code. */
export const prose = (text = "") =>
  text.split("`").map((part, i) => (i % 2 ? h("code", part) : part));

export function folded(summary, content, attributes = {}) {
  const element = h("details", attributes, h("summary", summary));
  element.addEventListener("toggle", () => element.append(content()), { once: true });
  return element;
}

function typeOf(description, schema) {
  const one = (each) => {
    const choices = each.enum ?? (each.const && [each.const]);
    if (choices) return choices.map((choice) => JSON.stringify(choice)).join(" | ");
    if (each.type !== "array") return each.name ?? [each.type ?? "any"].flat().join(" | ");
    const items = each.prefixItems ?? [each.items ?? {}];
    return `[${items.map((item) => typeOf(description, item)).join(", ")}]`;
  };
  return [...new Set(variants(description, schema).map(one))].join(" | ");
}

/** The objects that a schema may be or hold in a list. */
function objectsIn(description, schema) {
  return variants(description, schema).flatMap((each) =>
    each.items ? objectsIn(description, each.items) : each.properties ? [each] : [],
  );
}

export function fieldRow(description, name, schema, required) {
  const [first = {}] = variants(description, schema);
  const bounds = Object.entries(BOUNDS)
    .filter(([key]) => Math.abs(first[key]) < UNBOUNDED)
    .map(
      ([key, sign]) => `${sign} ${Number.isInteger(first[key]) ? first[key] : number(first[key])}`,
    );
  const initial = schema.default != null && `default ${JSON.stringify(schema.default)}`;
  const facts = [typeOf(description, schema), ...bounds, initial, required && "required"].filter(
    Boolean,
  );
  const nested =
    objectsIn(description, schema).length > 0 &&
    folded("Fields", () => fields(description, schema));
  const meaning = prose(resolve(description, schema).description);
  return h(
    "div.row",
    h("dt", h("code", name)),
    h("dd", h("small", facts.join(" · ")), h("p", meaning), nested),
  );
}

export function fields(description, schema) {
  const list = ({ properties, required = [] }) =>
    h(
      "dl.fields",
      Object.entries(properties).map(([name, each]) =>
        fieldRow(description, name, each, required.includes(name)),
      ),
    );
  const objects = objectsIn(description, schema);
  if (objects.length === 1) return list(objects[0]);
  return h(
    "div",
    objects.map((each) =>
      folded(each.name ?? "Object", () => h("div", h("p", prose(each.description)), list(each))),
    ),
  );
}
