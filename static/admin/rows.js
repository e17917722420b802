// Adds and removes the rows of a list in a form: see admin/parts/rows.html.

import { all, find, on, required } from "../js/dom.js";

// Above any number that the server gives a row. The server goes by the rows' order.
let next = 1000;

/**
 * @param {HTMLTemplateElement} blank
 * @param {string} number
 */
function numbered(blank, number) {
  const row = document.importNode(blank.content, true);
  for (const name of ["name", "id", "for"]) {
    for (const each of all(row, `[${name}]`)) {
      each.setAttribute(name, (each.getAttribute(name) ?? "").replace("-NEW-", number));
    }
  }
  return row;
}

/** @param {HTMLElement} list */
function update(list) {
  required("[data-add]", HTMLButtonElement, list).hidden = all(list, "[data-row]").length >= Number(list.dataset.most);
}

on("click", "[data-rows]", (list, { target }) => {
  const button = target instanceof Element && target.closest("[data-add], [data-remove]");
  if (!button) return;
  const row = button.closest("[data-row]");
  const blank = required("template", HTMLTemplateElement, list);
  if (row) row.remove();
  else blank.before(numbered(blank, `-${next++}-`));
  update(list);
  (row ? find(list, "[data-add]") : find(blank.previousElementSibling ?? list, "input, select"))?.focus();
  list.dispatchEvent(new Event("input", { bubbles: true }));
});

for (const list of all(document, "[data-rows]")) update(list);
