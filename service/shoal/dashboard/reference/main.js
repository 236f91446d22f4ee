// The API reference, drawn from /openapi.json.

import { h } from "../common/dom.js";
import { empty } from "../common/parts.js";
import { readDescription } from "../common/schema.js";
import { operation } from "./operation.js";

function reference(description) {
  const operations = Object.entries(description.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, about]) => ({
      ...about,
      path,
      method: method.toUpperCase(),
    })),
  );
  const groups = [...Map.groupBy(operations, ({ tags }) => tags[0])];
  const { title, version, summary } = description.info;
  const section = ([tag, some]) =>
    h(
      "section.stack",
      { id: tag },
      h("h2", tag),
      h(
        "div.card",
        some.map((each) => operation(description, each)),
      ),
    );
  return h(
    "div.reference",
    h(
      "nav",
      { "aria-label": "Resources" },
      groups.map(([tag]) => h("a", { href: `#${tag}` }, tag)),
    ),
    h(
      "div.stack",
      h(
        "div.heading",
        h("h1", `${title} API`),
        h("span.tag", version),
        h("a", { href: "openapi.json" }, "openapi.json"),
      ),
      h(
        "p",
        summary,
        " Errors are RFC 9457 problem documents, with the cause in ",
        h("code", "detail"),
        " and what to do in ",
        h("code", "remedy"),
        ".",
      ),
      groups.map(section),
    ),
  );
}

const failed = ({ message }) => empty("The reference cannot be shown", h("p", message));
document.querySelector("main").replaceChildren(await readDescription().then(reference, failed));

const linked = document.getElementById(location.hash.slice(1));
linked?.toggleAttribute("open", true);
linked?.scrollIntoView();
