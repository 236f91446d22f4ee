// One route of the reference: what it takes, what it answers, and a form to try it.

import { h } from "../common/dom.js";
import { fieldRow, fields, folded, prose } from "./fields.js";
import { trial } from "./trial.js";

const JSON_TYPE = "application/json";

function details(description, route) {
  const { parameters = [], requestBody, responses, security } = route;
  const role = security?.[0].key[0];
  const parameter = (each) =>
    fieldRow(
      description,
      each.name,
      { description: each.description, ...each.schema },
      each.required,
    );
  const places = [...Map.groupBy(parameters, (each) => each.in)];
  const body = requestBody?.content[JSON_TYPE];
  const successes = Object.entries(responses).filter(([status]) => status < 400);
  const answer = ([status, { content, description: meaning }]) => [
    h("h3", `Answer ${status}`),
    content?.[JSON_TYPE] ? fields(description, content[JSON_TYPE].schema) : h("p.note", meaning),
  ];
  return h(
    "div.operation",
    h(
      "div.stack",
      h("p", prose(route.description)),
      role && h("p.note", "Where keys are in use, it needs the ", h("code", role), " role."),
      places.map(([place, some]) => [
        h("h3", `In the ${place}`),
        h("dl.fields", some.map(parameter)),
      ]),
      requestBody && [h("h3", "Body"), h("p.note", Object.keys(requestBody.content).join(", "))],
      body && fields(description, body.schema),
      successes.map(answer),
    ),
    trial(description, route, body),
  );
}

export function operation(description, route) {
  const summary = [
    h(`span.method.${route.method.toLowerCase()}`, route.method),
    h("code", route.path),
    h("span.note", prose(route.description?.split(/(?<=\.)\s/)[0] ?? route.summary)),
  ];
  return folded(summary, () => details(description, route), { id: route.operationId });
}
