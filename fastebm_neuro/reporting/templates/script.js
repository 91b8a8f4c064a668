const regionLabel = document.querySelector("#region-label");
let labelledPath = null;
const updateRegionLabel = () => {
  if (labelledPath) regionLabel.textContent = labelledPath.textContent;
};
if (regionLabel) {
  regionLabel.hidden = false;
  regionLabel.parentElement.addEventListener("pointerover", ({ target }) => {
    if (target.matches("path") && target.textContent) labelledPath = target;
    updateRegionLabel();
  });
}

const controls = document.querySelector("#controls");
if (controls) {
  const { orderSelect, stageSlider, stageLabel } = controls.elements;
  const stylesByOrder = JSON.parse(controls.dataset.orders);
  const updateMap = () => {
    for (const path of document.querySelectorAll("[data-region]")) {
      const { fill, tooltip, min_stage } = stylesByOrder[orderSelect.value][path.dataset.region];
      const isLater = min_stage > stageSlider.valueAsNumber;
      path.setAttribute("fill", fill ?? "");
      path.setAttribute("class", !fill ? "not-reached" : isLater ? "later" : "");
      path.firstChild.textContent = tooltip;
    }
    stageLabel.value = `Stage ${stageSlider.value} of ${stageSlider.max}`;
    updateRegionLabel();
  };
  orderSelect.disabled = false;
  stageSlider.disabled = false;
  controls.addEventListener("input", updateMap);
  // After Back, a browser may restore the slider only once the page is shown.
  addEventListener("pageshow", () => setTimeout(updateMap));
}

// Link to the embedded images, so that saving works without the figures directory.
for (const link of document.querySelectorAll("figure a[download$='.jpg']")) {
  link.href = link.closest("figure").querySelector("img").src;
  link.parentElement.hidden = false;
}

// A cell such as "3 (2–5)" sorts by its first number. An en dash is a missing value.
const parseCell = (text) => parseFloat(text.replace("−", "-").replace(/[,<]/g, ""));
const compareCells = (a, b, sign) => {
  if (a === "–" || b === "–") return (a === "–") - (b === "–"); // last in either direction
  const difference = parseCell(a) - parseCell(b);
  return sign * (Number.isNaN(difference) ? a.localeCompare(b, "en", { numeric: true }) : difference);
};
// The cells act as buttons: in print, Chromium does not repeat a header row that has a <button>.
for (const heading of document.querySelectorAll(".sortable thead th")) {
  heading.tabIndex = 0;
  heading.addEventListener("keydown", ({ key }) => key === "Enter" && heading.click());
  heading.addEventListener("click", () => {
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.cells) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const body = heading.closest("table").tBodies[0];
    const getCellText = (row) => row.cells[heading.cellIndex].textContent;
    const isNormal = (row) => row.classList.contains("normal");
    const compareRows = (a, b) =>
      isNormal(a) - isNormal(b) || compareCells(getCellText(a), getCellText(b), sign);
    body.append(...[...body.rows].sort(compareRows));
  });
}
