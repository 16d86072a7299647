// Draws each `data-figure`. plotly.js is large, so only a page with a chart loads it.

const drawn = new WeakMap();
const dragmode = matchMedia("(pointer: coarse)").matches ? false : "zoom"; // a finger on a chart must still scroll
let plotly;

function loadPlotly() {
  return (plotly ??= new Promise((resolve, reject) => {
    const script = Object.assign(document.createElement("script"), { src: document.body.dataset.plotly });
    script.addEventListener("load", () => resolve(window.Plotly));
    script.addEventListener("error", () => {
      plotly = undefined;
      reject(new Error("plotly.js could not be loaded."));
    });
    document.head.append(script);
  }));
}

export async function drawCharts() {
  if (!document.querySelector("[data-figure]")) return;
  const Plotly = await loadPlotly();
  for (const chart of document.querySelectorAll("[data-figure]")) {
    if (drawn.get(chart) === chart.dataset.figure) continue;
    drawn.set(chart, chart.dataset.figure);
    const { data, layout } = JSON.parse(chart.dataset.figure);
    // Plotly sets classes on its element, so it gets one of its own that a refresh leaves alone.
    const canvas = chart.firstElementChild ?? chart.appendChild(document.createElement("div"));
    // A constant `uirevision` keeps the reader's zoom when new data arrives.
    Plotly.react(canvas, data, { ...layout, uirevision: 1, dragmode }, { responsive: true, displayModeBar: false });
  }
}
