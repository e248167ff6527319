// Draws each `.chart` from the figure in the JSON block that follows it.
"use strict";

const charts = (() => {
  const variable = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();
  const narrow = matchMedia("(max-width: 640px)");

  // Figures name their colours as CSS variables, so that one figure serves light and dark.
  function coloured(value, key = "") {
    if (typeof value === "string") return key.endsWith("color") && value.startsWith("--") ? variable(value) : value;
    if (Array.isArray(value)) return typeof value[0] === "object" ? value.map((item) => coloured(item)) : value;
    if (value === null || typeof value !== "object") return value;
    return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, coloured(item, name)]));
  }

  const axis = { gridcolor: "--line", linecolor: "--line", zeroline: false, automargin: true, ticklabelstandoff: 6, title: { font: { size: 12 }, standoff: 8 } };
  const template = {
    layout: {
      font: { family: variable("--sans"), size: 12, color: "--muted" },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      margin: { l: 8, r: 12, t: 8, b: 8 },
      hoverlabel: { bgcolor: "--card", bordercolor: "--line-strong", align: "left", font: { family: variable("--sans"), color: "--text" } },
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
      xaxis: axis,
      yaxis: axis,
    },
  };

  let plotly;
  function loadPlotly() {
    return (plotly ??= window.Plotly ?? new Promise((resolve, reject) => {
      const script = Object.assign(document.createElement("script"), { src: document.body.dataset.plotly });
      script.onload = resolve;
      script.onerror = reject;
      document.head.append(script);
    }));
  }

  async function draw(element) {
    await loadPlotly();
    const figure = JSON.parse(element.nextElementSibling.textContent);
    const layout = coloured({ template, ...figure.layout, ...(narrow.matches && figure.narrow) });
    const config = { displayModeBar: false, responsive: true, showTips: false, doubleClick: false, typesetMath: false };
    await Plotly.react(element, coloured(figure.data), layout, config);
    const announce = (name, detail) => element.dispatchEvent(new CustomEvent(`chart_${name}`, { bubbles: true, detail }));
    if (!("drawn" in element.dataset)) {
      for (const name of ["click", "doubleclick", "relayout"]) element.on(`plotly_${name}`, (detail) => announce(name, detail));
      element.dataset.drawn = performance.now();
    }
    announce("drawn");
  }

  const drawAll = (root) => root.querySelectorAll(".chart").forEach(draw);
  for (const query of [narrow, matchMedia("(prefers-color-scheme: dark)")]) query.addEventListener("change", () => drawAll(document));
  drawAll(document);
  return { drawAll };
})();
