// Hides a trial's figures while the form differs from the rule that was tried.

import { isTouched } from "../js/drafts.js";

const form = document.querySelector(".rule-form");
const isChanged = (control) => Boolean(control.checked) !== Boolean(control.defaultChecked) || isTouched(control);
const controls = () => [...form.querySelectorAll("input, textarea, select")];
const tried = controls();

function update() {
  const now = controls();
  const isOutdated = now.length !== tried.length || now.some((each) => !tried.includes(each) || isChanged(each));
  document.querySelector("#trial-result").hidden = isOutdated;
  document.querySelector("#trial-outdated").hidden = !isOutdated;
}

form.addEventListener("input", update);
// Going back to this page can fill the form in without an input event.
addEventListener("pageshow", update);
update();
