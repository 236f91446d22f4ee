// Commands to paste into a shell.

import { serviceUrl } from "./api.js";
import { h } from "./dom.js";
import { storedKey } from "./key.js";

const quoted = (text) => (/^[\w:/.%-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

export function command(text) {
  const copy = async ({ target }) => {
    await navigator.clipboard.writeText(text);
    target.textContent = "Copied";
  };
  const button = navigator.clipboard && h("button", { type: "button", onclick: copy }, "Copy");
  return h("div.command", h("pre", text), button);
}

export function curl(method, path, body) {
  const implied = method === (body ? "POST" : "GET");
  const parts = [
    `curl ${implied ? "" : `-X ${method} `}${quoted(serviceUrl + path)}`,
    storedKey() && `-H "Authorization: Bearer $SHOAL_KEY"`,
    body && `-H 'Content-Type: application/json' \\\n  -d ${quoted(body)}`,
  ];
  return command(parts.filter(Boolean).join(" \\\n  "));
}
