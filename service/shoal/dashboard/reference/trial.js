// Sending a request from the reference.

import { send } from "../common/api.js";
import { curl } from "../common/curl.js";
import { h } from "../common/dom.js";
import { shorten } from "../common/format.js";
import { keyForm } from "../common/key.js";
import { action, confirmed } from "../common/notices.js";
import { field } from "../common/parts.js";
import { variants } from "../common/schema.js";

const LONGEST_ANSWER = 20_000;

function exampleOf(description, { schema, examples = {} }) {
  const given = Object.values(examples)[0]?.value ?? schema.examples?.[0];
  if (given) return given;
  const [{ examples: own, properties = {} } = {}] = variants(description, schema);
  const shown = Object.entries(properties).filter(([, each]) => each.examples);
  return own?.[0] ?? Object.fromEntries(shown.map(([name, each]) => [name, each.examples[0]]));
}

export function trial(description, { method, path, parameters = [] }, body) {
  const inPath = parameters.filter((each) => each.in === "path");
  const inputs = new Map(
    inPath.map(({ name, schema }) => [
      name,
      h("input", { required: true, value: schema.examples?.[0] }),
    ]),
  );
  const inQuery = parameters.find((each) => each.in === "query");
  const query = h("input", { placeholder: inQuery && `${inQuery.name}=…` });
  const text =
    body &&
    h("textarea", { rows: 5, spellcheck: "false" }, JSON.stringify(exampleOf(description, body)));
  const [line, answer] = [h("div"), h("div.stack", { role: "status" })];

  const target = () =>
    path.replace(
      /\{(\w+)\}/g,
      (_, name) => encodeURIComponent(inputs.get(name).value) || name.toUpperCase(),
    ) + (query.value && `?${query.value}`);

  function showCommand() {
    line.replaceChildren(curl(method, target(), text?.value));
  }

  const onsubmit = action(async () => {
    if (
      method === "DELETE" &&
      !(await confirmed(`DELETE ${target()}?`, "This is sent to the live service.", "Send"))
    )
      return;
    const { response, text: reply } = await send(method, target(), text?.value);
    const isJson = response.headers.get("Content-Type")?.includes("json");
    const shown = isJson ? JSON.stringify(JSON.parse(reply), null, 2) : reply;
    answer.replaceChildren(
      h("b", `${response.status} ${response.statusText}`),
      response.status === 401
        ? keyForm("This service needs a key.")
        : h("pre", { tabindex: 0 }, shorten(shown, LONGEST_ANSWER)),
    );
  });

  showCommand();
  const form = h(
    "form.stack",
    { onsubmit, oninput: showCommand },
    h("h3", "Try it"),
    [...inputs].map(([name, input]) => field(name, input)),
    inQuery && field("Query", query),
    text && field("Body", text),
    line,
    h("button.primary", "Send"),
  );
  return h("div.stack", form, answer);
}
