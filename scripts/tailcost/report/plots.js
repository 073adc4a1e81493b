// SPDX-License-Identifier: GPL-2.0
// Fits a plot of plots.py to a width and a theme. Its texts are already escaped for Plotly.
"use strict";

const LIGHT = { text: "#1c1c1c", grid: "#e4e4e4", paper: "#ffffff" };
const DARK = { text: "#e6e6e6", grid: "#363a42", paper: "#16181c" };
const NARROW = 700; // pixels, as are the next two
const NAME_HEIGHT = 16;
const LETTER_WIDTH = 7;

const isFlatBar = (trace) => trace.orientation === "h";

// The traces at a position of the slider: each step's bars, or the start of each curve.
function tracesAt({ data, slider }, index) {
  if (slider?.steps) {
    return data.map((trace, n) => ({ ...trace, ...slider.steps[index][n] }));
  }
  if (!slider) {
    return data;
  }
  return data.map((trace) => {
    const count = trace.x.filter((x) => x <= slider.positions[index]).length;
    const cut = (name) => [name, trace[name].slice(0, count)];
    return { ...trace, ...Object.fromEntries(["x", "y", "customdata"].map(cut)) };
  });
}

function heightAt({ data, layout }, width) {
  const names = width < NARROW && data.some(isFlatBar) ? layout.yaxis.tickvals.length : 0;
  return layout.height + names * NAME_HEIGHT;
}

// Puts each category's name above its bars, for a window with no room beside them.
// Returns the part of a category's height that the names take.
function putNamesAbove(layout, margins) {
  const count = layout.yaxis.tickvals.length;
  const share = (NAME_HEIGHT * count) / (layout.height - margins);
  Object.assign(layout.yaxis, {
    tickvals: layout.yaxis.tickvals.map((place) => place - 0.5 + share * 0.6),
    ticklabelposition: "inside",
    ticklabeloverflow: "allow",
    tickfont: { size: 11 },
    automargin: false,
  });
  layout.xaxis.showgrid = false;
  layout.margin.l = layout.margin.r = 8;
  return share;
}

// Gives each bar its place, and returns a trace that writes its value past its whisker.
function placeBars(traces, layout, width) {
  const narrow = width < NARROW;
  const above = narrow ? putNamesAbove(layout, layout.margin.t + layout.margin.b) : 0;
  const thickness = (0.8 * (1 - above)) / traces.length;
  const values = { x: [], y: [], text: [] };
  let least = 0;
  traces.forEach((trace, n) => {
    const shift = above / 2 + (n - (traces.length - 1) / 2) * thickness;
    trace.y = trace.y.map((place) => place + shift);
    trace.width = thickness;
    trace.x.forEach((x, i) => {
      least = Math.min(least, x - trace.error_x.arrayminus[i]);
      values.x.push(Math.max(x + trace.error_x.array[i], 0));
      values.y.push(trace.y[i]);
      values.text.push(` ${trace.text[i]}`);
    });
  });
  const longestName = Math.max(...layout.yaxis.ticktext.map((name) => name.length));
  const room = width - 40 - (narrow ? 0 : longestName * LETTER_WIDTH);
  const reaches = values.x.map(
    (x, i) => (x - least) / Math.max(1 - (values.text[i].length * LETTER_WIDTH) / room, 0.3));
  layout.xaxis.range = [least, least + (Math.max(...reaches) || 1)];
  layout.barmode = "overlay";
  return {
    ...values,
    mode: "text",
    textposition: "middle right",
    textfont: { size: 11 },
    hoverinfo: "skip",
    showlegend: false,
    cliponaxis: false,
  };
}

// Hatches each bar that is in doubt, and draws each such point of a curve as a cross.
function showMarks(trace, theme) {
  const choose = (marked, plain) => trace.customdata.map((row) => (caveatOf(row) ? marked : plain));
  if (!trace.customdata.some(caveatOf)) {
    return;
  }
  if (isFlatBar(trace)) {
    trace.marker.pattern = { shape: choose("/", ""), fillmode: "overlay", fgcolor: theme.paper };
  } else {
    Object.assign(trace.marker, { symbol: choose("x", "circle"), size: choose(8, 3), opacity: 1 });
    trace.marker.line = { width: 0 };
  }
}

// Returns a plot's data and layout for this width and theme: a copy, since Plotly writes to them.
function fitted(plot, traces, width, theme) {
  const [data, layout] = structuredClone([traces, plot.layout]);
  Object.assign(layout, {
    width,
    height: heightAt(plot, width),
    font: { color: theme.text, family: "system-ui, sans-serif" },
    paper_bgcolor: theme.paper,
    plot_bgcolor: theme.paper,
    showlegend: false,
  });
  for (const axis of [layout.xaxis, layout.yaxis]) {
    Object.assign(axis, { gridcolor: theme.grid, zerolinecolor: theme.grid, zerolinewidth: 2 });
  }
  if (!plot.columns) {
    data.forEach((trace) => showMarks(trace, theme));
  }
  if (data.some(isFlatBar)) {
    data.forEach((trace) => (trace.error_x.color = theme.text));
    data.push(placeBars(data, layout, width));
  }
  return { data, layout };
}
