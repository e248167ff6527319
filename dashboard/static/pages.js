// What only served pages do: submit filters as they change, and keep work in progress up to date.
"use strict";

// Arrow keys change a closed select at every step, so the keyboard applies a filter with the form's button.
let usedPointer = false;
addEventListener("pointerdown", () => (usedPointer = true), true);
addEventListener("keydown", () => (usedPointer = false), true);
document.addEventListener("change", ({ target }) => {
  if (usedPointer && target.matches("[data-filters] select")) target.form.requestSubmit();
});

// A page with `data-refresh` is fetched again, and each `data-live` part that has changed is replaced.
const shownParts = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.innerHTML]));

function replacePart(part, fresh) {
  const focused = part.contains(document.activeElement) && document.activeElement;
  if (focused && focused.matches("input, select")) return false;
  const focusedFold = focused && focused.matches("summary") && focused.parentElement.id;
  const focusedLink = focused && focused.getAttribute("href");
  shownParts.set(part.id, fresh.innerHTML);
  for (const fold of part.querySelectorAll("details[id]")) {
    const twin = fresh.querySelector(`#${CSS.escape(fold.id)}`);
    if (twin && fold.matches(".row[open]")) twin.replaceWith(fold);
    else if (twin) twin.open = fold.open;
  }
  for (const chart of part.querySelectorAll(".chart[data-drawn]")) Plotly.purge(chart);
  part.replaceChildren(...fresh.childNodes);
  charts.drawAll(part);
  if (focusedFold) document.getElementById(focusedFold)?.firstElementChild.focus({ preventScroll: true });
  if (focusedLink) part.querySelector(`[href="${CSS.escape(focusedLink)}"]`)?.focus({ preventScroll: true });
  return true;
}

async function refresh() {
  let again = true;
  if (!document.hidden) {
    const page = await fetchPage(location.href).catch(() => null);
    document.getElementById("stale").hidden = page !== null;
    if (page) {
      again = "refresh" in page.body.dataset;
      document.title = page.title;
      for (const fresh of page.querySelectorAll("[data-live]")) {
        const part = document.getElementById(fresh.id);
        if (part && shownParts.get(part.id) !== fresh.innerHTML && !replacePart(part, fresh)) again = true;
      }
    }
  }
  if (again) setTimeout(refresh, 1000 * document.body.dataset.refresh);
}

if ("refresh" in document.body.dataset) setTimeout(refresh, 1000 * document.body.dataset.refresh);
