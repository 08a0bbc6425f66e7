// The page works without this. It adds sorting, and keeps the reader's place when a loop is chosen.
const details = document.querySelector("aside");

function choose(number) {
  const section = document.getElementById(`loop-${number}`);
  if (!section) return null;
  const mark = (name, elements) => {
    for (const marked of document.querySelectorAll(`.${name}`)) marked.classList.remove(name);
    for (const each of elements) each?.classList.add(name);
  };
  mark("shown", [section]);
  mark("chosen", ["row", "point"].map((kind) => document.getElementById(`${kind}-${number}`)));
  mark("above-chosen", document.querySelectorAll(`.flames a[href="#loop-${number}"]`));
  details.scrollTop = 0;
  return section;
}

function open(number, link) {
  const section = choose(number);
  if (!section) return;
  details.classList.add("open");
  section.focus({ preventScroll: true });
  const isShown = details.getBoundingClientRect().top < innerHeight - 200;
  if (!isShown) document.querySelector("main").scrollIntoView();
  const isCovered = link && link.getBoundingClientRect().bottom > details.getBoundingClientRect().top;
  const isAbove = link && link.getBoundingClientRect().left >= details.getBoundingClientRect().left;
  if (isCovered && isAbove && link.closest("main")) {
    scrollBy(0, link.getBoundingClientRect().bottom - details.getBoundingClientRect().top + 8);
  }
}

function returnTo(number) {
  const row = document.getElementById(`row-${number}`);
  details.classList.remove("open");
  row.querySelector("a").focus({ preventScroll: true });
  row.scrollIntoView({ block: "nearest" });
}

function follow(event) {
  const link = event.target.closest("a");
  const [, kind, number] = link?.getAttribute("href")?.match(/^#(loop|row)-(\d+)$/) ?? [];
  if (!kind) return;
  event.preventDefault();
  if (kind === "row") return returnTo(number);
  const place = [scrollX, scrollY];
  location.hash = `loop-${number}`;
  scrollTo(...place);
  open(number, link);
}

function followAddress() {
  const number = location.hash.match(/^#loop-(\d+)$/)?.[1];
  if (number && !document.querySelector(`#loop-${number}.shown`)) open(number);
}

// A cell that shows no value has no key, and comes last either way.
function sortBy(heading) {
  const table = heading.closest("table");
  const rows = [...table.tBodies[0].rows];
  const isNumeric = "numeric" in heading.dataset;
  const isDescending = heading.ariaSort ? heading.ariaSort === "ascending" : isNumeric;
  const keyOf = (cell) => (isNumeric ? Number(cell?.dataset.key) : cell?.textContent || NaN);
  const keyed = rows.map((row) => [keyOf(row.cells[heading.cellIndex]), row]);
  const shown = keyed.filter(([key]) => !Number.isNaN(key));
  const blank = keyed.filter(([key]) => Number.isNaN(key));
  shown.sort(([a], [b]) => ((a > b) - (a < b)) * (isDescending ? -1 : 1));
  table.tBodies[0].replaceChildren(...[...shown, ...blank].map(([, row]) => row));
  for (const other of table.tHead.rows[0].cells) other.ariaSort = null;
  heading.ariaSort = isDescending ? "descending" : "ascending";
}

for (const heading of document.querySelectorAll(".loops th")) {
  const button = document.createElement("button");
  button.textContent = heading.textContent;
  button.addEventListener("click", () => sortBy(heading));
  heading.replaceChildren(button);
}
document.body.classList.add("scripted");
addEventListener("click", follow);
addEventListener("hashchange", followAddress);
choose(1);
followAddress();
