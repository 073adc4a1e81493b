// SPDX-License-Identifier: GPL-2.0
// A graph of programs, as diagram.py drew it. Each box and arrow lists its nodes in data-nodes.
"use strict";

const LEAST_SCALE = 0.92; // below which 12 px text is hard to read

// A click on a box fades all but its own arrows and their other ends. Another click undoes that.
function setUpGraph(svg) {
  const parts = [...svg.querySelectorAll("[data-nodes]")];
  const nodesOf = (part) => part.dataset.nodes.split(" ");
  let chosen;
  svg.addEventListener("click", (event) => {
    const clicked = event.target.closest(".node")?.dataset.nodes;
    chosen = clicked === chosen ? undefined : clicked;
    const own = parts.filter((part) => nodesOf(part).includes(chosen));
    const near = own.flatMap(nodesOf);
    for (const part of parts) {
      const stays = !chosen || own.includes(part) || near.includes(part.dataset.nodes);
      part.classList.toggle("faded", !stays);
    }
  });
  const hint = { className: "sideways", textContent: "Scroll sideways for the rest of the graph." };
  svg.parentElement.before(Object.assign(document.createElement("small"), hint));
}

// Shrinks the graph to the page, but only while it stays legible. Beyond that it scrolls.
function fitGraph(svg, room) {
  const natural = svg.width.baseVal.value;
  const width = Math.max(Math.min(natural, room), natural * LEAST_SCALE);
  svg.style.width = `${width}px`;
  svg.closest("figure").querySelector(".sideways").hidden = width <= room;
}
