// Bringing a page up to date while leaving alone all that did not change: focus, scroll, what is open.
// An element marked data-parts is compared child by child, by data-key. Any other is replaced whole.

const served = new WeakMap();

/** What the server sent, less the times, which the page rewrites. */
function signature(element) {
  return element.outerHTML.replace(/(<time datetime="[^"]*")[^>]*>[^<]*/g, "$1");
}

export function parse(html) {
  return new DOMParser().parseFromString(html, "text/html").body;
}

/** Call before a script touches the element. */
export function remember(element) {
  if ("parts" in element.dataset) [...element.children].forEach(remember);
  else served.set(element, signature(element));
  return element;
}

/** Returns the elements that were put in. */
export function update(old, fresh) {
  const focused = document.activeElement;
  const added = patch(old, fresh);
  if (!focused.isConnected) {
    const twin = focused.id ? `#${CSS.escape(focused.id)}` : focused.matches("a") && `a[href="${CSS.escape(focused.getAttribute("href"))}"]`;
    if (twin) document.querySelector(twin)?.focus({ preventScroll: true });
  }
  return added;
}

function patch(old, fresh) {
  if (!("parts" in old.dataset && "parts" in fresh.dataset)) {
    if (served.get(old) === signature(fresh)) return [];
    old.replaceWith(remember(fresh));
    return [fresh];
  }
  for (const name in old.dataset) if (!(name in fresh.dataset)) delete old.dataset[name];
  Object.assign(old.dataset, fresh.dataset);
  const wanted = new Set([...fresh.children].map((child) => child.dataset.key));
  for (const child of [...old.children]) if (!wanted.has(child.dataset.key)) child.remove();
  const present = new Map([...old.children].map((child) => [child.dataset.key, child]));
  return [...fresh.children].flatMap((child, index) => {
    const kept = present.get(child.dataset.key);
    if (!kept || kept !== old.children[index]) old.insertBefore(kept ?? remember(child), old.children[index] ?? null);
    return kept ? patch(kept, child) : [child];
  });
}
