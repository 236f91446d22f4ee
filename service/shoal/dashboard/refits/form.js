// Starting a refit. The methods and their options are read from the API's own description.

import { needing, whyDisabled } from "../common/access.js";
import { fill, h } from "../common/dom.js";
import { sentence } from "../common/format.js";
import { action } from "../common/notices.js";
import { card, field, select } from "../common/parts.js";
import { readDescription, variants } from "../common/schema.js";

const NOT_OPTIONS = new Set(["method", "k", "window", "adopt"]);
const NAMES = {
  auto: "Automatic",
  em: "Gaussian mixture (EM)",
  mst: "Spanning tree",
  kmeans: "k-means",
  fuzzy: "Fuzzy k-means",
  single: "Single linkage",
  complete: "Complete linkage",
  average: "Average linkage",
  centroid: "Centroid linkage",
  dbscan: "DBSCAN",
  hdbscan: "HDBSCAN",
};

export const methodName = (method) => NAMES[method] ?? method[0].toUpperCase() + method.slice(1);

/** A control for a number, a switch or a choice. Lists, such as starting centres, are for the API. */
function control(description, name, schema) {
  const [{ type, enum: choices, minimum: min, maximum: max }] = variants(description, schema);
  if (choices)
    return select({ name }, [
      ["", schema.default ? `${schema.default} (default)` : "Automatic"],
      ...choices.map((choice) => [choice, choice]),
    ]);
  if (type === "boolean") return h("input", { name, type: "checkbox", checked: schema.default });
  if (type !== "integer" && type !== "number") return null;
  const step = type === "integer" ? 1 : "any";
  return h("input", {
    name,
    type: "number",
    step,
    min,
    max,
    placeholder: schema.default ?? "Automatic",
  });
}

/** Undefined for a control that is left at its default. */
function valueOf({ type, value, checked, defaultChecked }) {
  if (type === "checkbox") return checked === defaultChecked ? undefined : checked;
  if (value === "") return undefined;
  return type === "number" ? Number(value) : value;
}

export function refitForm(start) {
  let description;
  const schemas = new Map();
  const method = h("select", { name: "method", onchange: showOptions });
  const summary = h("small");
  const k = h("input", { name: "k", type: "number", min: 1, placeholder: "Automatic" });
  const last = h("input", { name: "last", type: "number", min: 2, placeholder: "All" });
  const options = h("div.stack");
  const problem = h("p.problem", { role: "alert" });
  // The browser's own check says nothing about a field that is folded away.
  const form = h(
    "form.stack",
    { novalidate: true },
    needing(
      "admin",
      field("Method", method),
      summary,
      h("div.pair", field("Clusters", k), field("Last samples", last)),
      h("details", h("summary", "Options"), options),
      problem,
      h("button.primary", "Start refit"),
    ),
    whyDisabled("admin"),
  );

  function complain(input, text) {
    fill(problem, text);
    input?.closest("details")?.setAttribute("open", "");
    input?.focus();
  }

  form.onsubmit = action(
    () => {
      fill(problem);
      const inputs = [...form.elements].filter(({ name }) => name);
      const bad = inputs.find(({ validity }) => !validity.valid);
      if (bad)
        return complain(bad, `${bad.labels[0].firstChild.textContent}: ${bad.validationMessage}`);
      const { last, ...request } = Object.fromEntries(inputs.map((it) => [it.name, valueOf(it)]));
      return start({ ...request, window: { last } });
    },
    ({ field, detail }) => {
      const input = form.elements[field];
      complain(input, input ? detail : sentence(detail));
    },
  );

  function showOptions() {
    const schema = schemas.get(method.value);
    fill(summary, schema.description?.split("\n\n")[0].replaceAll("`", ""));
    const fields = Object.entries(schema.properties).flatMap(([name, property]) => {
      const input = !NOT_OPTIONS.has(name) && control(description, name, property);
      return input ? [field(name, input, property.description?.replaceAll("`", ""))] : [];
    });
    options.replaceChildren(...fields);
    fill(problem);
  }

  return {
    element: card("New refit", null, form),
    async load() {
      if (description) return;
      description = await readDescription();
      const { content } = description.paths["/v1/streams/{stream}/refits"].post.requestBody;
      for (const schema of variants(description, content["application/json"].schema)) {
        schemas.set(schema.properties.method.default, schema);
      }
      fill(
        method,
        [...schemas.keys()].map((value) => h("option", { value }, methodName(value))),
      );
      method.value = schemas.has("auto") ? "auto" : "ward";
      showOptions();
    },
  };
}
