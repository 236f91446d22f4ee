// Which view the address asks for: #/ or #/streams/NAME[/review | /refits[/ID]].

import { show } from "./polling.js";
import { streamView } from "./stream.js";
import { streamsView } from "./streams.js";

function route() {
  const [, , name, tab, item] = location.hash.split("/").map(decodeURIComponent);
  document.title = name ? `${name} · Shoal` : "Shoal";
  show(name ? () => streamView(name, tab, item) : streamsView);
}

addEventListener("hashchange", route);
route();
