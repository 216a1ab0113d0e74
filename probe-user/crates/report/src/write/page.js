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
let texts;
box.addEventListener("input", () => {
  texts ??= items.map((item) => item.textContent.toLowerCase());
  const words = box.value.toLowerCase().split(/\s+/);
  let shown = 0;
  items.forEach((item, index) => {
    const matches = words.every((word) => texts[index].includes(word));
    if (item.hidden === matches) item.hidden = !matches;
    shown += matches;
  });
  document.getElementById("shown").value = box.value && `${shown} of ${items.length}`;
});
