// SPDX-License-Identifier: GPL-2.0
// Keeps the page's view in the URL, as #SECTION?CONTROL=VALUE&..., and draws the plots as needed.
// The URL lists the controls that differ from their defaults. It sets them, and they set the page.
"use strict";

const MANY_POINTS = 1000; // a plot with more would stall the page, so it waits to be scrolled to
const FIRST_PAUSE_MS = 300;
const PAUSE_MS = 10;

const main = document.querySelector("main");
const panels = new Map(); // by <figure>, for those that have been shown
const diffSection = document.getElementById("jit");
const diffs = diffSection && dataOf(diffSection);
let lastPlace = "";
let timer;

const isBox = (control) => control.type === "checkbox";
const controlsIn = (element) => [...element.querySelectorAll("select, input")];
const valueOf = (control) => (isBox(control) ? String(control.checked) : control.value);

function defaultOf(control) {
  if (control.options) {
    return (control.querySelector("[selected]") ?? control.options[0]).value;
  }
  return isBox(control) ? "true" : control.defaultValue;
}

function readUrl() {
  const [place, query = ""] = location.hash.slice(1).split("?");
  return { place, settings: new URLSearchParams(query) };
}

const placeOf = (link) => link.hash.slice(1).split("?")[0];
const hashOf = (place, settings) => (settings.size ? `#${place}?${settings}` : `#${place}`);

// Sets the controls from the URL. A link from another report may hold a value that this one lacks,
// and that control keeps its default.
function setControls(element, settings) {
  for (const control of controlsIn(element)) {
    const value = settings.get(control.id) ?? defaultOf(control);
    if (isBox(control)) {
      control.checked = value === "true";
    } else {
      control.value = value;
      if (control.value !== value) {
        control.value = defaultOf(control);
      }
    }
  }
}

function showDiff() {
  const [key, a, b] = controlsIn(diffSection);
  document.getElementById("jit-verdict").textContent = fillDiff(
    document.getElementById("jit-diff"),
    diffs.names, diffs.by_key[key.value], a.selectedIndex, b.selectedIndex);
}

function showChosenFigures(section) {
  const isChosen = (figure) => ["choice", "test"].every((menu) => {
    const own = figure.dataset[menu];
    return !own || own === document.getElementById(`${section.id}-${menu}`).value;
  });
  for (const figure of section.querySelectorAll("figure")) {
    figure.hidden = !isChosen(figure);
    if (!figure.hidden && !panels.has(figure)) {
      panels.set(figure, new Panel(figure));
      setControls(figure, readUrl().settings);
    }
  }
  section.querySelector(".nothing").hidden = !!section.querySelector("figure:not([hidden])");
}

function isNearWindow(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > -innerHeight / 4 && top < innerHeight * 1.25;
}

function shownPlots() {
  return [...panels.values()].filter((panel) => panel.plot && !panel.figure.hidden);
}

function drawOneMore() {
  const width = main.clientWidth;
  const next = shownPlots().find((panel) => panel.points <= MANY_POINTS && panel.isStale(width));
  if (next) {
    next.draw(width);
    timer = setTimeout(drawOneMore, PAUSE_MS);
  }
}

// Draws the plots near the window at once, and then the other small ones, one at a time.
function drawPlots() {
  const width = main.clientWidth;
  shownPlots().forEach((panel) => panel.prepare(width));
  shownPlots().filter((panel) => isNearWindow(panel.plot)).forEach((panel) => panel.draw(width));
  clearTimeout(timer);
  timer = setTimeout(drawOneMore, FIRST_PAUSE_MS);
}

function showView() {
  const { place, settings } = readUrl();
  setControls(main, settings);
  for (const section of main.children) {
    (section === diffSection ? showDiff : showChosenFigures)(section);
  }
  for (const link of document.querySelectorAll("header a")) {
    link.setAttribute("href", hashOf(placeOf(link), settings));
  }
  shownPlots().forEach((panel) => panel.prepare(main.clientWidth));
  if (place !== lastPlace) {
    lastPlace = place;
    goTo(place);
  }
  drawPlots();
}

// Scrolls to a section. The browser does not, if settings follow the anchor in the URL.
function goTo(place) {
  const section = document.getElementById(place);
  section?.scrollIntoView();
  section?.querySelector("h2")?.focus({ preventScroll: true });
}

function keepInUrl(control) {
  const { settings } = readUrl();
  if (valueOf(control) === defaultOf(control)) {
    settings.delete(control.id);
  } else {
    settings.set(control.id, valueOf(control));
  }
  lastPlace = control.closest("section").id;
  history.pushState(null, "", hashOf(lastPlace, settings));
  showView();
}

main.addEventListener("change", (event) => keepInUrl(event.target));
main.addEventListener("input", drawPlots);
for (const link of document.querySelectorAll("header a")) {
  link.addEventListener("click", () => goTo(placeOf(link)));
}
addEventListener("hashchange", showView);
addEventListener("pageshow", (event) => event.persisted && showView());
addEventListener("scroll", drawPlots);
addEventListener("resize", drawPlots);
addEventListener("beforeprint", () => shownPlots().forEach((p) => p.draw(main.clientWidth)));
darkMode.addEventListener("change", drawPlots);
showView();
