// The customer's conversation. It is kept in localStorage, so that a reload or another tab can go on with it.

import { follow } from "../js/streams.js";

/**
 * @typedef {import("../js/streams.js").Interrupt} Interrupt
 * @typedef {import("../js/streams.js").RunEvent} RunEvent
 * @typedef {{ interruptId: string, status: string, payload?: unknown }} Answer
 */

/**
 * One input, with all that came of it.
 * @typedef {object} Exchange
 * @property {string} id
 * @property {number} sentAt
 * @property {string} text What the customer wrote or chose.
 * @property {{ id: string, role: "user", content: string }} message The message that started the turn.
 * @property {Answer[]} [resume]
 * @property {{ id: string, text: string }[]} replies
 * @property {number[]} repliedAt When each reply began. It outlives a reconnection, which gives the replies again.
 * @property {Interrupt[]} questions
 * @property {number} [waitsSince] Set while it waits for staff.
 * @property {number} [endedAt]
 * @property {string} [problem]
 * @property {boolean} [isRefused]
 */

const threadKey = `shop.${document.body.dataset.customer}`;
const threadId = localStorage.getItem(threadKey) ?? newId();
const prefix = `${threadKey}.${threadId}.`;

/** @type {Exchange[]} */
export const exchanges = [];
/** Sends "change", and "lost" if the shop cannot be reached. */
export const news = new EventTarget();

export function open() {
  localStorage.setItem(threadKey, threadId);
  addEventListener("storage", load);
  load();
}

export function startOver() {
  for (const { id } of exchanges) localStorage.removeItem(prefix + id);
  localStorage.removeItem(threadKey);
  location.reload();
}

/** @param {string} text */
export function say(text) {
  begin(text, { id: newId(), role: "user", content: text });
}

/**
 * Several questions are asked in turn, and their answers are sent together.
 * @param {{ asking: Exchange, question: Interrupt }} open
 * @param {unknown} payload
 */
export function answer({ asking, question }, payload) {
  const resume = [...answersTo(asking), { interruptId: question.id, status: "resolved", payload }];
  begin(String(payload), asking.message, resume);
}

/** The question that the customer has yet to answer, if there is one. */
export function openQuestion() {
  for (const asking of exchanges) {
    const question = asking.questions[answersTo(asking).length];
    if (question) return { asking, question };
  }
  return undefined;
}

/** @param {Exchange} asking */
export function answersTo(asking) {
  const last = exchanges.findLast(({ resume }) => resume && resume[0].interruptId === asking.questions[0]?.id);
  return last?.isRefused ? [] : (last?.resume ?? []);
}

function newId() {
  return crypto.getRandomValues(new Uint32Array(3)).join("-");
}

function load() {
  if (localStorage.getItem(threadKey) !== threadId) return location.reload();
  const known = new Set(exchanges.map(({ id }) => prefix + id));
  /** @type {Exchange[]} */
  const added = Object.entries(localStorage).flatMap(([key, json]) =>
    key.startsWith(prefix) && !known.has(key) ? [JSON.parse(json)] : [],
  );
  exchanges.push(...added);
  exchanges.sort((one, other) => one.sentAt - other.sentAt);
  added.filter(({ endedAt }) => !endedAt).forEach(send);
  news.dispatchEvent(new Event("change"));
}

/** @param {Exchange} exchange */
function save(exchange) {
  localStorage.setItem(prefix + exchange.id, JSON.stringify(exchange));
  news.dispatchEvent(new Event("change"));
}

/** @type {(text: string, message: Exchange["message"], resume?: Answer[]) => void} */
function begin(text, message, resume) {
  /** @type {Exchange} */
  const exchange = {
    id: newId(),
    sentAt: Date.now(),
    text,
    message,
    resume,
    replies: [],
    repliedAt: [],
    questions: [],
  };
  exchanges.push(exchange);
  const hasMoreToAsk = resume && openQuestion()?.asking.message.id === message.id;
  if (hasMoreToAsk) exchange.endedAt = exchange.sentAt;
  else send(exchange);
  save(exchange);
}

/**
 * Sending an input again starts nothing, and gives its events again. So this is also how the page reconnects.
 * @param {Exchange} exchange
 */
async function send(exchange) {
  let { resume } = exchange;
  while (!exchange.endedAt) {
    const body = JSON.stringify({ threadId, runId: exchange.id, messages: [exchange.message], resume });
    const refusal = await follow(
      "/shop/chat",
      { method: "POST", headers: { "Content-Type": "application/json" }, body },
      (events) => {
        for (const event of events) apply(exchange, event);
        save(exchange);
      },
      () => news.dispatchEvent(new Event("lost")),
    );
    if (!refusal) return;
    const { detail } = await refusal.json();
    if (resume && refusal.status === 409) {
      // The question has closed, but the turn goes on.
      resume = undefined;
    } else {
      const problem =
        resume && refusal.status === 422 ? "Sorry, I cannot use that answer. Please try another." : detail;
      save(Object.assign(exchange, { endedAt: Date.now(), problem, isRefused: true }));
    }
  }
}

/** @type {(exchange: Exchange, event: RunEvent) => void} */
function apply(exchange, { type, messageId = "", delta = "", activityType, content, outcome, message }) {
  if (type === "RUN_STARTED") {
    exchange.replies = [];
  } else if (type === "TEXT_MESSAGE_CONTENT") {
    const reply = exchange.replies.find(({ id }) => id === messageId);
    if (reply) reply.text += delta;
    else exchange.repliedAt[exchange.replies.push({ id: messageId, text: delta }) - 1] ??= Date.now();
  } else if (activityType === "withdrawn") {
    exchange.replies = exchange.replies.filter(({ id }) => id !== messageId);
  } else if (activityType === "waiting_for_person") {
    exchange.waitsSince = content?.waiting ? (exchange.waitsSince ?? Date.now()) : undefined;
  } else if (type === "RUN_FINISHED" || type === "RUN_ERROR") {
    const questions = outcome?.interrupts ?? [];
    Object.assign(exchange, { endedAt: Date.now(), waitsSince: undefined, questions, problem: message });
  }
}
