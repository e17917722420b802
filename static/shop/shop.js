// Draws the demo's customer page.

import { on, required, setText } from "../js/dom.js";
import * as conversation from "./conversation.js";

/**
 * @typedef {object} Item
 * @property {string} key
 * @property {number} at
 * @property {() => HTMLElement} make
 * @property {string} [text]
 */

const list = required("#messages", HTMLElement);
const scroller = required("#scroller", HTMLElement);
const status = required("#status", HTMLElement);
const suggestions = required("#suggestions", HTMLElement);
const form = required("#composer", HTMLFormElement);
const input = required("textarea", HTMLTextAreaElement);
const { exchanges } = conversation;
/** @type {Map<string, HTMLElement>} */
const drawn = new Map();

/** @type {(id: string) => HTMLElement} */
function copyOf(id) {
  const copy = /** @type {DocumentFragment} */ (required(id, HTMLTemplateElement).content.cloneNode(true));
  return required("*", HTMLElement, copy);
}

/** @type {(key: string, at: number, text: string, kind: string) => Item} */
function bubble(key, at, text, kind) {
  const make = () => Object.assign(document.createElement("p"), { className: `bubble ${kind}`, dir: "auto" });
  return { key, at, text, make };
}

/** @type {(label: string, choose: () => void) => HTMLElement} */
function button(label, choose) {
  return Object.assign(document.createElement("button"), { textContent: label, onclick: choose });
}

/** @param {NonNullable<ReturnType<typeof conversation.openQuestion>>} open */
function choices(open) {
  const group = Object.assign(document.createElement("div"), { className: "options", role: "group" });
  group.ariaLabel = "Answers";
  for (const choice of open.question.responseSchema?.enum ?? []) {
    group.append(button(String(choice), () => sending(() => conversation.answer(open, choice))));
  }
  return group;
}

/** @type {(exchange: import("./conversation.js").Exchange) => Generator<Item>} */
function* itemsOf(exchange) {
  const { id, sentAt, replies, repliedAt, questions, waitsSince, endedAt, problem } = exchange;
  yield bubble(id, sentAt, exchange.text, "mine");
  for (const [index, { text }] of replies.entries()) yield bubble(`${id}.${index}`, repliedAt[index], text, "reply");
  if (waitsSince) yield { key: `${id}.waiting`, at: waitsSince, make: () => copyOf("#waiting") };
  if (!endedAt) return;
  const answers = exchanges.filter(({ resume }) => resume && resume[0].interruptId === questions[0]?.id);
  for (const [index, question] of questions.slice(0, conversation.answersTo(exchange).length + 1).entries()) {
    yield bubble(question.id, answers[index - 1]?.endedAt ?? endedAt, question.message ?? "", "question");
  }
  if (problem) yield bubble(`${id}.problem`, endedAt, problem, "problem");
}

function draw() {
  const items = exchanges.flatMap((exchange) => [...itemsOf(exchange)]).sort((one, other) => one.at - other.at);
  const open = conversation.openQuestion();
  const working = exchanges.filter(({ endedAt, waitsSince }) => !endedAt && !waitsSince);
  if (open) {
    // A late reply to an earlier message must not come between the question and its choices.
    items.sort((one, other) => Number(one.key === open.question.id) - Number(other.key === open.question.id));
    items.push({ key: `${open.question.id}.choices`, at: 0, make: () => choices(open) });
  }
  if (working.some(({ replies }) => !replies.length)) items.push({ key: "…", at: 0, make: () => copyOf("#typing") });
  place(items);

  const isWaiting = exchanges.some(({ waitsSince }) => waitsSince);
  // A screen reader then reads a reply once, and not at each word.
  scroller.ariaBusy = String(working.length > 0);
  status.className = "";
  setText(status, isWaiting ? "Your request is with our staff" : "Support chat");
  input.placeholder = open ? "Write your answer" : "Write a message";
  if (open || working.length) suggest();
  else if (isWaiting) suggest("How long will it take?", "Never mind, I'll keep it");
  else suggest("I'd like a refund", "How fast is delivery?");
}

/** @param {Item[]} items */
function place(items) {
  for (const [key, element] of drawn) {
    if (!items.some((item) => item.key === key) && drawn.delete(key)) element.remove();
  }
  for (const [index, { key, text, make }] of items.entries()) {
    const element = drawn.get(key) ?? make();
    drawn.set(key, element);
    if (text !== undefined) setText(element, text);
    // The greeting comes first.
    const present = list.children[index + 1] ?? null;
    if (present !== element) list.insertBefore(element, present);
  }
}

/** @param {string[]} texts */
function suggest(...texts) {
  if (suggestions.textContent === texts.join("")) return;
  suggestions.replaceChildren(...texts.map((text) => button(text, () => sending(() => conversation.say(text)))));
}

/** @param {() => void} send */
function sending(send) {
  send();
  scroller.scrollTop = 0;
  // A button that was pressed has gone. On a phone, the keyboard would cover the reply.
  if (matchMedia("(hover: hover)").matches) input.focus();
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const text = input.value.trim();
  if (!text) return;
  const open = conversation.openQuestion();
  const meant = open?.question.responseSchema?.enum?.filter((choice) =>
    String(choice).toLowerCase().includes(text.toLowerCase()),
  );
  sending(() => (open ? conversation.answer(open, meant?.length === 1 ? meant[0] : text) : conversation.say(text)));
  input.value = "";
  sessionStorage.removeItem("shop.draft");
});

input.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  form.requestSubmit();
});
input.addEventListener("input", () => sessionStorage.setItem("shop.draft", input.value));
input.value = sessionStorage.getItem("shop.draft") ?? "";

on("click", "#restart", () => {
  const isOver = exchanges.every(({ endedAt }) => endedAt);
  if (isOver || confirm("Start a new chat? You will not see the answer to this one.")) conversation.startOver();
});

// In a window of its own, so that the reply can be seen arriving.
on("click", "a[target=inbox]", (_, event) => {
  const size = `width=${Math.max(900, screen.availWidth / 2)},height=${screen.availHeight},left=${screen.availWidth}`;
  if (window.open("/", "inbox", size)) event.preventDefault();
});

conversation.news.addEventListener("change", draw);
conversation.news.addEventListener("lost", () => {
  status.className = "lost";
  setText(status, "Reconnecting…");
});
conversation.open();
