// The table of clusters, where they are named, merged and retired.

import { needing } from "../common/access.js";
import { call } from "../common/api.js";
import { fill, h, keyedList } from "../common/dom.js";
import { ago, count, percent, plural } from "../common/format.js";
import { colourName, swatch } from "../common/looks.js";
import { action, confirmed, toast } from "../common/notices.js";
import { save, unsaved } from "../common/outbox.js";
import { card, select, table } from "../common/parts.js";
import { trait } from "../common/traits.js";

const PAGE = 40;
const MOST_LABELS = 6;
const FINDING_K = ["auto", "regimes", "density"]; // the learners whose `k` can change
const ORDERS = {
  "Largest first": (a, b) => a.provisional - b.provisional || b.count - a.count,
  "Last seen first": (a, b) => b.last_seq - a.last_seq,
  "Newest first": (a, b) => b.id - a.id,
  "Least approved": (a, b) => (a.approval ?? 2) - (b.approval ?? 2),
};

/** The labels that a cluster holds beside its name. */
function otherLabels({ label, labels, borrowed }) {
  const others = labels.filter((each) => each !== label);
  const rest = others.slice(MOST_LABELS);
  return [
    others.length > 0 && (label ? "Also " : borrowed ? "Borrows " : "Some samples are "),
    others.slice(0, MOST_LABELS).map((each) => h("bdi.tag", each)),
    rest.length > 0 && h("span", { title: rest.join(", ") }, `and ${count(rest.length)} more`),
  ];
}

/** Says which name stays in a merge, and lets the user choose if there are several. */
function nameChoice(clusters) {
  const largestFirst = clusters.toSorted((a, b) => b.count - a.count);
  const names = [...new Set(largestFirst.map(({ label }) => label).filter(Boolean))];
  if (names.length < 2) return { element: names[0] && `The name ${names[0]} stays.` };
  const menu = select(
    {},
    names.map((name) => [name, name]),
  );
  const element = h("label.tools", "The name that stays, for all of their samples", menu);
  return { element, fields: () => ({ label: menu.value }) };
}

/** Sets `k`, for a coarser or finer picture. Left empty, the learner decides. */
function clusterCount(stream, onchange) {
  const input = h("input", { type: "number", min: 1, placeholder: "auto" });
  const apply = h("button", "Set");
  const element = h(
    "form.tools",
    needing("admin", h("label.tools", "Number of clusters", input), apply),
  );
  element.onsubmit = action(async () => {
    const k = input.value ? input.valueAsNumber : null;
    await call("PATCH", stream.path, { k });
    input.defaultValue = input.value;
    element.reset(); // so that it follows the stream again
    const asked = `Asked for ${plural(k, "cluster")}. Those with different names stay apart.`;
    toast(k ? asked : "The number of clusters is automatic.");
    onchange();
  });
  function update() {
    const { algorithm, k, max_clusters } = stream.state.settings;
    element.hidden = !FINDING_K.includes(algorithm);
    input.max = max_clusters;
    input.defaultValue = k ?? "";
  }
  return { element, update };
}

export function clusterTable(stream, { onselect, onchange }) {
  const path = `${stream.path}/clusters`;
  const selected = new Set();
  let listed = [];
  let room = PAGE;
  let largest;

  /** A button that asks, naming the ticked clusters, and then changes all of them or none. */
  function changing(selector, verb, consequence, outcome, ask) {
    const onclick = action(async () => {
      const clusters = [...selected];
      const what = plural(clusters.length, "cluster");
      const names = h(
        "ul.preview",
        clusters.map((id) => h("li", stream.chip(id))),
      );
      const choice = ask?.(clusters.map((id) => stream.clusters.get(id)).filter(Boolean));
      if (!(await confirmed(`${verb} ${what}?`, verb, names, choice?.element, consequence))) return;
      const body = { clusters, ...choice?.fields?.() };
      toast(outcome(what, await call("POST", `${path}/${verb.toLowerCase()}`, body)));
      selected.clear();
      onchange();
    });
    return h(selector, { onclick }, verb);
  }
  const merge = changing(
    "button.primary",
    "Merge",
    "They become one, under the id of the largest, a named one first. This cannot be undone.",
    (what, { id, label }) => `Merged ${what} into ${label ?? `Cluster ${id}`}.`,
    nameChoice,
  );
  const retire = changing(
    "button",
    "Retire",
    "The stream forgets what it learned there, and an id is never used again.",
    (what) => `Retired ${what}.`,
  );

  function clusterRow({ id }) {
    let label;
    const toggle = () => {
      if (!selected.delete(id)) selected.add(id);
      update();
      onselect();
    };
    const box = h("input", {
      type: "checkbox",
      "aria-label": `Select cluster ${id}`,
      onchange: toggle,
    });
    const name = h("input.name", {
      placeholder: "Name it…",
      maxlength: 200,
      "aria-label": `Name of cluster ${id}`,
    });
    async function rename() {
      const wanted = name.value.trim();
      if (wanted === label) return;
      label = wanted;
      const body = { label: wanted || null };
      const saving = save(`The name of cluster ${id}`, "PATCH", `${path}/${id}`, body);
      update();
      const { answer } = await saving;
      if (answer && stream.clusters.has(id)) Object.assign(stream.clusters.get(id), answer);
      onchange();
    }
    name.onchange = rename;
    name.onkeydown = ({ key }) => {
      if (key === "Escape") name.value = label;
      if (key === "Enter") rename();
    };
    const [mark, others, traits] = [h("span.id"), h("div.other-labels"), h("td.traits")];
    const [size, approval, seen] = ["Size", "Approval", "Last seen"].map((title) =>
      h("td.number", { "data-title": title }),
    );
    const head = h(
      "th",
      { scope: "row" },
      h("div.identity", h("label.check", box, mark), needing("label", name)),
      others,
    );
    const element = h("tr", head, size, approval, seen, traits);
    return {
      element,
      update(cluster) {
        const queued = unsaved(`${path}/${id}`);
        const typing = document.activeElement === name && name.value.trim() !== label;
        label = (queued ?? cluster).label ?? "";
        if (!typing && name.value.trim() !== label) name.value = label;
        name.classList.toggle("unsaved", Boolean(queued));
        box.checked = selected.has(id);
        const look = stream.lookOf(id);
        const style = {
          width: percent(cluster.count / largest),
          color: `var(${colourName(look)})`,
        };
        fill(mark, swatch(look), `${id}`);
        fill(
          size,
          cluster.provisional && h("span.tag", { title: "Too little evidence for it yet" }, "new"),
          count(cluster.count),
          h("i.share", { style }),
        );
        fill(others, otherLabels(cluster));
        fill(approval, percent(cluster.approval));
        fill(seen, ago(cluster.last_time));
        fill(traits, cluster.traits.map(trait));
      },
    };
  }

  const body = h("tbody");
  const setRows = keyedList(body, ({ id }) => id, clusterRow);
  const order = select(
    { "aria-label": "Order of clusters", onchange: update },
    Object.keys(ORDERS).map((name) => [name, name]),
  );
  const search = h("input", {
    type: "search",
    placeholder: "Name or id",
    "aria-label": "Find clusters",
    oninput: () => (update(), onselect()),
  });
  const more = h("button.link", { onclick: () => ((room += 5 * PAGE), update()) });
  const wantedCount = clusterCount(stream, onchange);
  const headings = ["Cluster", "#Size", "#Approval", "#Last seen", "What sets it apart"];
  const element = card(
    "Clusters",
    [needing("label", merge, retire), search, wantedCount.element, order],
    h("div.scroll", table(headings, body), more),
  );
  element.classList.add("clusters");

  function update() {
    const { clusters } = stream.state;
    const wanted = search.value.trim().toLowerCase();
    const found = clusters.filter(
      ({ id, labels }) => `${id}` === wanted || labels.join("\n").toLowerCase().includes(wanted),
    );
    found.sort(ORDERS[order.value]);
    if (
      body.matches(":focus-within") ||
      (!wanted && document.activeElement !== order && body.matches(":hover"))
    ) {
      // Rows stay where they are under the user's hand.
      const places = new Map(listed.map(({ id }, place) => [id, place]));
      found.sort((a, b) => (places.get(a.id) ?? room) - (places.get(b.id) ?? room));
    }
    // A tick goes with its row, so that nothing out of sight is merged or retired.
    const matching = new Set(found.map(({ id }) => id));
    for (const id of selected) if (!matching.has(id)) selected.delete(id);
    listed = found.filter(({ id }, place) => place < room || selected.has(id));
    largest = clusters.reduce((most, cluster) => Math.max(most, cluster.count), 1);
    setRows(listed);
    fill(more, `Show more of the ${count(found.length)}`);
    more.hidden = found.length <= room;
    search.hidden = clusters.length <= 10 && !wanted;
    merge.hidden = retire.hidden = !selected.size;
    merge.disabled = selected.size < 2;
    wantedCount.update();
  }

  return { element, selected, update };
}
