// SPDX-License-Identifier: GPL-2.0
// Tables, and the JIT diff. Text from a results file reaches them only through textContent.
"use strict";

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function addRow(table, tag, texts, classes = []) {
  const row = table.insertRow();
  texts.forEach((text, n) => add(row, tag, { textContent: text, className: classes[n] ?? "" }));
  return row;
}

const headingText = (heading) => heading.replace(/^>/, "");

function addTable(parent, { headings, rows }) {
  const table = add(add(parent, "div", { className: "wide", tabIndex: 0 }), "table");
  const classes = headings.map((heading) => (heading.startsWith(">") ? "number" : ""));
  addRow(table, "th", headings.map(headingText), classes);
  rows.forEach((row) => addRow(table, "td", row, classes));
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
