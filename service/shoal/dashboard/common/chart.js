// Charts in the colours of the page.

import { connectionLost } from "./api.js";
import { h } from "./dom.js";
import { colourName, shapeOf } from "./looks.js";

const CONFIG = { displayModeBar: false, showTips: false, typesetMath: false, doubleClick: "reset" };
const touch = matchMedia("(pointer: coarse)");
const resolved = new Map();
let loading;

/**
 * plotly.js, or null if it could not be fetched; the next call then tries again. It is far larger
 * than all the rest, so only a view with a chart asks for it.
 */
function fetchPlotly() {
  return (loading ??= new Promise((resolve) => {
    const script = h("script", { src: "static/plotly.min.js" });
    script.onload = () => resolve(window.Plotly);
    script.onerror = () => resolve((loading = null));
    document.head.append(script);
  }));
}

/** A colour of the theme, such as "--text". */
export function colour(name) {
  const root = document.documentElement;
  const key = root.dataset.theme + name;
  if (!resolved.has(key)) resolved.set(key, getComputedStyle(root).getPropertyValue(name));
  return resolved.get(key);
}

export const colourOf = (look) => colour(colourName(look));

export const markerOf = (look, more) => ({ color: colourOf(look), symbol: shapeOf(look), ...more });

/** One marker for points of many looks. */
export const markersOf = (looks, more) => ({
  color: looks.map(colourOf),
  symbol: looks.map(shapeOf),
  ...more,
});

/** Users' text for a chart, which would read tags in it. It must not go in a hovertemplate. */
export const plain = (text) => text.replace(/[&<>$]/g, (sign) => `&#${sign.charCodeAt(0)};`);

export function dots(x, y, marker, hovertext) {
  return { x, y, mode: "markers", marker, hovertext, hoverinfo: hovertext ? "text" : "skip" };
}

/** One trace for many polylines, each a list of [x, y]. */
export function lines(paths, line) {
  const column = (i) => paths.flatMap((path) => [...path.map((point) => point[i]), null]);
  return { x: column(0), y: column(1), mode: "lines", line, hoverinfo: "skip" };
}

export const dashed = () => ({ width: 1.2, dash: "dash", color: colour("--text") });

/** `z` is a list of rows; `colours` are names, evenly spaced over its range. */
export function matrix(z, colours, more) {
  const colorscale = colours.map((name, i) => [i / (colours.length - 1), colour(name)]);
  // With no gap, or with a colour bar, plotly.js writes style attributes that the policy forbids.
  return { type: "heatmap", z, colorscale, ygap: 0.01, showscale: false, ...more };
}

/** The indices of `keys`, by key. */
export const indicesBy = (keys) => Map.groupBy(keys.keys(), (i) => keys[i]);

export const pick = (values, indices) => indices.map((i) => values[i]);

function themed({ xaxis, yaxis, ...layout }) {
  const axis = ({ title, ...rest } = {}) => ({
    gridcolor: colour("--grid"),
    zeroline: false,
    ticks: "",
    tickangle: 0,
    automargin: true,
    title: { text: title, standoff: 8, font: { size: 12 } },
    ...rest,
  });
  return {
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: {
      family: getComputedStyle(document.body).fontFamily,
      size: 11,
      color: colour("--muted"),
    },
    hoverlabel: {
      bgcolor: colour("--card"),
      bordercolor: colour("--line"),
      font: { color: colour("--text") },
    },
    margin: { l: 8, r: 8, t: 8, b: 8 },
    showlegend: false,
    hovermode: "closest",
    dragmode: touch.matches ? false : "zoom",
    xaxis: axis(xaxis),
    yaxis: axis(yaxis),
    ...layout,
  };
}

/** `draw` takes a function that gives `{ traces, layout }`, to call again in another theme or size. */
export function chart(description) {
  const element = h("div.chart", { role: "img", "aria-label": description });
  let compose;
  let drawnSize;
  fetchPlotly(); // beside the requests for what to draw

  async function redraw() {
    const plotly = await fetchPlotly();
    if (!plotly) throw connectionLost();
    const { clientWidth: width, clientHeight: height } = element;
    if (!width || !compose) return;
    drawnSize = `${width} ${height}`;
    const { traces, layout } = compose(width, height);
    await plotly.react(element, traces, themed({ width, height, ...layout }), CONFIG);
    await new Promise((resolve) => setTimeout(resolve)); // let the page paint and answer
  }

  const observer = new ResizeObserver(() => {
    if (!element.isConnected) {
      removeEventListener("themechange", redraw);
      if (drawnSize) window.Plotly.purge(element);
    } else if (window.Plotly && drawnSize !== `${element.clientWidth} ${element.clientHeight}`) {
      requestAnimationFrame(redraw);
    }
  });
  observer.observe(element);

  return {
    element,
    draw(composition) {
      compose = composition;
      addEventListener("themechange", redraw);
      return redraw();
    },
  };
}
