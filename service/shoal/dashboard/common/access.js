// What the key allows, so that the page offers nothing that would be refused.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { changeKey } from "./key.js";

const NEEDS = { label: "This needs a key that may label.", admin: "This needs an admin key." };

let roles;

export const may = (role) => roles.includes(role);

export async function loadAccess() {
  if (roles) return;
  ({ roles } = await get("/v1/access"));
  if (may("label")) return;
  const change = h("button.link", { onclick: changeKey }, "Use another key");
  fill(document.getElementById("access"), h("p", "This key can look, but not change. ", change));
}

/** The controls, disabled unless the key has the role. */
export function needing(role, ...controls) {
  return h(
    "fieldset.contents",
    { disabled: !may(role), title: !may(role) && NEEDS[role] },
    controls,
  );
}

/** Says in words why `needing` has disabled something. */
export function whyDisabled(role) {
  const change = h("button.link", { type: "button", onclick: changeKey }, "Use another key");
  return !may(role) && h("p.note", `${NEEDS[role]} `, change);
}

/** Why the key is no use here, for a 401 or 403. */
export function refusal({ status, message }, key) {
  if (status === 401)
    return key ? "That key is wrong, or was revoked." : "This service needs a key.";
  return !roles && key ? "That key may send samples, but not look at them." : message;
}
