// Telling the user how an action went, and asking before one that cannot be undone.

import { Problem } from "./api.js";
import { h } from "./dom.js";

const TOAST_MS = 6000;

export function toast(text, kind = "good") {
  const element = h(`p.toast.${kind}`, text);
  document.getElementById("toasts").replaceChildren(element);
  setTimeout(() => element.remove(), kind === "good" ? TOAST_MS : 2 * TOAST_MS);
}

/** An event handler that shows what the service refuses, and ignores events while it runs. */
export function action(work) {
  let busy = false;
  return async (...given) => {
    if (given[0]?.type === "submit") given[0].preventDefault();
    if (busy) return;
    busy = true;
    try {
      await work(...given);
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      toast(error.message, "bad");
    } finally {
      busy = false;
    }
  };
}

export function confirmed(question, consequence, verb) {
  const buttons = [h("button", "Cancel"), h("button.primary", { value: "yes" }, verb)];
  const form = h("form.tools", { method: "dialog" }, buttons);
  const about = { "aria-label": question };
  const dialog = h("dialog.card.prompt", about, h("h1", question), h("p", consequence), form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}
