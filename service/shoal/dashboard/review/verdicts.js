// The ways to give a verdict: buttons, a field for a label, and a key for each.

import { fill, h } from "../common/dom.js";
import { keep, recall } from "../common/storage.js";

const DIGITS = 9;
const DOUBLE_TAP_MS = 350;

/** The label of each digit. It keeps its digit, unless it is out of use and another needs one. */
function assignDigits(stream, labels) {
  const digits = recall(`digits.${stream}`) ?? [];
  for (const label of labels) {
    if (digits.includes(label)) continue;
    const free =
      digits.length < DIGITS ? digits.length : digits.findIndex((old) => !labels.has(old));
    if (free >= 0) digits[free] = label;
  }
  return keep(`digits.${stream}`, digits);
}

/** `judge` takes `{ verdict }` or `{ label }`. */
export function verdictControls(stream, { judge, skip, back, cancel }) {
  let last = {};
  /** The second tap of a double tap would judge a sample that nobody has seen. */
  const say = (said) => (event) => {
    const tap = { said: JSON.stringify(said), time: event.timeStamp };
    if (event.detail === 2 || (tap.said === last.said && tap.time - last.time < DOUBLE_TAP_MS))
      return;
    last = tap;
    judge(said);
  };
  const keyed = (selector, key, text, onclick) =>
    h(
      selector,
      { type: "button", "aria-keyshortcuts": key, onclick },
      text,
      h("kbd", { "aria-hidden": "true" }, key.slice(0, 3)),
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
    const said = { label: label.value.trim() };
    label.value = "";
    label.blur();
    judge(said);
  };
  const [known, quick] = [h("datalist", { id: "labels" }), h("div.tools")];
  const skipButton = keyed("button.quiet", "S", "Skip", () => ((last = {}), skip()));
  const backButton = keyed("button.quiet", "B", "Back", () => ((last = {}), back()));
  const cancelButton = keyed("button", "Escape", "Cancel", cancel);
  const needSample = [
    h(
      "fieldset.contents",
      keyed("button.right", "R", "Right", say({ verdict: "right" })),
      keyed("button.wrong", "W", "Wrong", say({ verdict: "wrong" })),
      h("form", { onsubmit }, label, h("kbd", { "aria-hidden": "true" }, "L"), known),
      skipButton,
    ),
    h("fieldset.contents", quick),
  ];
  const element = h(
    "div.stack.verdicts",
    h("div.tools", needSample[0], cancelButton, backButton),
    needSample[1],
  );

  function onKey(event) {
    if (!element.isConnected) return removeEventListener("keydown", onKey);
    const typing = event.target.matches("input, dialog *");
    if (event.ctrlKey || event.metaKey || event.altKey || event.repeat || typing) return;
    const control = element.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key)}" i]`);
    if (!control?.checkVisibility()) return;
    event.preventDefault();
    if (control === label) label.focus();
    else control.click();
  }
  addEventListener("keydown", onKey);

  return {
    element,
    update({ labels, sample, correcting, canGoBack }) {
      for (const group of needSample) group.disabled = !sample;
      backButton.disabled = !canGoBack;
      cancelButton.hidden = !correcting;
      const inUse = new Set(labels);
      const button = (name, i) =>
        inUse.has(name) && keyed("button", `${i + 1}`, h("bdi", name), say({ label: name }));
      fill(quick, assignDigits(stream, inUse).map(button));
      fill(
        known,
        [...inUse].map((value) => h("option", { value })),
      );
    },
  };
}
