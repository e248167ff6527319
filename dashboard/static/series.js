// A click on a series' point opens its comparison or, while picking, fills in the form under the chart.
// The zoom and the picked points stand in the page's address, as the names of commits.
"use strict";

const pickForm = document.getElementById("pick");
const pickButton = document.getElementById("picking");
let picked = [];

pickButton?.addEventListener("click", () => {
  pickButton.ariaPressed = pickButton.ariaPressed !== "true";
  picked = [];
});

const placeOf = (chart, name) => chart.layout.meta.commits.indexOf(name);

function showPicked(chart) {
  const places = [pickForm.elements.base, pickForm.elements.head].map(({ value }) => placeOf(chart, value.trim()));
  const line = { color: getComputedStyle(chart).color, width: 1.5 };
  const rules = places.filter((x) => x >= 0).map((x) => ({ name: "pick", type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line }));
  const others = chart.layout.shapes.filter((shape) => shape.name !== "pick");
  if (rules.length || others.length < chart.layout.shapes.length) Plotly.relayout(chart, { shapes: [...others, ...rules] });
}

function pick(chart, place) {
  if (picked.length === 1 && picked[0] === place) return;
  picked = picked.length === 1 ? [picked[0], place].sort((a, b) => a - b) : [place];
  const [base, head = ""] = picked.map((at) => chart.layout.meta.commits[at]);
  pickForm.elements.base.value = base;
  pickForm.elements.head.value = head;
  remember({ base: [base], head: [head] });
  showPicked(chart);
}

// The first click of a double click, which zooms out, must not leave the page.
const DOUBLE_CLICK_MS = 300;
let leaving;
document.addEventListener("chart_doubleclick", ({ target: chart }) => {
  clearTimeout(leaving);
  // Plotly takes any two quick clicks for a double click, however far apart. While picking, they are two picks.
  if (!chart.matches(".series") || pickButton?.ariaPressed === "true") return;
  const { range } = JSON.parse(chart.nextElementSibling.textContent).layout.xaxis;
  Plotly.relayout(chart, { "xaxis.range": range, "yaxis.autorange": true });
});

// A tap comes twice: as a touch, and then as the click that the browser makes of it.
let tapped = false;
addEventListener("touchstart", () => (tapped = false), true);
addEventListener("pointerdown", () => (tapped = false), true);

// Plotly mistakes a quick second tap for the first one, or for a double click. So while picking, taps are placed here.
const TAP_SLOP_PX = 10;
let touch;
addEventListener("pointerdown", (event) => (touch = event.pointerType === "touch" ? event : null), true);
addEventListener("pointerup", ({ clientX, clientY }) => {
  const chart = touch?.target.closest(".chart.series");
  if (!chart || pickButton?.ariaPressed !== "true") return;
  if (Math.hypot(clientX - touch.clientX, clientY - touch.clientY) > TAP_SLOP_PX) return;
  const { left, width } = chart.querySelector(".nsewdrag").getBoundingClientRect();
  const [from, to] = chart.layout.xaxis.range;
  const place = Math.round(from + ((clientX - left) / width) * (to - from));
  if (place >= from && place <= to && place in chart.layout.meta.commits) pick(chart, place);
}, true);

document.addEventListener("chart_click", ({ target: chart, detail }) => {
  if (tapped) return;
  tapped = true;
  const { x } = detail.points[0];
  clearTimeout(leaving);
  if (pickButton?.ariaPressed === "true") return touch || pick(chart, x);
  const commits = chart.layout.meta.commits;
  if (x === 0) return; // Nothing before it is on the chart.
  const address = new URL(chart.closest("[data-compare]").dataset.compare, location);
  address.searchParams.set("base", commits[x - 1]);
  address.searchParams.set("head", commits[x]);
  if (!(detail.event.detail >= 2)) leaving = setTimeout(() => location.assign(address), DOUBLE_CLICK_MS);
});

// After a zoom, names commits that are in view.
document.addEventListener("chart_relayout", ({ target: chart, detail }) => {
  if (!Object.keys(detail).some((key) => /^[xy]axis\.(auto)?range/.test(key))) return;
  const { commits, labels } = chart.layout.meta;
  const [from, to] = chart.layout.xaxis.range;
  const zoomed = from > 0 || to < commits.length - 1;
  const ends = [Math.max(Math.ceil(from), 0), Math.min(Math.floor(to), commits.length - 1)].map((place) => zoomed && commits[place]);
  const levels = chart.layout.yaxis.autorange ? [] : chart.layout.yaxis.range.map((level) => level.toPrecision(6));
  remember({ from: [ends[0]], to: [ends[1]], levels: [levels.join("_")] });
  const count = Math.min(8, Math.floor(chart.clientWidth / 120));
  const places = Array.from({ length: count }, (_, share) => Math.round(from + ((share + 0.5) * (to - from)) / count));
  const tickvals = [...new Set(places)].filter((place) => place in commits);
  const ticktext = tickvals.map((place) => (labels ?? commits)[place].replaceAll("&", "&amp;").replaceAll("<", "&lt;"));
  Plotly.relayout(chart, { "xaxis.tickvals": tickvals, "xaxis.ticktext": ticktext });
});

function restoreView(chart) {
  if (!chart.matches(".series")) return;
  const given = new URLSearchParams(location.search);
  const [from, to] = ["from", "to"].map((name) => placeOf(chart, given.get(name)));
  const levels = given.get("levels")?.split("_").map(Number) ?? [];
  const view = {};
  if (from >= 0 && to >= from) view["xaxis.range"] = [from - 0.4, to + 0.4];
  if (levels.length === 2 && levels.every(Number.isFinite)) view["yaxis.range"] = levels;
  if (Object.keys(view).length) Plotly.relayout(chart, view);
  if (pickForm) showPicked(chart);
}

document.addEventListener("chart_drawn", ({ target }) => restoreView(target));
// With plotly.js in the browser's cache, a chart may be drawn before this script has arrived.
document.querySelectorAll(".chart[data-drawn]").forEach(restoreView);
