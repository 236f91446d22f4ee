// The access key: asking for it and keeping it.

import { h } from "./dom.js";
import { field } from "./parts.js";

const ITEM = "shoal.key";
const button = document.getElementById("key");

export const storedKey = () => sessionStorage.getItem(ITEM) ?? localStorage.getItem(ITEM);

function store(key, remember) {
  for (const storage of [sessionStorage, localStorage]) storage.removeItem(ITEM);
  if (key) (remember ? localStorage : sessionStorage).setItem(ITEM, key);
  location.reload();
}

export function keyForm(reason) {
  const key = h("input", { type: "password", required: true, pattern: "\\s*[ -~]+\\s*" });
  const remember = h("input", { type: "checkbox" });
  const onsubmit = (event) => {
    event.preventDefault();
    store(key.value.trim(), remember.checked);
  };
  requestAnimationFrame(() => key.focus());
  return h(
    "form.card.prompt",
    { onsubmit },
    h("h1", "Enter a key"),
    h("p", reason),
    field("Key", key, "An admin makes one with: shoal keys create"),
    h("label.check", remember, "Remember it on this device"),
    h("button.primary", "Continue"),
  );
}

button.hidden = !storedKey();
button.onclick = () => store(null);
