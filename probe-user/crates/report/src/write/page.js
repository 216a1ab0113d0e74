"use strict";
document.body.classList.add("scripted");

document.addEventListener("click", (event) => {
  const row = event.target.closest(".matrix button")?.closest("tbody");
  if (row) {
    const isOpen = row.classList.toggle("open");
    for (const button of row.querySelectorAll("button")) button.ariaExpanded = isOpen;
  }
});

const box = document.getElementById("filter");
const items = [...document.querySelectorAll(".item")];
const texts = new WeakMap();
// Filtering opens the cards that are left, if they are this few.
const MAX_OPENED = 3;

function textOf(element) {
  if (!texts.has(element)) {
    const unshown = [element, ...element.querySelectorAll("[data-words]")].map((each) => each.dataset.words ?? "");
    texts.set(element, [element.textContent, ...unshown].join(" ").toLowerCase());
  }
  return texts.get(element);
}

function hide(element, isHidden) {
  if (element.hidden !== isHidden) element.hidden = isHidden;
}

// Keeps the rows of a card that have the words which its title lacks, in each table or map that has any.
function narrow(card, words) {
  const title = textOf(card.querySelector("summary"));
  const wanted = words.filter((word) => !title.includes(word));
  if (!wanted.length && !card.isNarrowed) return;
  card.isNarrowed = wanted.length > 0;
  const matches = (row) => wanted.every((word) => textOf(row).includes(word));
  const maps = [...card.querySelectorAll(".map > div")];
  const tables = [...card.querySelectorAll("table")].map((table) => [...table.querySelectorAll(".part")]);
  for (const rows of [maps, ...tables]) {
    const hasMatch = rows.some(matches);
    for (const row of rows) hide(row, hasMatch && !matches(row));
  }
}

box.addEventListener("input", () => {
  const words = box.value.toLowerCase().split(/\s+/);
  for (const item of items) hide(item, !words.every((word) => textOf(item).includes(word)));
  const shown = items.filter((item) => !item.hidden);
  const cards = shown.filter((item) => item.matches("details"));
  for (const card of cards) {
    narrow(card, words);
    if (box.value && cards.length <= MAX_OPENED) card.open = true;
  }
  // An object's row stays as long as one of its programs does.
  for (const input of document.querySelectorAll(".matrix .input")) {
    let next = input.nextElementSibling;
    while (next?.matches(".item[hidden]")) next = next.nextElementSibling;
    hide(input, !next?.matches(".item"));
  }
  document.getElementById("shown").value = box.value && `${shown.length} of ${items.length}`;
});
