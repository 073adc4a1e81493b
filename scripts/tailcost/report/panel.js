// SPDX-License-Identifier: GPL-2.0
// One <figure>: its plot, legend, slider, table and buttons.
// Plotly's own legend and slider cannot be used from a keyboard, so these are HTML controls.
"use strict";

const SVG = "http://www.w3.org/2000/svg";
const DASH_PATTERNS = { dash: "7 4", dot: "2 3", dashdot: "7 3 2 3" };
const darkMode = matchMedia("screen and (prefers-color-scheme: dark)");

const dataOf = (element) => JSON.parse(element.querySelector("script").textContent);
const unescaped = (text) => new DOMParser().parseFromString(text, "text/html").body.textContent;

function addSwatch(parent, { line, marker }) {
  const stroke = document.createElementNS(SVG, "path");
  stroke.setAttribute("d", "M0 5H28");
  Object.assign(stroke.style, {
    stroke: marker.color,
    strokeWidth: line ? 2 : 10,
    strokeDasharray: DASH_PATTERNS[line?.dash] ?? "none",
  });
  parent.appendChild(document.createElementNS(SVG, "svg")).append(stroke);
}

class Panel {
  constructor(figure) {
    this.figure = figure;
    this.content = dataOf(figure);
    this.plot = figure.querySelector(".plot");
    this.graph = figure.querySelector(".graph svg");
    this.boxes = [];
    if (this.plot) {
      this.addLegend();
      this.addSlider();
    }
    this.marks = add(figure, "div", { className: "marks" });
    if (this.plot || this.graph) {
      this.addPictureButtons();
    }
    if (this.graph) {
      setUpGraph(this.graph);
    }
    if (this.content.table) {
      this.table = addTable(figure, this.content.table);
      this.addTableButton();
    }
    const link = { href: `#${figure.id}`, textContent: "Link" };
    figure.querySelector(".save")?.append(Object.assign(document.createElement("a"), link));
  }

  addLegend() {
    const { data } = this.content;
    if (!data.every((trace) => trace.name)) {
      return;
    }
    const legend = add(this.figure, "div", { className: "legend" });
    this.boxes = data.map((trace, n) => {
      const label = add(legend, "label");
      const box = add(label, "input", {
        type: "checkbox",
        id: `${this.figure.id}-series${n + 1}`,
        defaultChecked: true,
        autocomplete: "off",
        hidden: data.length === 1,
      });
      addSwatch(label, trace);
      label.append(unescaped(trace.name));
      return box;
    });
  }

  addSlider() {
    if (this.content.slider) {
      const last = this.content.slider.positions.length;
      const label = add(this.figure, "label", { className: "slider" });
      this.sliderText = add(label, "span");
      this.slider = add(label, "input", {
        type: "range",
        id: `${this.figure.id}-length`,
        min: 1,
        max: last,
        defaultValue: last,
        autocomplete: "off",
      });
    }
  }

  addButtons(buttons) {
    const row = add(this.figure, "div", { className: "save" });
    for (const [textContent, onclick] of Object.entries(buttons)) {
      add(row, "button", { textContent, onclick });
    }
  }

  addPictureButtons() {
    const name = `tailcost-${this.figure.id}`;
    const image = (format) => () => this.graph
      ? saveGraph(name, format, this.graph, ...this.texts)
      : savePlot(name, format, this.content, this.traces, ...this.texts);
    const csv = () => saveCsv(name, [this.content.columns ?? FIGURE_COLUMNS, ...this.plottedRows]);
    const images = { "Save PNG": image("png"), "Save SVG": image("svg") };
    this.addButtons(this.plot ? { ...images, "Save CSV": csv } : images);
  }

  addTableButton() {
    const { headings, rows, csv } = this.content.table;
    const lines = csv.length ? [FIGURE_COLUMNS, ...csv] : [headings.map(headingText), ...rows];
    const [label, suffix] = this.plot ? ["Save the table", "-table"] : ["Save CSV", ""];
    this.addButtons({ [label]: () => saveCsv(`tailcost-${this.figure.id}${suffix}`, lines) });
  }

  // The traces that are ticked in the legend, at the slider's position.
  get traces() {
    const all = this.plot ? tracesAt(this.content, this.slider?.value - 1) : [];
    return all.filter((_, n) => this.boxes[n]?.checked ?? true);
  }

  // The CSV row of each point that the plot shows.
  get plottedRows() {
    return this.traces.flatMap((trace) => trace.customdata).filter(Boolean);
  }

  // The title and the captions of a saved image, which must be understood without the page.
  get texts() {
    const heading = this.figure.closest("section").querySelector("h2");
    const parts = this.figure.querySelectorAll("figcaption > *, .slider span, .marks p");
    const captions = [...parts, document.querySelector("footer")].map((each) => each.textContent);
    return [`BPF tail calls: ${heading.textContent}`, captions];
  }

  // Sets all that has a height, so that the page does not move when the plot is drawn later.
  // Returns whether anything has changed since the last time.
  prepare(width) {
    if (this.prepared === this.viewAt(width)) {
      return false;
    }
    this.prepared = this.viewAt(width);
    if (this.plot) {
      this.plot.style.height = `${heightAt(this.content, width)}px`;
    }
    if (this.slider) {
      const { label, positions } = this.content.slider;
      this.sliderText.textContent = label + positions[this.slider.value - 1];
    }
    if (this.graph) {
      fitGraph(this.graph, width);
    }
    const rows = this.plot ? this.plottedRows : this.content.table?.csv ?? [];
    this.marks.replaceChildren();
    for (const textContent of this.content.columns ? [] : explainMarks(rows)) {
      add(this.marks, "p", { textContent });
    }
    return true;
  }

  get points() {
    return this.content.data.reduce((sum, trace) => sum + trace.x.length, 0);
  }

  // A key that changes whenever the plot must be drawn again.
  viewAt(width) {
    return [width, darkMode.matches, this.slider?.value, this.boxes.map((box) => box.checked)].join();
  }

  isStale(width) {
    return this.viewAt(width) !== this.drawn;
  }

  draw(width) {
    if (this.isStale(width)) {
      this.drawn = this.viewAt(width);
      const theme = darkMode.matches ? DARK : LIGHT;
      const { data, layout } = fitted(this.content, this.traces, width, theme);
      Plotly.react(this.plot, data, layout, { displayModeBar: false });
    }
  }
}
