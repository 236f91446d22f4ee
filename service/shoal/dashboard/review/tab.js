// The review tab: one sample at a time, and the verdicts given so far, which can be changed.

import { needing, whyDisabled } from "../common/access.js";
import { get } from "../common/api.js";
import { fill, h, keyedList } from "../common/dom.js";
import { clock, count, plural } from "../common/format.js";
import { labellerInput } from "../common/labeller.js";
import { card, field } from "../common/parts.js";
import { refresh } from "../polling.js";
import { profile } from "./profile.js";
import { sessionOf } from "./session.js";
import { verdictControls } from "./verdicts.js";

const word = ({ verdict, label }) =>
  verdict ? h(`b.${verdict}`, verdict) : h("b", h("bdi", label));

export function reviewTab(stream) {
  const session = sessionOf(stream);

  /** A step shows its effect at once, whatever the network does. */
  const step =
    (change) =>
    async (...given) => {
      const saving = change(...given);
      draw();
      if (session.correcting) asking.scrollIntoView({ block: "start" });
      if (!session.correcting) refresh();
      if (!saving) return;
      await saving;
      draw();
      refresh();
    };
  const correct = step((entry) => void (session.correcting = entry));
  const controls = verdictControls(stream.name, {
    judge: step((said) => session.judge(said)),
    skip: step(() => session.skip()),
    back: step(() => session.back()),
    cancel: () => correct(null),
  });

  /** A label may hold for the sample without renaming its cluster. */
  function answer({ cluster, label }, said) {
    const own = label && label === said.label && label !== stream.clusters.get(cluster)?.label;
    return [own && [word({ label }), " in "], stream.chip(cluster)];
  }

  function judgedRow(entry) {
    const text = h("div");
    const about = `Change the verdict on sample ${entry.sample.seq}`;
    const change = h(
      "button.link",
      { onclick: () => correct(entry), "aria-label": about },
      "Change",
    );
    const element = h("li", text, change);
    const update = ({ sample, said, result, error }) => {
      element.classList.toggle("current", entry === session.correcting);
      fill(
        text,
        h("p", `Sample ${count(sample.seq)}: `, word(said)),
        result
          ? h("small", "Now answered with ", answer(result, said))
          : h(error ? "small.problem" : "small", error ? "Not saved" : "Not saved yet"),
      );
    };
    return { element, update };
  }

  const [question, about] = [h("span", { "aria-live": "polite" }), h("span.tools")];
  const [sampleView, list] = [h("div.profile"), h("ol.judged")];
  const asking = card(
    question,
    about,
    needing("label", controls.element),
    whyDisabled("label"),
    sampleView,
  );
  const setRows = keyedList(list, ({ sample }) => sample.seq, judgedRow);
  const hint = h("p.note", "Your later verdict on a sample replaces your earlier one.");

  function drawSample(sample) {
    const { correcting } = session;
    fill(question, "Is this ", stream.chip(sample.cluster), "?");
    fill(
      about,
      correcting
        ? h("span.tag.good", "changing a verdict: you said ", word(correcting.said))
        : h("span.tag.good", sample.reason),
      h("small", `Sample ${count(sample.seq)}, ${clock(sample.time)}`),
    );
    const cluster = stream.clusters.get(sample.cluster);
    const tag = ([name, value]) => h("span.tag", h("bdi", name), ": ", h("bdi", `${value}`));
    fill(
      sampleView,
      sample.tags && h("p.tools", Object.entries(sample.tags).map(tag)),
      profile(stream.state, sample.values, cluster, stream.lookOf(sample.cluster)),
    );
  }

  function drawNone() {
    const { exhaustedAt, skipped } = session;
    const again = h(
      "button",
      { onclick: step(() => session.offerSkipped()) },
      `Look again at ${plural(skipped.length, "skipped sample")}`,
    );
    fill(question, exhaustedAt ? "Nothing to review" : "Fetching more samples…");
    fill(about);
    fill(
      sampleView,
      exhaustedAt &&
        h("p.note", "More samples will be offered as they arrive. ", skipped.length > 0 && again),
    );
  }

  function draw() {
    const { sample, judged, correcting } = session;
    if (sample) drawSample(sample);
    else drawNone();
    asking.classList.toggle("correcting", Boolean(correcting));
    const labels = [...stream.labels, ...judged.map(({ said }) => said.label).filter(Boolean)];
    controls.update({ labels, sample, correcting, canGoBack: judged.length > 0 });
    setRows(judged);
  }

  /** A sample in hand may be older than a merge. */
  async function followMerges() {
    const { sample } = session;
    if (sample?.cluster == null || stream.clusters.has(sample.cluster)) return;
    const { cluster } = await get(`${stream.path}/clusters/${sample.cluster}`);
    if (cluster) sample.cluster = cluster.id;
  }

  return {
    element: h(
      "div.review",
      asking,
      card("Your verdicts", null, field("Labeller", labellerInput()), hint, list),
    ),
    async refresh() {
      draw();
      await session.refill(stream.state);
      await followMerges();
      draw();
    },
  };
}
