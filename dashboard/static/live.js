// Replaces parts of a page, and leaves what the reader has opened, typed or focused as it is.
"use strict";

const CONTROLS = "input:not([type=hidden]), select, textarea";

function isEdited(control) {
  if (control.options) return control.selectedIndex !== Math.max(0, [...control.options].findIndex((option) => option.defaultSelected));
  return control.matches("[type=checkbox], [type=radio]") ? control.checked !== control.defaultChecked : control.value !== control.defaultValue;
}

function twinOf(control, part, fresh) {
  const alike = (other) => other.name === control.name && other.form?.getAttribute("action") === control.form?.getAttribute("action");
  const [olds, news] = [part, fresh].map((root) => [...root.querySelectorAll(CONTROLS)].filter(alike));
  return olds.length === news.length ? news[olds.indexOf(control)] : undefined;
}

const line = (node, root) => (node === root ? [] : [node, ...line(node.parentElement, root)]);

// Replaces everything around a control. Taking it out of the page, even for a moment, would close a phone's keyboard.
function replaceAround(olds, news) {
  for (const [level, old] of olds.entries()) {
    const siblings = [...news[level].parentNode.childNodes];
    const at = siblings.indexOf(news[level]);
    for (const node of [...old.parentNode.childNodes]) if (node !== old) node.remove();
    old.before(...siblings.slice(0, at));
    old.after(...siblings.slice(at + 1));
  }
}

function replacePart(part, fresh) {
  const focused = part.contains(document.activeElement) && document.activeElement;
  const focusedFold = focused && focused.matches("summary") && focused.parentElement.id;
  const focusedLink = focused && focused.getAttribute("href");
  const twins = new Map([...part.querySelectorAll(CONTROLS)].map((control) => [control, twinOf(control, part, fresh)]));
  const held = twins.get(focused) && [line(focused, part), line(twins.get(focused), fresh)];
  for (const [control, twin] of twins) {
    if (!twin || !isEdited(control)) continue;
    if (control.type === "file") twin.files = control.files;
    else Object.assign(twin, { value: control.value, checked: control.checked });
  }
  for (const fold of part.querySelectorAll("details[id]")) {
    const twin = fresh.querySelector(`#${CSS.escape(fold.id)}`);
    if (twin && fold.matches(".row[open]")) twin.replaceWith(fold);
    else if (twin) twin.open = fold.open;
  }
  for (const chart of part.querySelectorAll(".chart[data-drawn]")) Plotly.purge(chart);
  if (held && held[0].length === held[1].length) replaceAround(...held);
  else part.replaceChildren(...fresh.childNodes);
  charts.drawAll(part);
  if (focusedFold) document.getElementById(focusedFold)?.firstElementChild.focus({ preventScroll: true });
  if (focusedLink) part.querySelector(`[href="${CSS.escape(focusedLink)}"]`)?.focus({ preventScroll: true });
}

// A page with `data-refresh` is fetched again, and each `data-live` part that has changed is replaced.
const shownParts = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.innerHTML]));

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
        if (!part || shownParts.get(part.id) === fresh.innerHTML) continue;
        shownParts.set(part.id, fresh.innerHTML);
        replacePart(part, fresh);
      }
    }
  }
  if (again) setTimeout(refresh, 1000 * document.body.dataset.refresh);
}

if ("refresh" in document.body.dataset) setTimeout(refresh, 1000 * document.body.dataset.refresh);
