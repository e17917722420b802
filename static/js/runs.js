// Pages with a [data-live] part, which is fetched again when any id in that attribute changes (or any at all).

import * as drafts from "./drafts.js";
import * as live from "./live.js";
import { parse, remember, update } from "./parts.js";
import { settle } from "./request.js";
import { ask, paced } from "./server.js";

const root = document.querySelector("[data-live]");

function revive(added) {
  document.querySelectorAll("form[data-draft]").forEach(drafts.restore);
  document.querySelectorAll("[data-request]").forEach((card) => settle(card, added));
}

if (root) {
  const refresh = paced(async () => {
    revive(update(root, parse(await ask(location.href)).querySelector("[data-live]")));
  }, root.dataset.live ? 250 : 1000);

  remember(root);
  document.addEventListener("sent", refresh);
  live.on("catch-up", refresh);
  live.on("health", refresh);
  live.on("changed", ({ ids }) => {
    if (!root.dataset.live || ids.some((id) => root.dataset.live.includes(id))) refresh();
  });
  if (root.dataset.every) setInterval(refresh, root.dataset.every * 1000);
}
revive();
