// Keeps the open view fresh, says what is wrong when it cannot, and keeps trying.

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
  open = { make, view: make() };
  main.replaceChildren(open.view.element);
  refresh();
}

/**
 * Refresh now, or as soon as the refresh that is under way ends. A routine poll makes do with what
 * the service has read for other viewers; one after the user's own action must not.
 */
export async function refresh(maxAge = 0) {
  const turn = open;
  clearTimeout(turn.timer);
  if (turn.busy) return void (turn.again = true);
  Object.assign(turn, { busy: true, again: false });
  let seconds = POLL_SECONDS;
  try {
    seconds = (await turn.view.refresh(maxAge)) ?? seconds;
    if (turn === open) recover();
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    if (turn === open) explain(error);
  } finally {
    turn.busy = false;
    const next = () => document.hidden || refresh(turn.again ? 0 : POLL_SECONDS);
    if (turn === open && !turn.locked)
      turn.timer = setTimeout(next, turn.again ? 0 : 1000 * seconds);
  }
}

function recover() {
  fill(trouble);
  document.body.classList.remove("stale");
  if (!open.view.element.isConnected) show(open.make);
}

function explain({ status, message }) {
  const lasting = [401, 403, 404, 422].includes(status);
  fill(trouble, !lasting && h("p", `${message} Trying again…`));
  document.body.classList.toggle("stale", !lasting);
  if (status === 401 || status === 403) {
    open.locked = true;
    main.replaceChildren(keyForm(storedKey() ? message : "This service needs a key."));
  } else if (lasting) {
    open.view = open.make(); // what the old one remembers may be the cause
    fill(main, empty("Nothing here", h("p", message), h("a", { href: "#/" }, "See all streams")));
  }
}

document.addEventListener("visibilitychange", () => document.hidden || open.locked || refresh());
