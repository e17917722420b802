// Refreshes the [data-live] element of a page when a run or request changes. The attribute lists the ids to watch. If
// it is empty, any change causes a refresh. Workers send no such news, so a page that depends on them also has
// data-every, the seconds between refreshes.

import * as chat from "./chat.js";
import * as drafts from "./drafts.js";
import * as live from "./live.js";
import { parse, remember, update } from "./parts.js";
import { followReplies } from "./replies.js";
import { setUpCard } from "./request.js";
import { ask, throttled } from "./server.js";

const root = document.querySelector("[data-live]");

function restoreForms(added) {
  document.querySelectorAll("form[data-draft]").forEach(drafts.restore);
  document.querySelectorAll("[data-request]").forEach((card) => setUpCard(card, added));
}

if (root) {
  const refresh = throttled(async () => {
    const fresh = parse(await ask(location.href)).querySelector("[data-live]");
    chat.keepingEndInView(() => restoreForms(update(root, fresh)));
    followReplies();
  }, root.dataset.live ? 250 : 1000);

  remember(root);
  document.addEventListener("sent", refresh);
  live.on("catch-up", refresh);
  live.on("health", refresh);
  live.on("changed", ({ ids }) => {
    if (!root.dataset.live || ids.some((id) => root.dataset.live.includes(id))) refresh();
  });
  (function poll() {
    setTimeout(() => {
      if (root.dataset.every) refresh();
      poll();
    }, (root.dataset.every ?? 1) * 1000);
  })();
}
restoreForms();
chat.showCurrentTurn();
followReplies();
