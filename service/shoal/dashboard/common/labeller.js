// Who is giving verdicts. A labeller's verdict replaces only their own earlier one, so someone who
// gives no name still needs one that nobody else has.

import { h } from "./dom.js";
import { keep, recall } from "./storage.js";

const ITEM = "shoal.labeller";

const [random] = crypto.getRandomValues(new Uint32Array(1));
const guest =
  recall("guest", sessionStorage) ?? keep("guest", `guest-${random.toString(36)}`, sessionStorage);

export const labeller = () => localStorage.getItem(ITEM) || guest;

export function labellerInput() {
  const oninput = ({ target }) => localStorage.setItem(ITEM, target.value.trim());
  const value = localStorage.getItem(ITEM);
  return h("input", { value, placeholder: guest, maxlength: 200, oninput });
}
