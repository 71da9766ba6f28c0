// Sorts, filters, copies and prints the tables. page.py joins the scripts, and this is the first.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const collator = new Intl.Collator(undefined, { numeric: true });

function sortBy(heading) {
  const rising = heading.ariaSort !== "ascending";
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = rising ? "ascending" : "descending";
  const body = heading.closest("table").tBodies[0];
  const order = (a, b) =>
    a.dataset.n && b.dataset.n
      ? a.dataset.n - b.dataset.n
      : collator.compare(a.textContent, b.textContent);
  // Either way, numbers come first, then words, then empty cells.
  const kind = (cell) => (cell.dataset.n ? 0 : cell.textContent ? 1 : 2);
  const cells = [...body.rows].map((row) => row.cells[heading.cellIndex]);
  cells.sort((a, b) => kind(a) - kind(b) || (rising ? order(a, b) : order(b, a)));
  body.append(...cells.map((cell) => cell.parentNode));
  heading.closest(".scroll").scrollTop = 0;
}

// A cell's text without the smaller words beside it.
const mainText = (cell) =>
  [...cell.childNodes].filter((node) => node.nodeName !== "SMALL").map((node) => node.textContent).join("").trim();

// "N = 8,192, Tiled" gives "n=8192" and "tiled".
const wordsOf = (text) =>
  text.toLowerCase().replace(/(\d),(?=\d{3}\b)/g, "$1").replace(/\s*=\s*/g, "=").split(/[\s,·()]+/).filter(Boolean);

const isNumber = (word) => /^-?\d+(\.\d+)?$/.test(word);

function wordsOfRow(row, headings) {
  const words = wordsOf(row.dataset.words ?? "");
  for (const cell of row.cells) {
    words.push(...wordsOf(cell.textContent), ...wordsOf(`${headings[cell.cellIndex]}=${mainText(cell)}`).filter((word) => word.includes("=")));
  }
  return words;
}

// As `wordsOf`, but a column's name and the number after it are joined: "job 1" is "job=1".
function wordsOfQuery(query, headings) {
  const words = [];
  for (const word of wordsOf(query)) {
    if (isNumber(word) && headings.includes(words.at(-1))) words.push(`${words.pop()}=${word}`);
    else words.push(word);
  }
  return words;
}

// A number matches only whole: neither does 17 find 3,617, nor n=2 find n=256.
function matches(wanted, word) {
  if (isNumber(wanted)) return word.replace(/^.*=|[%×]$/g, "") === wanted;
  if (/=./.test(wanted)) return word === wanted;
  return word.includes(wanted);
}

function addFilter(input, output, table) {
  const headings = all("th", table).map((heading) => heading.textContent.toLowerCase());
  const rows = [...table.tBodies[0].rows];
  let rowWords;
  const apply = () => {
    const query = wordsOfQuery(input.value, headings);
    if (query.length) rowWords ??= rows.map((row) => wordsOfRow(row, headings));
    rows.forEach((row, index) => {
      row.hidden = !query.every((wanted) => rowWords[index].some((word) => matches(wanted, word)));
    });
    const shown = rows.filter((row) => !row.hidden).length;
    output.value = query.length ? `${shown} of ${rows.length} rows` : `${rows.length} rows`;
    table.parentNode.scrollTop = 0;
  };
  input.addEventListener("input", apply);
  addEventListener("pageshow", apply);
}

// An edge that cuts 702 short leaves 70, so a column that is partly in view is left blank.
function blankCutColumns(box, table, hint) {
  const headings = [...table.tHead.rows[0].cells];
  const isPinned = (cell) => getComputedStyle(cell).left === "0px";
  const left = isPinned(headings[0]) ? headings[0].getBoundingClientRect().right : box.getBoundingClientRect().left;
  const right = box.getBoundingClientRect().left + box.clientWidth;
  const isCut = headings.map((heading) => {
    const { left: start, right: end, width } = heading.getBoundingClientRect();
    const crosses = (edge) => start + 4 < edge && edge < end - 4;
    // A column that is wider than the room could never be read otherwise.
    return !isPinned(heading) && width <= right - left && (crosses(left) || crosses(right));
  });
  hint.classList.toggle("unseen", box.scrollLeft + box.clientWidth >= box.scrollWidth - 4);
  headings.forEach((heading, index) => {
    if (heading.classList.contains("cut") === isCut[index]) return;
    for (const row of table.rows) row.cells[index].classList.toggle("cut", isCut[index]);
  });
}

// The rows in view, as text. A cell's interval is kept, and the repeated name of its row is not.
function cellTexts(table) {
  const text = (cell) => (cell.cellIndex ? cell.textContent : mainText(cell)).replace(/\s+/g, " ").trim();
  return [...table.rows].filter((row) => !row.hidden).map((row) => [...row.cells].map(text));
}

function asMarkdown(table, caption) {
  const escaped = (text) => text.replace(/[\\`*_[\]<>|&~$@#!:]/g, "\\$&");
  const line = (cells) => `| ${cells.join(" | ")} |`;
  const [headings, ...rows] = cellTexts(table).map((cells) => line(cells.map(escaped)));
  const rule = line(all("th", table).map((heading) => (heading.classList.contains("n") ? "---:" : "---")));
  return [escaped(caption), "", headings, rule, ...rows, ""].join("\n");
}

// With tabs between the cells. Each number stands alone, so that a spreadsheet can use it.
function asSpreadsheet(table) {
  const text = (cell) => {
    const words = mainText(cell).replace(/\s+/g, " ");
    if (cell.dataset.n && /^-?[\d,.]+$/.test(words)) return cell.dataset.n;
    // A spreadsheet would read such text as a formula, or as the start of a quotation.
    return /^[=+\-@"]/.test(words) ? `'${words}` : words;
  };
  return [...table.rows].filter((row) => !row.hidden).map((row) => `${[...row.cells].map(text).join("\t")}\n`).join("");
}

// navigator.clipboard would be missing on a page that is served over plain HTTP.
function copy(text, button) {
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  const done = document.execCommand("copy");
  document.removeEventListener("copy", fill);
  button.dataset.said = done ? "✓" : "(the browser refused)";
  setTimeout(() => delete button.dataset.said, 2000);
}

// Paper cannot scroll, so a wide table is printed in parts, each with the first column.
function partsForPrint(table) {
  const parts = JSON.parse(table.dataset.parts);
  return parts.map((columns) => {
    const part = table.cloneNode(true);
    part.className = "sortable printed";
    for (const row of part.rows) row.replaceChildren(...columns.map((index) => row.cells[index]));
    // Chromium does not repeat a heading that holds a button on each page.
    for (const heading of all("th", part)) heading.textContent = heading.textContent;
    return part;
  });
}

for (const grid of all(".grid")) {
  const [box, table, hint] = [".scroll", "table", ".more"].map((selector) => grid.querySelector(selector));
  for (const heading of all("th", table)) heading.querySelector("button").addEventListener("click", () => sortBy(heading));
  if (grid.querySelector("input")) addFilter(...all("input, output", grid), table);
  const [markdown, spreadsheet] = all(".copy", grid);
  markdown.addEventListener("click", () => copy(asMarkdown(table, document.body.dataset.caption), markdown));
  spreadsheet.addEventListener("click", () => copy(asSpreadsheet(table), spreadsheet));
  const update = () => blankCutColumns(box, table, hint);
  box.addEventListener("scroll", update);
  const observer = new ResizeObserver(update);
  observer.observe(box);
  observer.observe(table);
  update();
  addEventListener("beforeprint", () => grid.append(...partsForPrint(table)));
  addEventListener("afterprint", () => all(".printed", grid).forEach((part) => part.remove()));
}
