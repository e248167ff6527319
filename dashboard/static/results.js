// Opens a result's row. In the self-contained report, which has no server to ask, it also filters the rows.
"use strict";

async function fetchPage(url, options) {
  const response = await fetch(url, options);
  // A refused form comes back on its page.
  const refused = options && response.headers.get("content-type")?.startsWith("text/html");
  if (!response.ok && !refused) throw new Error(`the service answered ${response.status}`);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

async function fillRow(row) {
  row.querySelector(".notice.failed.detail")?.remove();
  if (row.querySelector(".detail")) return;
  try {
    const source = row.querySelector("template")?.content ?? (await fetchPage(row.dataset.page));
    if (!row.querySelector(".detail")) row.append(source.querySelector(".detail"));
    charts.drawAll(row);
  } catch (error) {
    const textContent = `This result could not be loaded: ${error.message}. Open the row again to retry.`;
    row.append(Object.assign(document.createElement("p"), { className: "notice failed detail", textContent }));
  }
}

document.addEventListener("toggle", ({ target }) => target.matches(".row[open]") && fillRow(target), true);

function reveal(id) {
  const row = document.getElementById(id);
  if (!row?.matches(".row")) return false;
  for (let fold = row; fold; fold = fold.parentElement.closest("details")) fold.open = true;
  row.scrollIntoView({ block: "center" });
  row.firstElementChild.focus({ preventScroll: true });
  return true;
}

document.addEventListener("chart_click", ({ target, detail }) => {
  const id = detail.points[0].customdata;
  if (!target.matches(".forest") || reveal(`result-${id}`)) return;
  const page = target.closest("[data-results]").dataset.results;
  if (page) location.assign(page + id);
});
addEventListener("hashchange", () => reveal(location.hash.slice(1)));
reveal(location.hash.slice(1));

// `n=64` matches neither `n=640` nor `min=64`.
function wordPattern(word) {
  const [start, end] = [/^[^=]+=/.test(word) ? "(?<!\\w)" : "", /=./.test(word) ? "(?![\\w.])" : ""];
  return new RegExp(start + word.replace(/\W/g, "\\$&") + end);
}

const localFilters = document.querySelector("form[data-local]");
localFilters?.addEventListener("submit", (event) => event.preventDefault());
localFilters?.addEventListener("input", () => {
  const { q, device, show } = Object.fromEntries(new FormData(localFilters));
  const patterns = q.toLowerCase().split(/[\s,]+/).map(wordPattern);
  let total = 0;
  for (const section of document.querySelectorAll("[data-section]")) {
    let count = 0;
    for (const row of section.querySelectorAll(".row")) {
      const wanted = (!show || show === section.dataset.section) && (!device || device === row.dataset.device);
      row.hidden = !(wanted && patterns.every((pattern) => pattern.test(row.dataset.text)));
      count += !row.hidden;
    }
    section.hidden = !count;
    section.querySelector(".count").textContent = count.toLocaleString("en");
    if (q || device || show) section.open = true;
    total += count;
  }
  document.getElementById("no-match").hidden = total > 0;
});
