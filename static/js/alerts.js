// Desktop notifications about new requests and those whose turn has come, for users who turn them on.

import * as live from "./live.js";

const NEW_FOR_SECONDS = 30;
const told = new Set();

const isOn = () => Boolean(localStorage.getItem("alerts")) && window.Notification?.permission === "granted";

export function offer(button) {
  button.hidden = !window.Notification;
  button.ariaPressed = String(isOn());
  button.addEventListener("click", async () => {
    const wanted = !isOn();
    if (wanted && (await Notification.requestPermission()) === "denied") {
      alert("The browser blocks notifications from this site. Allow them in its site settings.");
    }
    localStorage.setItem("alerts", wanted ? "on" : "");
    button.ariaPressed = String(isOn());
  });
}

live.on("changed", ({ rows, turns = {} }) => {
  if (!isOn()) return;
  const news = (row) => `${row.id} ${turns[row.id] ?? ""}`;
  const isRecent = (row) => row.id in turns || row.age < NEW_FOR_SECONDS;
  const fresh = rows.filter((row) => row.pending && isRecent(row) && !told.has(news(row)));
  fresh.forEach((row) => told.add(news(row)).add(`${row.id} `));
  if (!fresh.length || document.hasFocus()) return;
  // All notifications share one tag, so a burst or a second tab replaces the notification instead of adding more.
  const title = fresh.length > 1 ? `${fresh.length} requests are waiting` : "A request is waiting";
  new Notification(title, { body: fresh[0].title, tag: "hitl-console" }).onclick = () => window.focus();
});
