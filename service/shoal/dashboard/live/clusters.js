// The table of clusters, where they are named, merged and retired.

import { call } from "../common/api.js";
import { fill, h, keyedList } from "../common/dom.js";
import { ago, count, percent, plural } from "../common/format.js";
import { colourName, swatch } from "../common/looks.js";
import { action, confirmed, toast } from "../common/notices.js";
import { card, select, table } from "../common/parts.js";
import { traitFinder } from "./traits.js";

const PAGE = 40;
const ORDERS = {
  "Largest first": (a, b) => a.provisional - b.provisional || b.count - a.count,
  "Last seen first": (a, b) => b.last_seq - a.last_seq,
  "Newest first": (a, b) => b.id - a.id,
  "Least approved": (a, b) => (a.approval ?? 2) - (b.approval ?? 2),
};

export function clusterTable(stream, { onselect, onchange }) {
  const path = `${stream.path}/clusters`;
  const selected = new Set();
  let listed = [];
  let room = PAGE;
  let traitsOf;
  let largest;

  const changing = (question, consequence, verb, request) =>
    action(async () => {
      const ids = [...selected];
      if (!(await confirmed(question(ids), consequence, verb))) return;
      toast(await request(ids));
      selected.clear();
      onchange();
    });
  const merge = h("button.primary", "Merge");
  merge.onclick = changing(
    (ids) => `Merge ${plural(ids.length, "cluster")}?`,
    "They become one, under the id of the largest, a named one first. This cannot be undone.",
    "Merge",
    async (clusters) =>
      `Merged into ${stream.nameOf((await call("POST", `${path}/merge`, { clusters })).id)}.`,
  );
  const retire = h("button", "Retire");
  retire.onclick = changing(
    (ids) => `Retire ${ids.length > 1 ? plural(ids.length, "cluster") : stream.nameOf(ids[0])}?`,
    "The stream forgets what it learned there, and the id is never used again.",
    "Retire",
    async (ids) => {
      for (const id of ids) await call("DELETE", `${path}/${id}`);
      return `Retired ${plural(ids.length, "cluster")}.`;
    },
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
    const rename = action(async () => {
      const wanted = name.value.trim();
      if (wanted === label) return;
      await call("PATCH", `${path}/${id}`, { label: wanted || null });
      label = wanted;
      onchange();
    });
    name.onchange = rename;
    name.onkeydown = ({ key }) => {
      if (key === "Escape") name.value = label;
      if (key === "Enter") rename();
    };
    const [mark, traits] = [h("span.id"), h("td.traits")];
    const [size, approval, seen] = ["Size", "Approval", "Last seen"].map((title) =>
      h("td.number", { "data-title": title }),
    );
    const head = h("th", { scope: "row" }, h("div.identity", h("label.check", box, mark), name));
    const element = h("tr", head, size, approval, seen, traits);
    return {
      element,
      update(cluster) {
        label = cluster.label ?? "";
        if (document.activeElement !== name) name.value = label;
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
        fill(approval, percent(cluster.approval));
        fill(seen, ago(cluster.last_time));
        fill(traits, traitsOf(cluster));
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
    oninput: update,
  });
  const more = h("button.link", { onclick: () => ((room += 5 * PAGE), update()) });
  const headings = ["Cluster", "#Size", "#Approval", "#Last seen", "What sets it apart"];
  const element = card(
    "Clusters",
    [merge, retire, search, order],
    h("div.scroll", table(headings, body), more),
  );
  element.classList.add("clusters");

  function update() {
    const { clusters } = stream.state;
    for (const id of selected) if (!stream.clusters.has(id)) selected.delete(id);
    const wanted = search.value.trim().toLowerCase();
    const found = clusters.filter(
      ({ id, label }) => `${id}` === wanted || (label ?? "").toLowerCase().includes(wanted),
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
    listed = found.slice(0, room);
    traitsOf = traitFinder(stream.state);
    largest = clusters.reduce((most, cluster) => Math.max(most, cluster.count), 1);
    setRows(listed);
    fill(more, `Show more of the ${count(found.length)}`);
    more.hidden = found.length <= room;
    search.hidden = clusters.length <= 10 && !wanted;
    merge.hidden = retire.hidden = !selected.size;
    merge.disabled = selected.size < 2;
  }

  return { element, selected, update };
}
