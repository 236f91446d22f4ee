// The refits tab: start one, watch the list, and open one to judge and adopt it.

import { call, get } from "../common/api.js";
import { fill, h, keyedList } from "../common/dom.js";
import { ago, number, plural, sentence } from "../common/format.js";
import { action, toast } from "../common/notices.js";
import { card, empty } from "../common/parts.js";
import { refresh } from "../polling.js";
import { methodName, refitForm } from "./form.js";
import { describeAdoption, refitReport } from "./report.js";

const WATCH_SECONDS = 0.4;

const unfinished = ({ status }) => status === "queued" || status === "running";

function outline(refit) {
  if (!refit.summary) return sentence(refit.status).slice(0, -1);
  const { k, silhouette } = refit.summary;
  return plural(k, "cluster") + (silhouette == null ? "" : `, silhouette ${silhouette.toFixed(2)}`);
}

export function refitsTab(stream, wanted) {
  const path = `${stream.path}/refits`;
  let open; // the refit that is shown
  let reported; // the id of the one whose report is drawn

  function openRefit(id) {
    wanted = id;
    history.replaceState(null, "", stream.link("refits", id));
    head.scrollIntoView({ block: "nearest" });
    refresh();
  }

  function refitRow({ id }) {
    const element = h("a", { href: stream.link("refits", id) });
    element.onclick = (event) => {
      event.preventDefault();
      openRefit(id);
    };
    const update = (refit) => {
      element.setAttribute("aria-current", id === open?.id);
      const tag =
        (refit.adopted && h("span.tag.good", "adopted")) ||
        (refit.scheduled && h("span.tag", "scheduled"));
      fill(
        element,
        h("b", methodName(refit.method), tag),
        h("time", ago(refit.created)),
        h("small", outline(refit)),
      );
    };
    return { element, update };
  }

  const button = (selector, text, request, outcome) => {
    const onclick = action(async () => {
      await request();
      toast(outcome);
      refresh();
    });
    return h(selector, { onclick, hidden: true }, text);
  };
  const cancel = button(
    "button",
    "Cancel",
    () => call("DELETE", `${path}/${open.id}`),
    "Cancelled.",
  );
  const adopt = button(
    "button.primary",
    "Adopt",
    () => call("POST", `${path}/${open.id}/adopt`),
    "Adopted: pushes now get this refit's clusters.",
  );
  const rollBack = button(
    "button",
    "Roll back",
    () => call("POST", `${stream.path}/rollback`),
    "Rolled back to the model from before.",
  );

  const form = refitForm(async (request) => openRefit((await call("POST", path, request)).id));
  const list = h("nav.refit-list", { "aria-label": "Refits" });
  const setRows = keyedList(list, ({ id }) => id, refitRow);
  const past = card("Refits", null, list);
  const [title, standing, report] = [h("span"), h("div.stack", { role: "status" }), h("div.stack")];
  const head = card(title, [cancel, rollBack, adopt], standing);
  const invitation = empty(
    "Would another clustering fit better?",
    h(
      "p",
      "A refit clusters the stored samples afresh and compares the result with the live model. Nothing changes until you adopt it, and ids and names carry over.",
    ),
  );
  past.hidden = head.hidden = invitation.hidden = true;

  function showStanding(rollback) {
    fill(title, `${methodName(open.method)}: ${outline(open).split(",")[0].toLowerCase()}`);
    cancel.hidden = !unfinished(open);
    rollBack.hidden = rollback !== open.id;
    adopt.hidden = !open.summary?.k || !rollBack.hidden;
    const running = open.status === "running";
    fill(
      standing,
      unfinished(open) &&
        h("progress", { value: running && open.progress, "aria-label": "Progress" }),
      open.status === "queued" && h("p.note", "Waiting for a worker."),
      [open.error, open.not_adopted].map((why) => why && h("p.problem", sentence(why))),
      open.adoption && h("p", describeAdoption(open.adoption)),
      open.summary &&
        h(
          "p.note",
          `${plural(open.summary.rows, "sample")} in ${number(open.finished - open.started)} s.`,
        ),
    );
  }

  return {
    element: h(
      "div.refits",
      h("div.stack", form.element, past),
      h("div.stack", invitation, head, report),
    ),
    async refresh() {
      const [{ refits, rollback }] = await Promise.all([get(path), form.load()]);
      open = refits.find(({ id }) => id === wanted) ?? refits[0];
      wanted = open?.id;
      setRows(refits);
      past.hidden = head.hidden = !open;
      invitation.hidden = Boolean(open);
      if (open) showStanding(rollback);
      if (open?.id !== reported) {
        fill(report);
        reported = undefined;
        if (open?.status === "done") {
          await refitReport(report, stream, (await get(`${path}/${open.id}`)).result);
          reported = open.id;
        }
      }
      return refits.some(unfinished) ? WATCH_SECONDS : undefined;
    },
  };
}
