// SPDX-License-Identifier: GPL-2.0
// Says which of the figures on show are in doubt, and why. A figure comes as its row in a CSV.
"use strict";

const jsonOf = (id) => JSON.parse(document.getElementById(id).textContent);
const FIGURE_COLUMNS = jsonOf("figure-columns");
const MARK_MEANINGS = jsonOf("mark-meanings"); // by kernel, and then by caveat
const MOST_NAMES = 3;

const fieldOf = (row, column) => row?.[FIGURE_COLUMNS.indexOf(column)];
const caveatOf = (row) => fieldOf(row, "caveat");

// Lists the values that one column has in these rows. Those past the first few are only counted.
function listed(rows, column) {
  const names = [...new Set(rows.map((row) => fieldOf(row, column)))];
  if (names.length > MOST_NAMES) {
    names.splice(MOST_NAMES - 1, Infinity, `${names.length - MOST_NAMES + 1} more`);
  }
  return new Intl.ListFormat("en-GB").format(names);
}

// Returns a line for each caveat among these rows: which figures have it, and what it means.
function explainMarks(rows) {
  const meaningOf = (row) => MARK_MEANINGS[fieldOf(row, "kernel")]?.[caveatOf(row)] ?? "";
  const groups = new Map();
  for (const row of rows.filter(caveatOf)) {
    const key = `${caveatOf(row)}\n${meaningOf(row)}`;
    groups.set(key, groups.get(key) ?? []).get(key).push(row);
  }
  return [...groups.values()].map((own) => {
    const which = `${listed(own, "case")}, on ${listed(own, "kernel")}`;
    return `* ${caveatOf(own[0])}: ${which}. ${meaningOf(own[0])}`.trim();
  });
}
