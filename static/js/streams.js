// Reads a run's AG-UI events, and connects again until the run has ended.

/**
 * @typedef {{ id: string, message?: string, responseSchema?: { enum?: unknown[] } }} Interrupt
 * @typedef {object} RunEvent
 * @property {string} type
 * @property {string} [messageId]
 * @property {string} [delta]
 * @property {string} [message]
 * @property {string} [activityType]
 * @property {Record<string, unknown>} [content]
 * @property {{ type: string, interrupts?: Interrupt[] }} [outcome]
 */

// A browser has six connections to a host, for all of its tabs. Streams leave half of them to pages and forms.
const MOST_STREAMS = 3;
const RETRY_MILLISECONDS = 1500;
// The server sends keep-alives, so a longer silence means that the connection is dead.
const SILENT_TOO_LONG = 50_000;

/**
 * Every connection gives the events from the run's start, which `onEvents` can tell by RUN_STARTED.
 * Resolves when the last event has come or `signal` aborts, or with the response if the server refuses.
 * @param {string} url
 * @param {RequestInit} request
 * @param {(events: RunEvent[]) => void} onEvents
 * @param {() => void} [onLost]
 * @returns {Promise<Response | undefined>}
 */
export async function follow(url, request, onEvents, onLost) {
  while (!request.signal?.aborted) {
    const connection = claimConnection();
    try {
      const signal = AbortSignal.any([connection.signal, ...(request.signal ? [request.signal] : [])]);
      const response = await fetch(url, { ...request, signal });
      if (!response.ok && response.status < 500 && response.status !== 429) return response;
      if (response.ok && (await read(response, onEvents))) return undefined;
    } catch (error) {
      if (!(error instanceof TypeError || error instanceof DOMException)) throw error;
    } finally {
      connection.release();
    }
    if (!connection.signal.aborted && !request.signal?.aborted) onLost?.();
    await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
    // A tab that nobody looks at must not take the connection of one in view.
    if (document.hidden) await new Promise((shown) => addEventListener("visibilitychange", shown, { once: true }));
  }
  return undefined;
}

/** The signal aborts once enough newer streams have opened, in any tab. So streams take turns if there are many. */
function claimConnection() {
  const channel = new BroadcastChannel("streams");
  const givingWay = new AbortController();
  let newer = 0;
  channel.onmessage = () => {
    if (++newer >= MOST_STREAMS) givingWay.abort();
  };
  channel.postMessage("opened");
  return { signal: givingWay.signal, release: () => channel.close() };
}

/**
 * Returns whether the run's last event came.
 * @param {Response} response
 * @param {(events: RunEvent[]) => void} onEvents
 */
async function read(response, onEvents) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  while (reader) {
    const watchdog = setTimeout(() => reader.cancel(), SILENT_TOO_LONG);
    const { value } = await reader.read().finally(() => clearTimeout(watchdog));
    if (value === undefined) break;
    const lines = (unread + value).split("\n");
    unread = lines.pop() ?? "";
    /** @type {RunEvent[]} */
    const events = lines.filter((line) => line.startsWith("data:")).map((line) => JSON.parse(line.slice(5)));
    if (events.length) onEvents(events);
    if (events.some(({ type }) => type === "RUN_FINISHED" || type === "RUN_ERROR")) return true;
  }
  return false;
}
