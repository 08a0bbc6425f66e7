// The page works without this. It adds sorting, and marks the chosen loop in the chart and the table.
const table = document.getElementById("loops");

function markChosen() {
  const number = location.hash.match(/^#loop-(\d+)$/)?.[1] ?? 1;
  for (const marked of document.querySelectorAll(".chosen")) marked.classList.remove("chosen");
  for (const kind of ["row", "point"]) document.getElementById(`${kind}-${number}`)?.classList.add("chosen");
}

function sortBy(heading) {
  const rows = [...table.tBodies[0].rows];
  const isNumeric = "key" in rows[0].cells[heading.cellIndex].dataset;
  const isDescending = heading.ariaSort ? heading.ariaSort === "ascending" : isNumeric;
  const keyOf = (cell) => (isNumeric ? Number(cell.dataset.key) : cell.textContent);
  const keyed = rows.map((row) => [keyOf(row.cells[heading.cellIndex]), row]);
  keyed.sort(([a], [b]) => ((a > b) - (a < b)) * (isDescending ? -1 : 1));
  table.tBodies[0].replaceChildren(...keyed.map(([, row]) => row));
  for (const other of table.tHead.rows[0].cells) other.ariaSort = null;
  heading.ariaSort = isDescending ? "descending" : "ascending";
}

for (const heading of table.tHead.rows[0].cells) {
  const button = document.createElement("button");
  button.textContent = heading.textContent;
  button.addEventListener("click", () => sortBy(heading));
  heading.replaceChildren(button);
}
addEventListener("hashchange", markChosen);
markChosen();
