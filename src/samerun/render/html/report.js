"use strict";

// A chart is drawn when it nears the screen and dropped when it leaves, so that thousands stay fast.
// Its numbers come from `figures.data`, where NaN and the infinities are strings.

const root = document.documentElement;
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const visibleFigures = new Set();
const isFiniteValue = (value) => typeof value === "number";
const isPressed = (button) => button.getAttribute("aria-pressed") === "true";
const withGaps = (values) => values.map((value) => (isFiniteValue(value) ? value : null));

// Plotly reads tags, such as links, in any label.
const asText = (name) => name.replace(/[&<>]/g, (char) => `&#${char.charCodeAt(0)};`);

// Plotly needs colours resolved to numbers.
function colour(name, opacity = 1) {
  const probe = root.appendChild(document.createElement("i"));
  probe.style.color = `var(--${name})`;
  const channels = getComputedStyle(probe).color.match(/\d+/g).slice(0, 3);
  probe.remove();
  return `rgba(${channels},${opacity})`;
}

// A point with no finite neighbour has no line to show it, so it gets a dot.
function line(x, values, color, width) {
  const y = withGaps(values);
  const size = y.map((_, n) => (isFiniteValue(y[n - 1]) || isFiniteValue(y[n + 1]) ? 0 : 4 + 2 * width));
  const mode = size.some((dot, n) => dot && y[n] !== null) ? "lines+markers" : "lines";
  return { x, y, mode, line: { color, width }, marker: { color, size, opacity: 1, line: { width: 0 } } };
}

function band([x, lows, , highs], fillcolor) {
  const outline = (values) => x.flatMap((step, n) => (isFiniteValue(values[n]) ? [[step, values[n]]] : []));
  const points = [...outline(lows), ...outline(highs).reverse()];
  const [steps, values] = [0, 1].map((column) => points.map((point) => point[column]));
  return { x: steps, y: values, mode: "none", fill: "toself", fillcolor, hoverinfo: "skip" };
}

// NaN and infinity are marked along the top edge, and minus infinity along the bottom.
function marks(lines, color) {
  const found = lines.flatMap(([x, y]) => y.flatMap((text, n) => (isFiniteValue(text) ? [] : [[x[n], text]])));
  const points = [...new Map(found.map((point) => [String(point), point])).values()];
  return {
    x: points.map(([step]) => step),
    y: points.map(([, text]) => (text === "-Infinity" ? 0.03 : 0.97)),
    text: points.map(([, text]) => text),
    yaxis: "y2",
    mode: "markers",
    marker: { color, symbol: "x", size: 7 },
    hovertemplate: "%{text}",
  };
}

function tracesOf({ lines, spread }, number, name, width) {
  const tint = (opacity) => colour(`curve-${number % 8}`, opacity);
  const traces = [];
  if (spread.length) {
    const [x, lows, means, highs] = spread;
    const faint = tint(0.35);
    traces.push(band(spread, tint(0.15)));
    traces.push(...lines.map(([steps, values]) => ({ ...line(steps, values, faint, 0.8), hoverinfo: "skip" })));
    traces.push({
      ...line(x, means, tint(1), width),
      customdata: lows.map((low, n) => [low, highs[n]]),
      hovertemplate: "%{y:.5~g} (%{customdata[0]:.5~g} to %{customdata[1]:.5~g})",
    });
  } else {
    const thin = (steps) => (steps.length > 300 ? width / 1.6 : width);
    traces.push(...lines.map(([x, y]) => ({ ...line(x, y, tint(1), thin(x)), hovertemplate: "%{y:.7~g}" })));
  }
  return [...traces, marks(lines, tint(1))].filter(({ x }) => x.length).map((trace) => ({ ...trace, name }));
}

// A metric that each run logged once has no curve, so the runs are shown side by side.
function sideBySide(curves) {
  if (!curves.every(({ lines }) => lines.every(([x]) => x.length === 1))) return false;
  curves.forEach((curve, number) => {
    for (const columns of curve.lines) columns[0] = [number];
    if (curve.spread.length) curve.spread[0] = curve.spread[0].map(() => number);
  });
  return true;
}

// A curve that blew up would flatten the others on a linear scale.
function chooseScale(button, curves) {
  const values = curves.flatMap(({ lines }) => lines.flatMap(([, y]) => y.filter(isFiniteValue)));
  values.sort((a, b) => a - b);
  button.hidden = !(values[0] > 0); // A logarithmic scale would drop points.
  const isSteep = !button.hidden && values.at(-1) > 100 * values[values.length >> 2];
  button.setAttribute("aria-pressed", (button.dataset.chosen ??= isSteep));
}

function draw(figure) {
  const curves = JSON.parse(figure.querySelector("script").textContent);
  const legend = [...figure.closest(".curves").querySelectorAll(".legend button")];
  const names = legend.map((button) => asText(button.textContent));
  const scale = figure.querySelector(".scale");
  chooseScale(scale, curves);
  const axis = { gridcolor: colour("rule"), zeroline: false, automargin: true, ticklabelstandoff: 4 };
  const xaxis = sideBySide(curves)
    ? { tickvals: [...names.keys()], ticktext: names, range: [-0.5, names.length - 0.5], showgrid: false }
    : { title: { text: figure.dataset.axis, standoff: 4 }, hoverformat: ",~f" };
  // The first curve is the thickest, so that it still shows beneath an equal one.
  const traces = curves.flatMap((curve, n) =>
    isPressed(legend[n]) ? tracesOf(curve, n, names[n], n || curves.length === 1 ? 1.8 : 3) : [],
  );
  const layout = {
    margin: { l: 10, r: 8, t: 10, b: 36 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { family: getComputedStyle(figure).fontFamily, size: 12, color: colour("dim") },
    xaxis: { ...axis, ...xaxis, type: "linear", spikecolor: colour("dim"), spikethickness: -2 },
    yaxis: { ...axis, type: isPressed(scale) ? "log" : "linear", exponentformat: "e", minorloglabels: "complete" },
    yaxis2: { overlaying: "y", range: [0, 1], fixedrange: true, visible: false },
    showlegend: false,
    hovermode: "x unified",
    hoverlabel: { bgcolor: colour("card"), bordercolor: colour("rule"), font: { color: colour("text") }, namelength: -1 },
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // A finger must still scroll.
  };
  Plotly.react(figure.querySelector(".plot"), traces, layout, { displayModeBar: false, responsive: true, showTips: false });
}

function onVisibilityChange(entries) {
  for (const { target, isIntersecting } of entries) {
    if (isIntersecting) {
      visibleFigures.add(target);
      draw(target);
    } else if (target.closest(".more") && visibleFigures.delete(target)) {
      Plotly.purge(target.querySelector(".plot"));
    }
  }
}

function on(event, selector, act) {
  document.addEventListener(event, ({ target }) => {
    const element = target.closest(selector);
    if (element) act(element);
  });
}

const redraw = () => visibleFigures.forEach(draw);
const observer = new IntersectionObserver(onVisibilityChange, { rootMargin: "400px" });
document.querySelectorAll("figure").forEach((figure) => observer.observe(figure));
prefersDark.addEventListener("change", redraw);
addEventListener("beforeprint", () => document.querySelectorAll(".curves > .charts figure").forEach(draw));

on("click", "#theme", () => {
  const isDark = root.style.colorScheme ? root.style.colorScheme === "dark" : prefersDark.matches;
  root.style.colorScheme = isDark ? "light" : "dark";
  redraw();
});
on("click", ".legend button", (button) => {
  button.setAttribute("aria-pressed", !isPressed(button));
  redraw();
});
on("click", ".scale", (button) => {
  button.dataset.chosen = !isPressed(button);
  draw(button.closest("figure"));
});
on("input", ".more input", (input) => {
  for (const figure of input.parentElement.querySelectorAll("figure")) {
    figure.hidden = !figure.querySelector("h3").textContent.toLowerCase().includes(input.value.toLowerCase());
  }
});
