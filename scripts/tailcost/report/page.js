// SPDX-License-Identifier: GPL-2.0
// Text from a results file reaches the page only through textContent, or escaped for Plotly.
"use strict";

const PLOT_SETTINGS = { responsive: true, displaylogo: false, showSendToCloud: false };

function dataOf(element) {
  return JSON.parse(element.querySelector("script").textContent);
}

// A plot is drawn when it is first shown, since a hidden one has no width.
function showChoice(section, index) {
  for (const figure of section.querySelectorAll("figure")) {
    const plot = figure.querySelector(".plot");
    figure.hidden = !["", String(index)].includes(figure.dataset.choice);
    if (plot && !figure.hidden && !plot.data) {
      const { data, layout } = dataOf(figure);
      Plotly.newPlot(plot, data, layout, PLOT_SETTINGS);
    }
  }
}

function addRow(table, tag, texts) {
  const row = table.insertRow();
  for (const text of texts) {
    row.appendChild(document.createElement(tag)).textContent = text;
  }
  return row;
}

// Returns a sentence on the two sides.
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
  return a === b ? "" : changed ? `Lines that differ: ${changed}.` : "No difference.";
}

function setUpDiff(section) {
  const { names, by_key: byKey } = dataOf(section);
  const [key, a, b] = section.querySelectorAll("select");
  const show = () => {
    section.querySelector("#jit-verdict").textContent = fillDiff(
      section.querySelector("table"), names, byKey[key.value], a.selectedIndex, b.selectedIndex);
  };
  key.value = "static" in byKey ? "static" : key.options[0].value;
  b.selectedIndex = names.length - 1;
  section.addEventListener("change", show);
  show();
}

for (const section of document.querySelectorAll("section")) {
  if (section.id === "jit") {
    setUpDiff(section);
  } else {
    const show = () => showChoice(section, section.querySelector("select")?.selectedIndex ?? 0);
    section.addEventListener("change", show);
    show();
  }
}
