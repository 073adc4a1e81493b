// SPDX-License-Identifier: GPL-2.0
// Saves what a panel shows, as an image that can be posted alone, or as CSV.
"use strict";

const IMAGE_WIDTH = 1100; // pixels, as are the heights
const LINE_HEIGHT = 20;
const LINE_LETTERS = 120;
const FIGURE_COLUMNS = JSON.parse(document.getElementById("figure-columns").textContent);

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

function saveCsv(name, { columns, table }, traces) {
  const csvLine = (row) => `${row.map(csvCell).join(",")}\n`;
  const points = [...traces.flatMap((trace) => trace.customdata ?? []), ...(table?.csv ?? [])];
  let lines;
  if (table && !table.csv.length) {
    lines = [table.headings.map(headingText), ...table.rows].map(csvLine);
  } else {
    // A figure may be both in the plot and in the table.
    lines = [...new Set([columns ?? FIGURE_COLUMNS, ...points.filter(Boolean)].map(csvLine))];
  }
  download(name, URL.createObjectURL(new Blob(lines, { type: "text/csv;charset=utf-8" })));
}

// Splits text into escaped lines, since Plotly reads tags and entities and does not wrap.
function wrapped(text) {
  const lines = text.match(new RegExp(`\\S.{0,${LINE_LETTERS}}(?=\\s|$)|\\S{${LINE_LETTERS}}`, "g"));
  const escaped = (line) => add(new DocumentFragment(), "p", { textContent: line }).innerHTML;
  return (lines ?? []).map(escaped);
}

async function saveImage(name, format, plot, traces, title, captions) {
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
  download(name, await Plotly.toImage(image, { format, ...size }));
}
