// Loads a model turn's prompt when its section is opened. Each repeats the one before, so the page does not hold them.

import { parse } from "./parts.js";
import { ask, Refusal } from "./server.js";

/** @param {Event} event */
async function load({ target: section }) {
  if (!(section instanceof HTMLDetailsElement && section.open && section.dataset.prompt)) return;
  const place = section.lastElementChild;
  try {
    place?.replaceChildren(...parse(await ask(section.dataset.prompt)).children);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    place?.replaceChildren("The prompt did not load. Close this and open it again.");
  }
}

// This event does not bubble.
document.addEventListener("toggle", load, true);
