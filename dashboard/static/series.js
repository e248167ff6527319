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

document.addEventListener("point", ({ target: chart, detail: { x } }) => {
  if (!chart.matches(".series")) return;
  if (pickButton?.ariaPressed === "true") return pick(chart, x);
  const commits = chart.layout.meta.commits;
  if (x === 0) return; // Nothing before it is on the chart.
  const address = new URL(chart.closest("[data-compare]").dataset.compare, location);
  address.searchParams.set("base", commits[x - 1]);
  address.searchParams.set("head", commits[x]);
  location.assign(address);
});
