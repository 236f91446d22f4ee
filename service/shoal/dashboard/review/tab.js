// The review tab: one sample at a time, and the verdicts given so far, which can be changed.

import { call, get } from "../common/api.js";
import { fill, h, keyedList } from "../common/dom.js";
import { clock, count } from "../common/format.js";
import { action } from "../common/notices.js";
import { card, empty, field } from "../common/parts.js";
import { refresh } from "../polling.js";
import { profile } from "./profile.js";
import { verdictControls } from "./verdicts.js";

const BATCH = 6; // few, as each verdict changes what is worth asking next
const MOST_ASKED = 100;
const KEPT = 50;
const LABELLER = "shoal.labeller";

const judgedByStream = new Map(); // outlives the tab; newest first

export function reviewTab(stream) {
  let queue = [];
  let askedAt; // the stream's version when the queue last came back empty
  let correcting = null; // an entry of `judged`
  let shown = null;
  const skipped = new Set();
  const judged = judgedByStream.get(stream.name) ?? [];
  judgedByStream.set(stream.name, judged);

  const labeller = h("input", {
    value: localStorage.getItem(LABELLER),
    placeholder: "dashboard",
    maxlength: 200,
  });
  labeller.onchange = () => localStorage.setItem(LABELLER, labeller.value.trim());

  function moveOn() {
    if (correcting) correcting = null;
    else queue.shift();
    shown = null;
    refresh();
  }

  function correct(entry) {
    correcting = entry ?? correcting;
    shown = null;
    refresh();
  }

  const controls = verdictControls({
    judge: action(async (said) => {
      if (!shown) return;
      // Only the same labeller's word replaces an earlier one.
      const entry = correcting ?? { sample: shown, labeller: labeller.value.trim() || "dashboard" };
      const critique = { seq: shown.seq, values: shown.values, labeller: entry.labeller, ...said };
      const { results } = await call("POST", `${stream.path}/critiques`, { critiques: [critique] });
      Object.assign(entry, { said, result: results[0] });
      if (!judged.includes(entry)) judged.unshift(entry);
      judged.splice(KEPT);
      moveOn();
    }),
    skip() {
      if (!shown) return;
      skipped.add(shown.seq);
      moveOn();
    },
    back: () => correct(judged[judged.indexOf(correcting) + 1]),
  });

  function judgedRow(entry) {
    const text = h("div");
    const change = h(
      "button.link",
      {
        onclick: () => correct(entry),
        "aria-label": `Change the verdict on sample ${entry.sample.seq}`,
      },
      "Change",
    );
    const element = h("li", text, change);
    const update = ({ sample, said, result }) => {
      element.classList.toggle("current", entry === correcting);
      const word = said.verdict ? h(`b.${said.verdict}`, said.verdict) : h("b", said.label);
      fill(
        text,
        h("p", `Sample ${count(sample.seq)}: `, word),
        h("small", "Now answered with ", stream.chip(result.cluster)),
      );
    };
    return { element, update };
  }

  const [question, about, comparison] = [h("span"), h("span.tools"), h("div.profile")];
  const asking = card(question, about, controls.element, comparison);
  const finished = empty(
    "Nothing to review",
    h("p", "More samples will be offered as they arrive."),
  );
  const list = h("ol.judged");
  const setRows = keyedList(list, ({ sample }) => sample.seq, judgedRow);
  const hint = h(
    "p.note",
    "Each verdict is learned at once. A later one on the same sample replaces it.",
  );
  question.setAttribute("aria-live", "polite");
  asking.hidden = finished.hidden = true;

  async function refill() {
    if (queue.length || askedAt === stream.state.version) return;
    const { samples } = await get(`${stream.path}/review`, {
      limit: Math.min(BATCH + skipped.size, MOST_ASKED),
    });
    queue = samples.filter(({ seq }) => !skipped.has(seq));
    askedAt = queue.length ? null : stream.state.version;
  }

  async function ask(sample) {
    const cluster =
      stream.clusters.get(sample.cluster) ??
      (await get(`${stream.path}/clusters/${sample.cluster}`)).cluster;
    const id = cluster?.id ?? sample.cluster;
    fill(question, "Is this ", stream.chip(id), "?");
    fill(
      about,
      h("span.tag.good", correcting ? "changing a verdict" : sample.reason),
      h("small", `Sample ${count(sample.seq)}, ${clock(sample.time)}`),
    );
    fill(comparison, profile(stream.state, sample.values, cluster, stream.lookOf(id)));
  }

  const current = () => correcting?.sample ?? queue[0];

  return {
    element: h(
      "div.review",
      asking,
      finished,
      card("Your verdicts", null, field("Labeller", labeller), hint, list),
    ),
    async refresh() {
      await refill();
      const sample = current();
      if (sample) await ask(sample);
      if (sample === current()) shown = sample;
      asking.hidden = !sample;
      finished.hidden = Boolean(sample);
      const labels = [
        ...stream.state.clusters.map(({ label }) => label),
        ...judged.map(({ said }) => said.label),
      ];
      controls.update(labels.filter(Boolean), judged.length > 0);
      setRows(judged);
    },
  };
}
