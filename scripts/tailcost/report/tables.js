// SPDX-License-Identifier: GPL-2.0
// Tables, and the JIT diff. Text from a results file reaches them only through textContent.
"use strict";

const MANY_ROWS = 24; // a longer table does not get the whole page at once

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function addRow(table, tag, texts, classes = []) {
  const row = table.insertRow();
  texts.forEach((text, n) => add(row, tag, { textContent: text, className: classes[n] ?? "" }));
  return row;
}

const headingText = (heading) => heading.replace(/^>/, "");

// Lets a figure break before its interval and its caveat, and nowhere else.
function keepPartsWhole(td) {
  const parts = td.textContent.split(/ (?=[[(])/);
  td.replaceChildren();
  parts.forEach((textContent, n) => td.append(n ? " " : "", add(td, "span", { textContent })));
}

function addTable(parent, { headings, rows }) {
  const frame = add(parent, "div", { className: "wide", tabIndex: 0 });
  const table = add(frame, "table");
  const classes = headings.map((heading) => (heading.startsWith(">") ? "number" : ""));
  const labels = headings.map(headingText);
  addRow(table, "th", labels, classes);
  for (const row of rows) {
    for (const td of addRow(table, "td", row, classes).cells) {
      td.dataset.label = labels[td.cellIndex];
      if (td.className) {
        keepPartsWhole(td);
      }
    }
  }
  if (rows.length > MANY_ROWS) {
    frame.classList.add("long");
    const onclick = () => frame.classList.add("whole");
    add(frame, "button", { textContent: `Show all ${rows.length} rows`, onclick });
  }
  return frame;
}

// Stacks the cells of each table that is wider than the page, so that no column is out of sight.
// All are measured in one go, since each measurement after a change lays the page out anew.
function fitTables(frames) {
  frames.forEach((frame) => frame.classList.remove("stacked"));
  const tooWide = frames.filter((frame) => frame.scrollWidth > frame.clientWidth);
  tooWide.forEach((frame) => frame.classList.add("stacked"));
}

// Fills the table with the diff of kernels a and b, and returns a sentence that sums it up.
function fillDiff(table, names, { sides, rows }, a, b) {
  table.replaceChildren();
  const lacking = [a, b].find((index) => "missing" in sides[index]);
  if (lacking !== undefined) {
    return `There is no code for ${names[lacking]}: ${sides[lacking].missing}.`;
  }
  const lines = rows[`${sides[a].shape},${sides[b].shape}`];
  const shown = (texts) => (a === b ? texts.slice(2) : texts);
  const heading = (index) => `${names[index]}: ${sides[index].jump} jump`;
  addRow(table, "th", shown([heading(a), "", heading(b), "job"]));
  for (const line of lines) {
    addRow(table, "td", shown(line)).classList.toggle("changed", line[1] !== "");
  }
  const changed = lines.filter((line) => line[1]).length;
  if (a === b) {
    return "";
  }
  return changed ? `Lines that differ: ${changed}.` : "No difference.";
}
