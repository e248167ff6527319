// A click on a series' point opens its comparison or, while picking, fills in the form under the chart.
"use strict";

const pickForm = document.getElementById("pick");
const pickButton = document.getElementById("picking");
let picked = [];

pickButton?.addEventListener("click", () => {
  pickButton.ariaPressed = pickButton.ariaPressed !== "true";
  picked = [];
});

function pick(chart, place) {
  picked = picked.length === 1 && picked[0] !== place ? [picked[0], place].sort((a, b) => a - b) : [place];
  const [base, head = ""] = picked.map((at) => chart.layout.meta.commits[at]);
  pickForm.elements.base.value = base;
  pickForm.elements.head.value = head;
  const line = { color: getComputedStyle(chart).color, width: 1.5 };
  const rules = picked.map((x) => ({ name: "pick", type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line }));
  Plotly.relayout(chart, { shapes: [...chart.layout.shapes.filter((shape) => shape.name !== "pick"), ...rules] });
}

// The first click of a double click, which zooms out, must not leave the page.
const DOUBLE_CLICK_MS = 300;
let leaving;
document.addEventListener("chart_doubleclick", () => clearTimeout(leaving));

document.addEventListener("chart_click", ({ target: chart, detail }) => {
  const { x } = detail.points[0];
  clearTimeout(leaving);
  if (pickButton?.ariaPressed === "true") return pick(chart, x);
  const commits = chart.layout.meta.commits;
  if (x === 0) return; // Nothing before it is on the chart.
  const address = new URL(chart.closest("[data-compare]").dataset.compare, location);
  address.searchParams.set("base", commits[x - 1]);
  address.searchParams.set("head", commits[x]);
  if (detail.event.detail < 2) leaving = setTimeout(() => location.assign(address), DOUBLE_CLICK_MS);
});

// Names commits that are in view after a zoom.
document.addEventListener("chart_relayout", ({ target: chart, detail }) => {
  if (!Object.keys(detail).some((key) => key.startsWith("xaxis.range"))) return;
  const commits = chart.layout.meta.commits;
  const [from, to] = chart.layout.xaxis.range;
  const count = Math.min(8, Math.floor(chart.clientWidth / 120));
  const places = Array.from({ length: count }, (_, share) => Math.round(from + ((share + 0.5) * (to - from)) / count));
  const tickvals = [...new Set(places)].filter((place) => place in commits);
  const ticktext = tickvals.map((place) => commits[place].slice(0, 12).replaceAll("&", "&amp;").replaceAll("<", "&lt;"));
  Plotly.relayout(chart, { "xaxis.tickvals": tickvals, "xaxis.ticktext": ticktext });
});
