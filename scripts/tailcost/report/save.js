// SPDX-License-Identifier: GPL-2.0
// Saves what a panel shows, as an image that can be posted alone, or as CSV.
"use strict";

const IMAGE_WIDTH = 1100; // pixels, as are the heights
const LINE_HEIGHT = 20;
const LINE_LETTERS = 120;

function download(name, href) {
  Object.assign(document.createElement("a"), { download: name, href }).click();
}

// Formats a cell as output.py does: text that a spreadsheet would run gets a leading quote.
function csvCell(cell) {
  if (typeof cell !== "string") {
    return String(cell ?? "");
  }
  const text = /^\s*[=+\-@]/.test(cell) ? `'${cell}` : cell;
  return /[",]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function saveCsv(name, rows) {
  const lines = rows.map((row) => `${row.map(csvCell).join(",")}\n`);
  download(`${name}.csv`, URL.createObjectURL(new Blob(lines, { type: "text/csv;charset=utf-8" })));
}

// Splits text into escaped lines, since SVG and Plotly read tags and entities, and do not wrap.
function wrapped(text) {
  const lines = text.match(new RegExp(`\\S.{0,${LINE_LETTERS}}(?=\\s|$)|\\S{${LINE_LETTERS}}`, "g"));
  const escaped = (line) => line.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
  return (lines ?? []).map(escaped);
}

async function savePlot(name, format, plot, traces, title, captions) {
  const image = fitted(plot, traces, IMAGE_WIDTH, LIGHT);
  const { layout } = image;
  const lines = [...wrapped(title).map((line) => `<b>${line}</b>`), ...captions.flatMap(wrapped)];
  const top = (lines.length + 1) * LINE_HEIGHT;
  const named = traces.filter((trace) => trace.name).length;
  layout.title = {
    text: lines.join("<br>"),
    font: { size: 14 },
    x: 0.01,
    y: 1,
    yanchor: "top",
    pad: { t: LINE_HEIGHT * 1.2 },
  };
  layout.margin.t += top;
  layout.height = top + Math.max(layout.height, (named + 4) * LINE_HEIGHT);
  layout.showlegend = named > 0;
  const size = { width: layout.width, height: layout.height, scale: format === "png" ? 2 : 1 };
  download(`${name}.${format}`, await Plotly.toImage(image, { format, ...size }));
}

async function saveGraph(name, format, graph, title, captions) {
  const lines = [title, ...captions].flatMap(wrapped);
  const top = (lines.length + 1) * LINE_HEIGHT;
  const width = Math.max(graph.width.baseVal.value, IMAGE_WIDTH);
  const height = top + graph.height.baseVal.value;
  const copy = graph.cloneNode(true);
  copy.removeAttribute("style");
  copy.setAttribute("y", top);
  const texts = lines.map((line, n) => `<text x="10" y="${(n + 1) * LINE_HEIGHT}">${line}</text>`);
  const svg = `<svg xmlns="${SVG}" width="${width}" height="${height}">
    <rect width="100%" height="100%" fill="${LIGHT.paper}"/>
    <g font-family="sans-serif" font-size="14">${texts.join("")}</g>
    ${new XMLSerializer().serializeToString(copy)}</svg>`;
  let blob = new Blob([svg], { type: "image/svg+xml" });
  if (format === "png") {
    const image = Object.assign(new Image(), { src: URL.createObjectURL(blob) });
    await image.decode();
    const canvas = new OffscreenCanvas(width * 2, height * 2);
    canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
    blob = await canvas.convertToBlob();
  }
  download(`${name}.${format}`, URL.createObjectURL(blob));
}
