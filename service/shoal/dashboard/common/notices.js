// Telling the user how an action went, and asking before one that is hard to undo.

import { Problem } from "./api.js";
import { h } from "./dom.js";
import { allSaved } from "./outbox.js";

const TOAST_MS = 6000;

/** The second click of a double click may land on a control that the first one put there. */
const isRepeat = (event) => event?.type === "click" && event.detail > 1;

export function toast(text, kind = "good") {
  const element = h(`p.toast.${kind}`, text);
  document.getElementById("toasts").replaceChildren(element);
  setTimeout(() => element.remove(), kind === "good" ? TOAST_MS : 2 * TOAST_MS);
}

/** An event handler that runs once at a time, after what is unsaved, and shows what is refused. */
export function action(work, report = ({ message }) => toast(message, "bad")) {
  let busy = false;
  return async (event) => {
    if (event?.type === "submit") event.preventDefault();
    if (busy || isRepeat(event)) return;
    busy = true;
    try {
      await allSaved();
      await work(event);
    } catch (error) {
      if (!(error instanceof Problem)) throw error;
      report(error);
    } finally {
      busy = false;
    }
  };
}

/** Whether the user agrees. `content` is elements, or strings that each become a paragraph. */
export function confirmed(question, verb, ...content) {
  const buttons = [h("button", "Cancel"), h("button.primary", { value: "yes" }, verb)];
  const onclick = (event) => isRepeat(event) && event.preventDefault();
  const dialog = h(
    "dialog.card.prompt",
    { "aria-label": question },
    h("h1", question),
    content.map((part) => (part && typeof part === "string" ? h("p", part) : part)),
    h("form.tools", { method: "dialog", onclick }, buttons),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}
