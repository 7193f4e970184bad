const selectAll = (selector, root = document) => [...root.querySelectorAll(selector)];
const createElement = (tag, properties) => Object.assign(document.createElement(tag), properties);

for (const nav of selectAll("nav")) {
  nav.append(...selectAll("h2[id]").map(({ id, textContent }) => createElement("a", { href: `#${id}`, textContent })));
}

function revealTarget(hash) {
  const target = document.getElementById(hash.slice(1));
  for (let node = target; node; node = node.parentElement) if (node.tagName === "DETAILS") node.open = true;
  target?.scrollIntoView();
  (target?.querySelector("summary") ?? target)?.focus({ preventScroll: true });
}

// Inside MLflow's frame, a link to a fragment would leave the page.
addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link) return;
  if (top !== self) event.preventDefault();
  revealTarget(link.getAttribute("href"));
});
addEventListener("hashchange", () => revealTarget(location.hash));
addEventListener("beforeprint", () => selectAll("details").forEach((details) => { details.open = true; }));
revealTarget(location.hash);

for (const table of selectAll("table")) {
  const labels = [...table.tHead.rows[0].cells].map((cell) => cell.textContent);
  table.classList.toggle("wide", labels.length > 3);
  for (const cell of selectAll("td", table)) cell.dataset.label = labels[cell.cellIndex];
}

function sortRows(table, heading) {
  const isDescending = heading.ariaSort ? heading.ariaSort === "ascending" : "descending" in heading.dataset;
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = isDescending ? "descending" : "ascending";
  const entries = [...table.tBodies[0].rows].map((row) => {
    const { dataset, textContent: text } = row.cells[heading.cellIndex];
    const number = heading.classList.contains("n") ? text.replace("−", "-").replace(/[<,]/g, "") : dataset.rank;
    return { row, text, value: parseFloat(number) };
  });
  const sign = isDescending ? -1 : 1;
  entries.sort((a, b) => isNaN(a.value) - isNaN(b.value)
    || sign * (isNaN(a.value) ? a.text.localeCompare(b.text) : a.value - b.value));
  table.tBodies[0].append(...entries.map(({ row }) => row));
}

for (const search of selectAll("input[type=search]")) {
  const table = search.nextElementSibling.querySelector("table");
  search.addEventListener("input", () => {
    const query = search.value.trim().toLowerCase();
    for (const row of table.tBodies[0].rows) row.hidden = !row.textContent.toLowerCase().includes(query);
  });
  for (const button of selectAll("th button", table)) button.onclick = () => sortRows(table, button.parentNode);
}

async function inflateBlob(base64, type) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Blob([await new Response(stream).arrayBuffer()], { type });
}

const encodeDataUrl = (blob) => new Promise((resolve) => {
  Object.assign(new FileReader(), { onload: ({ target }) => resolve(target.result) }).readAsDataURL(blob);
});

const EXPORTERS = {
  svg: async (figure) => figure.querySelector("img").src,
  png: async (figure) => {
    const image = figure.querySelector("img");
    const scale = Math.min(3, 16000 / image.naturalHeight);
    const canvas = createElement("canvas", { width: scale * image.naturalWidth, height: scale * image.naturalHeight });
    canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
    return canvas.toDataURL();
  },
  csv: async (figure) => encodeDataUrl(await inflateBlob(figure.dataset.csv, "text/csv")),
};

async function exportFigure(figure, format) {
  const href = await EXPORTERS[format](figure);
  if (top === self) return createElement("a", { href, download: `${figure.dataset.name}.${format}` }).click();
  // MLflow's frame blocks downloads, so the file is shown for copying.
  const content = format === "csv"
    ? createElement("textarea", { value: await (await inflateBlob(figure.dataset.csv)).text(), readOnly: true })
    : createElement("img", { src: href, alt: `This figure as ${format}` });
  const note = `This viewer blocks downloads. ${format === "csv" ? "Copy the text" : "Right-click the image to save it"}.`;
  figure.querySelector("output").replaceChildren(createElement("p", { textContent: note }), content);
}

for (const figure of selectAll("figure")) {
  const buttons = createElement("span", { className: "files", textContent: " Save as" });
  for (const format of Object.keys(EXPORTERS)) {
    buttons.append(createElement("button", { textContent: format.toUpperCase(), onclick: () => exportFigure(figure, format) }));
  }
  figure.querySelector("figcaption").append(buttons, createElement("output"));
}

// Deferred figures are unpacked in the background, and at once if their section is opened.
async function unpackImages(root) {
  for (const image of selectAll("img[data-svg]:not([src])", root)) {
    if (!image.src) image.src = await encodeDataUrl(await inflateBlob(image.dataset.svg, "image/svg+xml"));
  }
}
addEventListener("toggle", ({ target }) => unpackImages(target), true);
addEventListener("load", () => unpackImages(document));
