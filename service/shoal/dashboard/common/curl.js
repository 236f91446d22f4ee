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

export function curlPost(path, body) {
  const parts = [
    `curl ${quoted(serviceUrl + path)}`,
    storedKey() && `-H "Authorization: Bearer $SHOAL_KEY"`,
    "-H 'Content-Type: application/json'",
    `-d ${quoted(JSON.stringify(body))}`,
  ];
  return command(parts.filter(Boolean).join(" \\\n  "));
}
