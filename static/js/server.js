// Talking to the server, and how often.

export class Refusal extends Error {
  constructor({ code, message, fields = {} }) {
    super(message);
    Object.assign(this, { code, fields });
  }
}

const SILENCE = {
  code: "unreachable",
  message: "The server did not answer, so this may not have been recorded. Your draft is kept: try again.",
};
const TOO_LARGE = { code: "too_large", message: "This is too large to send. The limit is 2 MiB." };

let leaving = false;
addEventListener("beforeunload", () => { leaving = true; });
addEventListener("pageshow", () => { leaving = false; });

/** Start over as whoever this browser now is. Drafts outlive it. */
export function reload() {
  if (!leaving) location.reload();
}

/** JSON, or markup as text. Throws a Refusal. With a body, it posts. */
export async function ask(url, body) {
  try {
    const response = await fetch(url, {
      method: body ? "POST" : "GET",
      headers: { "X-Requested-With": "fetch", "X-CSRFToken": csrfToken() },
      signal: AbortSignal.timeout(body ? 60_000 : 15_000),
      body,
    });
    if (response.status === 401) reload();
    const isJson = response.headers.get("Content-Type")?.includes("json");
    if (response.ok) return await (isJson ? response.json() : response.text());
    if (body && [400, 413].includes(response.status)) throw new Refusal(TOO_LARGE);
    throw new Refusal(isJson ? await response.json() : SILENCE);
  } catch (error) {
    throw error instanceof Refusal ? error : new Refusal(SILENCE);
  }
}

/** From the cookie, which a sign-in in another tab replaces. */
export function csrfToken() {
  return document.cookie.match(/(?:^|; )csrftoken=([^;]+)/)?.[1] ?? "";
}

/** Runs `job` at once, and for any number of calls meanwhile once more after a rest. */
export function paced(job, restMilliseconds) {
  let busy = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (busy) return;
    busy = true;
    while (wanted) {
      wanted = false;
      try {
        await job();
      } catch (error) {
        // The page catches up when the server is back.
        if (!(error instanceof Refusal)) reportError(error);
      }
      await new Promise((resolve) => setTimeout(resolve, restMilliseconds));
    }
    busy = false;
  };
}
