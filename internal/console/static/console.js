// The pages work without this. It adds copy buttons, and keeps the pipeline current.
"use strict";

function offerCopying(root) {
  for (const button of root.querySelectorAll("[data-copy]")) button.hidden = !navigator.clipboard;
}

document.addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  await navigator.clipboard.writeText(target.previousElementSibling.textContent);
  target.textContent = "Copied";
  setTimeout(() => (target.textContent = "Copy"), 1500);
});

// swap replaces a region, and keeps the reader's focus, selection and place in its tables.
function swap(region, fresh) {
  const selection = getSelection();
  if (!selection.isCollapsed && selection.containsNode(region, true)) return;
  const stops = (root) => [...root.querySelectorAll("a, button, [tabindex]")];
  const focused = stops(region).indexOf(document.activeElement);
  const offsets = stops(region).map((stop) => stop.scrollLeft);
  region.replaceWith(fresh);
  offerCopying(fresh);
  stops(fresh).forEach((stop, i) => (stop.scrollLeft = offsets[i] ?? 0));
  stops(fresh)[focused]?.focus({ preventScroll: true });
}

async function follow(live) {
  for (;;) {
    await new Promise((resume) => setTimeout(resume, live.dataset.refresh));
    if (!live.checked || document.hidden) continue;
    const text = await fetch(location.origin + location.pathname, { signal: AbortSignal.timeout(15000) })
      .then((response) => response.ok && response.text())
      .catch(() => false);
    document.getElementById("offline").hidden = Boolean(text);
    if (!text) continue;
    const page = new DOMParser().parseFromString(text, "text/html");
    for (const fresh of page.querySelectorAll("[data-live]")) swap(document.getElementById(fresh.id), fresh);
  }
}

offerCopying(document);
for (const live of document.querySelectorAll("[data-refresh]")) {
  live.parentElement.hidden = false;
  follow(live);
}
