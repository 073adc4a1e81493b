// SPDX-License-Identifier: GPL-2.0
// Keeps the page's view in the URL, as #PLACE?CONTROL=VALUE&..., and draws the plots as needed.
// A place is a section or a figure.
// The URL lists the controls that differ from their defaults. It sets them, and they set the page.
"use strict";

const MANY_POINTS = 1000; // a plot with more would stall the page, so it waits to be scrolled to
const FIRST_PAUSE_MS = 300;
const PAUSE_MS = 10;
const MENUS = ["choice", "test"]; // that choose among a section's figures

const main = document.querySelector("main");
const panels = new Map(); // by <figure>, for those that have been shown
const diffSection = document.getElementById("jit");
const diffs = diffSection && dataOf(diffSection);
let timer;

const isBox = (control) => control.type === "checkbox";
const menuOf = (section, name) => document.getElementById(`${section.id}-${name}`);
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

function note(settings, control, value) {
  if (value === defaultOf(control)) {
    settings.delete(control.id);
  } else {
    settings.set(control.id, value);
  }
}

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
  const isChosen = (figure) => MENUS.every((menu) => {
    const own = figure.dataset[menu];
    return !own || own === menuOf(section, menu).value;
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

const shownPanels = () => [...panels.values()].filter((panel) => !panel.figure.hidden);
const shownPlots = () => shownPanels().filter((panel) => panel.plot);

function preparePanels() {
  const width = main.clientWidth;
  const changed = shownPanels().filter((panel) => panel.prepare(width));
  fitTables(changed.flatMap((panel) => panel.table ?? []));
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
  preparePanels();
  shownPlots().filter((panel) => isNearWindow(panel.plot)).forEach((panel) => panel.draw(width));
  clearTimeout(timer);
  timer = setTimeout(drawOneMore, FIRST_PAUSE_MS);
}

// The address of a place in the present view. That of a figure also puts its section's menus on it.
function addressOf(place, settings) {
  const [target, own] = [document.getElementById(place), new URLSearchParams(settings)];
  for (const name of MENUS.filter((each) => target.dataset[each])) {
    note(own, menuOf(target.closest("section"), name), target.dataset[name]);
  }
  return hashOf(place, own);
}

function showView() {
  const { settings } = readUrl();
  setControls(main, settings);
  for (const section of main.children) {
    (section === diffSection ? showDiff : showChosenFigures)(section);
  }
  for (const link of document.querySelectorAll("a[href^='#']")) {
    link.setAttribute("href", addressOf(placeOf(link), settings));
  }
  preparePanels();
}

// Shows the view of the history's present entry. To an entry that was shown before, the browser
// scrolls back by itself. A new one starts at its place, which the browser cannot find when settings
// follow it in the URL.
function arrive() {
  showView();
  if (!history.state) {
    history.replaceState({}, "");
    const target = document.getElementById(readUrl().place);
    target?.scrollIntoView();
    target?.querySelector("h2, figcaption")?.focus({ preventScroll: true });
  }
  drawPlots();
}

function follow(event) {
  const link = event.target.closest("a[href^='#']");
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey)) {
    event.preventDefault();
    history[link.hash === location.hash ? "replaceState" : "pushState"](null, "", link.hash);
    arrive();
  }
}

// Each change is a step for Back, but all the moves of one slider in a row are a single step.
function keepInUrl(control) {
  const { settings } = readUrl();
  note(settings, control, valueOf(control));
  const goesOn = control.type === "range" && history.state?.control === control.id;
  const hash = hashOf(control.closest("figure, section").id, settings);
  history[goesOn ? "replaceState" : "pushState"]({ control: control.id }, "", hash);
  arrive();
}

main.addEventListener("change", (event) => keepInUrl(event.target));
main.addEventListener("input", drawPlots);
addEventListener("click", follow);
addEventListener("popstate", arrive);
addEventListener("pageshow", (event) => event.persisted && arrive());
addEventListener("scroll", drawPlots);
addEventListener("resize", drawPlots);
addEventListener("beforeprint", () => shownPlots().forEach((p) => p.draw(main.clientWidth)));
darkMode.addEventListener("change", drawPlots);
arrive();
