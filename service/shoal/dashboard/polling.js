// Keeps the open view fresh, says what is wrong when it cannot, and keeps trying.

import { loadAccess, refusal } from "./common/access.js";
import { Problem } from "./common/api.js";
import { fill, h } from "./common/dom.js";
import { keyForm, storedKey } from "./common/key.js";
import { empty } from "./common/parts.js";

const POLL_SECONDS = 2;

const main = document.querySelector("main");
const trouble = document.getElementById("trouble");
let open;

/** `make` gives a view: an `element`, and an async `refresh` that may return the seconds to wait. */
export function show(make) {
  clearTimeout(open?.timer);
  open = { make };
  refresh();
}

/**
 * Refresh now, or as soon as the refresh that is under way ends. A routine poll makes do with what
 * the service has read for other viewers; one after the user's own action must not.
 */
export async function refresh(maxAge = 0) {
  const page = open;
  clearTimeout(page.timer);
  if (page.busy) return void (page.again = true);
  Object.assign(page, { busy: true, again: false });
  let seconds = POLL_SECONDS;
  try {
    await loadAccess();
    if (page !== open) return;
    if (!page.view) main.replaceChildren((page.view = page.make()).element);
    seconds = (await page.view.refresh(maxAge)) ?? seconds;
    if (page === open) recover();
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    if (page === open) explain(error);
  } finally {
    page.busy = false;
    const next = () => document.hidden || refresh(page.again ? 0 : POLL_SECONDS);
    if (page === open && !page.locked)
      page.timer = setTimeout(next, page.again ? 0 : 1000 * seconds);
  }
}

function recover() {
  fill(trouble);
  document.body.classList.remove("stale");
  if (!open.view.element.isConnected) show(open.make);
}

function explain(problem) {
  const { status, message, aboutKey } = problem;
  const lasting = aboutKey || status === 404 || status === 422;
  fill(trouble, !lasting && h("p", `${message} Trying again…`));
  document.body.classList.toggle("stale", !lasting);
  if (aboutKey) {
    open.locked = true;
    main.replaceChildren(h("div.card.prompt", keyForm(refusal(problem, storedKey()))));
  } else if (lasting) {
    open.view &&= open.make(); // what the old one remembers may be the cause
    fill(main, empty("Nothing here", h("p", message), h("a", { href: "#/" }, "See all streams")));
  }
}

document.addEventListener("visibilitychange", () => document.hidden || open.locked || refresh());
