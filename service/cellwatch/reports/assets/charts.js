// Draws each `.chart` from the JSON inside it, one at a time so that the page stays responsive.
(() => {
  const dark = matchMedia("(prefers-color-scheme: dark)");
  // On a touch screen a drag must scroll the page.
  const dragmode = matchMedia("(pointer: coarse)").matches ? false : "zoom";
  const config = { displayModeBar: false, showTips: false, doubleClick: "reset" };
  let busy = false;

  function themed(json) {
    const probe = document.body.appendChild(document.createElement("i"));
    const colours = {};
    const figure = JSON.parse(json, (key, value) => {
      if (key === "text" || typeof value !== "string" || !/^var\(--[a-z-]+\)$/.test(value)) return value;
      probe.style.color = value;
      return (colours[value] ??= getComputedStyle(probe).color);
    });
    probe.remove();
    return figure;
  }

  async function draw(chart) {
    const { data, layout } = themed(chart.querySelector("script").textContent);
    chart.dataset.drawn = chart.clientWidth;
    const size = { width: chart.clientWidth, height: chart.clientHeight };
    await Plotly.react(chart.querySelector(".plot"), data, { ...layout, ...size, dragmode }, config);
  }

  const waiting = () =>
    [...document.querySelectorAll(".chart")].filter(
      (chart) => chart.checkVisibility() && chart.dataset.drawn !== String(chart.clientWidth),
    );
  const distance = (chart) => Math.abs(chart.getBoundingClientRect().top);

  async function drawAll() {
    if (busy) return;
    busy = true;
    try {
      for (let charts; (charts = waiting()).length; ) {
        await draw(charts.reduce((a, b) => (distance(b) < distance(a) ? b : a))).catch(console.error);
        await new Promise((resolve) => setTimeout(resolve));
      }
    } finally {
      busy = false;
    }
  }

  function redraw() {
    for (const chart of document.querySelectorAll(".chart")) delete chart.dataset.drawn;
    drawAll();
  }

  function openLinked() {
    const target = document.getElementById(location.hash.slice(1));
    if (target instanceof HTMLDetailsElement) target.open = true;
  }

  dark.addEventListener("change", redraw);
  addEventListener("cellwatch:theme", redraw);
  addEventListener("cellwatch:refresh", drawAll);
  addEventListener("resize", drawAll);
  addEventListener("toggle", drawAll, true);
  addEventListener("hashchange", openLinked);
  openLinked();
  drawAll();
})();
