// Sorting, filtering and copying for tables. The page is complete without it.
const MIN_ROWS_FOR_FILTER = 9;
const labels = document.currentScript.dataset;
const collator = new Intl.Collator(document.documentElement.lang, { numeric: true });

// A column sorts by number if it is numeric, or if its cells declare a rank in data-sort. Otherwise it sorts by text.
function sortRows(rows, heading) {
  const sign = heading.ariaSort === "ascending" ? 1 : -1;
  const cells = rows.map((row) => row.cells[heading.cellIndex]);
  const ranks = cells.map((cell) => cell.querySelector("[data-sort]")?.dataset.sort);
  const isNumeric = heading.classList.contains("n") || ranks.some((rank) => rank !== undefined);
  const keyed = cells.map((cell, index) => [
    isNumeric ? parseFloat(ranks[index] ?? cell.dataset.value ?? cell.textContent) : cell.textContent.trim(),
    rows[index],
  ]);
  // Undefined values go last in either direction.
  keyed.sort(([a], [b]) => isNumeric ? isNaN(a) - isNaN(b) || sign * (a - b) : sign * collator.compare(a, b));
  return keyed.map(([, row]) => row);
}

// A <button> would not do: a drag that starts on one selects no text.
function addSortButton(heading, onSort) {
  const button = Object.assign(document.createElement("span"), { role: "button", tabIndex: 0 });
  button.append(...heading.childNodes);
  heading.append(button);
  button.addEventListener("click", () => {
    const direction = heading.ariaSort === "ascending" ? "descending" : "ascending";
    for (const other of heading.parentElement.cells) other.ariaSort = other === heading ? direction : null;
    onSort();
  });
  button.addEventListener("mousedown", (event) => event.detail > 1 && event.preventDefault());  // selects no word
  button.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    button.click();
  });
}

function enhanceTable(table) {
  const initialRows = [...table.tBodies[0].rows];
  // The table of leading terms sorts and filters all terms, which the appendix holds in the same columns.
  const appendix = table.id === "coefficient-table" && document.getElementById("all-coefficients");
  const allRows = appendix ? [...appendix.tBodies[0].cloneNode(true).rows] : initialRows;
  const input = Object.assign(document.createElement("input"), {
    type: "search", placeholder: labels.filter, ariaLabel: labels.filter, className: "filter",
  });
  const status = Object.assign(document.createElement("p"), { role: "status", className: "small" });

  function renderRows() {
    const query = input.value.trim().toLowerCase();
    const heading = table.querySelector("th[aria-sort]");
    const matches = (query || heading ? allRows : initialRows)
      .filter((row) => [...row.cells].some((cell) => cell.textContent.toLowerCase().includes(query)));
    table.tBodies[0].replaceChildren(...heading ? sortRows(matches, heading) : matches);
    const count = labels.count.replace("{shown}", matches.length).replace("{total}", allRows.length);
    status.textContent = !matches.length ? labels.nothing : query || (heading && appendix) ? count : "";
  }

  for (const heading of table.tHead.rows[0].cells) addSortButton(heading, renderRows);
  if (allRows.length < MIN_ROWS_FOR_FILTER) return;
  table.parentElement.before(input);
  table.parentElement.after(status);
  input.addEventListener("input", renderRows);
  // After Back, a browser may restore the filter's text without an input event, as late as the task of pageshow.
  addEventListener("pageshow", () => setTimeout(() => input.value && renderRows()));
}

document.querySelectorAll("table.sortable").forEach(enhanceTable);

// A bound such as "<0.001" would paste as text, so its value replaces it while the browser copies.
document.addEventListener("copy", () => {
  for (const cell of document.querySelectorAll("td[data-value]")) {
    const text = cell.textContent;
    if (!/^[<>]/.test(text) || !getSelection().containsNode(cell, true)) continue;
    const selection = getSelection().getRangeAt(0);
    const endsHere = selection.endContainer === cell.firstChild;
    cell.firstChild.data = Number(cell.dataset.value).toPrecision(6);
    if (endsHere) selection.setEnd(cell.firstChild, cell.firstChild.length);
    setTimeout(() => { cell.firstChild.data = text; });
  }
});
