// Fetches plotly.js beside the page. It imports nothing, so that it can start first.

let loading;

/** The library, or null if it could not be fetched; the next call then tries again. */
export function fetchPlotly() {
  return (loading ??= new Promise((resolve) => {
    const script = document.createElement("script");
    script.src = "static/plotly.min.js";
    script.onload = () => resolve(window.Plotly);
    script.onerror = () => resolve((loading = null));
    document.head.append(script);
  }));
}

fetchPlotly();
