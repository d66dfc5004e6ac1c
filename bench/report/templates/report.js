// Text that is a number sorts as one: a natural sort would put 0.2 before 0.05.
function getSortValue(cell) {
  return Number(cell.dataset.value?.replace("inf", "Infinity") ?? (cell.textContent || NaN));
}

function compareCells(a, b, direction) {
  const [x, y] = [a, b].map(getSortValue);
  if (isNaN(x) && isNaN(y)) {
    return direction * a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
  }
  // Cells without a value sort last in both directions.
  return isNaN(x) - isNaN(y) || direction * (x - y);
}

// Headers use role="button" because Chromium omits <button> from repeated header rows in print.
for (const headerCell of document.querySelectorAll("th")) {
  headerCell.addEventListener("keydown", (event) => {
    if (event.target.role !== "button" || !["Enter", " "].includes(event.key)) return;
    event.preventDefault();
    headerCell.click();
  });
  headerCell.addEventListener("click", () => {
    const direction = headerCell.ariaSort === "ascending" ? -1 : 1;
    for (const sibling of headerCell.parentElement.cells) sibling.ariaSort = null;
    headerCell.ariaSort = direction > 0 ? "ascending" : "descending";
    const body = headerCell.closest("table").tBodies[0];
    const getCell = (row) => row.cells[headerCell.cellIndex];
    body.append(...[...body.rows].sort((a, b) => compareCells(getCell(a), getCell(b), direction)));
  });
}

for (const block of document.querySelectorAll(".code")) {
  const code = block.querySelector("code");
  const button = Object.assign(document.createElement("button"), { textContent: "Copy" });
  button.addEventListener("click", async () => {
    // Selecting the text is the fallback over HTTP, where the Clipboard API is unavailable.
    getSelection().selectAllChildren(code);
    await navigator.clipboard?.writeText(code.textContent);
    button.textContent = navigator.clipboard ? "Copied" : "Selected";
  });
  block.append(button);
}

// Expand all collapsible blocks so that their content is printed.
addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll("details")) details.open = true;
});
