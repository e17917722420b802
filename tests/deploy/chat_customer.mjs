// The browser and the person around the code of docs/guides/chat.md, which the test appends to this file.

import { readFileSync } from "node:fs";

const [, , site, laterMessageFile] = process.argv;
const report = (news) => console.log(JSON.stringify(news));

const nodeFetch = fetch;
globalThis.fetch = (url, init) => nodeFetch(site + url, { ...init, headers: { ...init.headers, Cookie: "name=zoe" } });

// After a reload, the page has the ids that it had before.
let ids = 0;
crypto.randomUUID = () => `id-${ids++}`;

let places = 0;
function newBubbles() {
  const place = places++;
  return (messages) => report({ place, messages });
}

function askCustomer(question, schema) {
  report({ question, choices: schema.enum });
  return schema.enum[0];
}

process.on("SIGUSR2", async () => {
  const content = readFileSync(laterMessageFile, "utf8");
  await send(chat, { id: "later", role: "user", content }, newBubbles());
  report({ answered: content });
});
