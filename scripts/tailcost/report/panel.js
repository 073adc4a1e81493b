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
    this.boxes = [];
    if (this.plot) {
      this.addLegend();
      this.addSlider();
    }
    if (this.content.table) {
      addTable(figure, this.content.table);
    }
    this.addButtons();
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

  addButtons() {
    const row = add(this.figure, "div", { className: "save" });
    const addButton = (format, save) => {
      const onclick = () => save(`tailcost-${this.figure.id}.${format}`);
      add(row, "button", { textContent: `Save ${format.toUpperCase()}`, onclick });
    };
    for (const format of this.plot ? ["png", "svg"] : []) {
      addButton(format, (name) => saveImage(name, format, this.content, this.traces, ...this.texts));
    }
    if (this.content.table || this.content.data?.some((trace) => trace.customdata)) {
      addButton("csv", (name) => saveCsv(name, this.content, this.traces));
    }
  }

  // The traces that are ticked in the legend, at the slider's position.
  get traces() {
    const all = this.plot ? tracesAt(this.content, this.slider?.value - 1) : [];
    return all.filter((_, n) => this.boxes[n]?.checked ?? true);
  }

  // The title and the captions of a saved image.
  get texts() {
    const [title, caption] = this.figure.querySelector("figcaption").children;
    const heading = this.figure.closest("section").querySelector("h2");
    const captions = [title, caption, this.sliderText].filter(Boolean);
    const made = document.querySelector("footer").textContent;
    return [`BPF tail calls: ${heading.textContent}`, [...captions.map((e) => e.textContent), made]];
  }

  // Reserves the plot's height, so that the page does not move when the plot is drawn.
  prepare(width) {
    this.plot.style.height = `${heightAt(this.content, width)}px`;
    if (this.slider) {
      const { label, positions } = this.content.slider;
      this.sliderText.textContent = label + positions[this.slider.value - 1];
    }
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
