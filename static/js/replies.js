// Shows a reply in the run's chat while the model writes it. The server puts a [data-stream] element in each turn that
// is at work. The update that brings the finished reply removes that element, so the text is never shown twice.

import { keepingEndInView } from "./chat.js";
import { all, required, setText } from "./dom.js";
import { follow } from "./streams.js";

/** @type {Map<HTMLElement, AbortController>} */
const followed = new Map();

/** Call this after each update of the page. */
export function followReplies() {
  for (const [element, controller] of followed) {
    if (!element.isConnected && followed.delete(element)) controller.abort();
  }
  for (const element of all(document, "[data-stream]").filter((each) => !followed.has(each))) {
    const controller = new AbortController();
    followed.set(element, controller);
    write(element, controller.signal);
  }
}

/** @type {(element: HTMLElement, signal: AbortSignal) => void} */
function write(element, signal) {
  let id = "";
  let text = "";
  follow(element.dataset.stream ?? "", { headers: { "X-Requested-With": "fetch" }, signal }, (events) => {
    for (const { type, messageId = "", delta = "", activityType } of events) {
      // Only the newest message shows. What the model said before a call is in the timeline.
      if (type === "TEXT_MESSAGE_CONTENT") [id, text] = [messageId, (messageId === id ? text : "") + delta];
      else if (type === "RUN_STARTED") id = "";
      else if (type === "RUN_ERROR" || activityType === "withdrawn") text = "";
    }
    keepingEndInView(() => {
      setText(required(".text", HTMLElement, element), text);
      element.hidden = !text;
    });
  });
}
