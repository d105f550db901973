// Conveniences only: every page reads in full without this script.
"use strict";

function button(label, onClick) {
  const element = Object.assign(document.createElement("button"), { type: "button", textContent: label });
  element.addEventListener("click", onClick);
  return element;
}

for (const block of document.querySelectorAll(".copyable")) {
  const code = block.querySelector("code, pre");
  const copy = button("Copy", async () => {
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(code.textContent);
      copy.textContent = "Copied";
    } catch {
      copy.textContent = "Selected"; // the browser keeps the clipboard from this page
    }
    setTimeout(() => (copy.textContent = "Copy"), 1500);
  });
  if (code.tagName === "PRE") block.prepend(copy); // it floats
  else block.append(copy);
}

function revealTarget() {
  const target = document.getElementById(location.hash.slice(1));
  const fold = target?.closest("details");
  if (fold && !fold.open) {
    fold.open = true;
    target.scrollIntoView();
  }
}
addEventListener("hashchange", revealTarget);
revealTarget();

// A `.listing` holds a table, and the rest of its rows in a second, folded one. Only one page of rows is laid out.
function enhance(listing) {
  const [table, rest] = listing.querySelectorAll("table");
  const body = table.tBodies[0];
  const rows = [...body.rows, ...(rest?.tBodies[0].rows ?? [])];
  const [search, kind, status] = listing.querySelectorAll(".controls input, .controls select, .controls output");
  const texts = new Map();
  const textOf = (row) => texts.get(row) ?? texts.set(row, [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase()).get(row);
  let limit = body.rows.length;

  const more = button("Show more", () => {
    const firstNew = body.rows.length;
    limit += 200;
    show();
    // The button may be gone now, so the keyboard goes on from the first new row.
    Object.assign(body.rows[firstNew], { tabIndex: -1 }).focus();
  });
  function show() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const matches = rows.filter(
      (row) => (!kind.value || row.dataset.kind === kind.value) && words.every((word) => textOf(row).includes(word)),
    );
    body.replaceChildren(...matches.slice(0, limit));
    const filtered = matches.length < rows.length ? ` that match, of ${rows.length.toLocaleString("en")}` : "";
    status.value = `${body.rows.length.toLocaleString("en")} of ${matches.length.toLocaleString("en")}${filtered}`;
    more.hidden = matches.length <= limit;
  }

  const collator = new Intl.Collator("en", { numeric: true });
  const headers = [...table.tHead.rows[0].cells];
  for (const header of headers) {
    const numeric = header.classList.contains("num");
    const sort = () => {
      const order = header.getAttribute("aria-sort");
      const descending = order ? order === "ascending" : numeric;
      const keyOf = (text) => (numeric ? Number(text.replace(/\D/g, "")) : text);
      const keys = new Map(rows.map((row) => [row, keyOf(row.cells[header.cellIndex].textContent)]));
      const compare = numeric ? (a, b) => a - b : collator.compare;
      rows.sort((a, b) => (descending ? -1 : 1) * compare(keys.get(a), keys.get(b)));
      headers.forEach((other) => other.removeAttribute("aria-sort"));
      header.setAttribute("aria-sort", descending ? "descending" : "ascending");
      show();
    };
    header.replaceChildren(button(header.textContent, sort));
  }

  rest?.closest("details").remove();
  listing.querySelector(".controls").hidden = false;
  listing.appendChild(Object.assign(document.createElement("p"), { className: "controls" })).append(more);
  search.addEventListener("input", show);
  kind.addEventListener("change", show);
  addEventListener("beforeprint", () => {
    limit = Math.max(limit, 1000);
    show();
  });
  show();
}
document.querySelectorAll(".listing").forEach(enhance);
