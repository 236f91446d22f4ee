// The ways to give a verdict: buttons, a field for a label, and a key for each.

import { fill, h } from "../common/dom.js";

const QUICK_LABELS = 9;

/** `judge` takes `{ verdict }` or `{ label }`. */
export function verdictControls({ judge, skip, back }) {
  const keyed = (selector, key, text, onclick) =>
    h(
      selector,
      { type: "button", "aria-keyshortcuts": key, onclick },
      text,
      h("kbd", { "aria-hidden": "true" }, key),
    );
  const label = h("input", {
    list: "labels",
    required: true,
    maxlength: 200,
    pattern: ".*\\S.*",
    autocomplete: "off",
    placeholder: "What it really is…",
    "aria-label": "Label",
    "aria-keyshortcuts": "L",
    onkeydown: ({ key }) => key === "Escape" && label.blur(),
  });
  const onsubmit = (event) => {
    event.preventDefault();
    judge({ label: label.value.trim() });
    label.value = "";
    label.blur();
  };
  const [known, quick] = [h("datalist", { id: "labels" }), h("div.tools")];
  const backButton = keyed("button.quiet", "B", "Back", back);
  const element = h(
    "div.stack.verdicts",
    h(
      "div.tools",
      keyed("button.right", "R", "Right", () => judge({ verdict: "right" })),
      keyed("button.wrong", "W", "Wrong", () => judge({ verdict: "wrong" })),
      h("form", { onsubmit }, label, h("kbd", { "aria-hidden": "true" }, "L"), known),
      keyed("button.quiet", "S", "Skip", skip),
      backButton,
    ),
    quick,
  );

  function onKey(event) {
    if (!element.isConnected) return removeEventListener("keydown", onKey);
    if (
      event.ctrlKey ||
      event.metaKey ||
      event.altKey ||
      event.repeat ||
      event.target.matches("input")
    )
      return;
    const shortcut = `[aria-keyshortcuts="${CSS.escape(event.key.toUpperCase())}"]`;
    const control = element.querySelector(shortcut);
    if (!control?.checkVisibility()) return;
    event.preventDefault();
    if (control === label) label.focus();
    else control.click();
  }
  addEventListener("keydown", onKey);

  // A label keeps its digit while the tab is open, so that fingers can learn it.
  const labels = new Set();
  return {
    element,
    update(names, canGoBack) {
      for (const name of names) labels.add(name);
      backButton.disabled = !canGoBack;
      fill(
        known,
        [...labels].map((value) => h("option", { value })),
      );
      const button = (name, i) =>
        keyed("button", `${i + 1}`, h("bdi", name), () => judge({ label: name }));
      fill(quick, [...labels].slice(0, QUICK_LABELS).map(button));
    },
  };
}
