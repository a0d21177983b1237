// No rule is written here: each is looked up in tables that septum-taxonomy computed.
const $ = (selector) => document.querySelector(selector);
const tables = JSON.parse($("#tables").textContent);
const form = $("#filters");
const rows = [...$("tbody").rows];
const figuresOf = (row) => row.dataset.fingerprint.split("/");
const place = (figure) => tables.figures.indexOf(figure);

function lookUp(rule, figures) {
  const index = rule.layers.reduce((sum, layer) => sum * tables.figures.length + place(figures[layer]), 0);
  return Number(rule.digits[index]);
}

function filter() {
  const choice = new FormData(form);
  const order = choice.get("order");
  const compare =
    order === "" ? () => 0
    : order === "name" ? (a, b) => a.dataset.name.localeCompare(b.dataset.name)
    : (a, b) => place(figuresOf(b)[order]) - place(figuresOf(a)[order]);
  for (const row of rows) {
    const covers = (threat) => row.querySelector(`[data-threat=${threat}]`).dataset.rating === "full";
    row.hidden = !(
      row.dataset.name.toLowerCase().includes(choice.get("query").trim().toLowerCase()) &&
      row.dataset.settings.includes(choice.get("setting")) &&
      choice.getAll("covers").every(covers)
    );
  }
  $("tbody").append(...rows.toSorted(compare));
  const shown = rows.filter((row) => !row.hidden).length;
  $("#count").value = `${shown < rows.length ? `${shown} of ` : ""}${rows.length} sandboxes`;
  $("#nothing").hidden = shown > 0;
}

function compose() {
  const parts = rows.filter((row) => row.querySelector("input").checked);
  $("#composer").hidden = parts.length === 0;
  if (parts.length === 0) return;
  const stack = (a, b) => a.map((figure, layer) => tables.compose[place(figure)][place(b[layer])]);
  const figures = parts.map(figuresOf).reduce(stack);
  const rules = parts.some((row) => row.dataset.ephemeral === "true") ? tables.ephemeral : tables.lasting;
  const rate = (rule) => tables.ratings[lookUp(rules[rule], figures)];

  $("#fingerprint").textContent = figures.join("/");
  $("#parts").textContent = parts.map((row) => row.dataset.name).join(" + ");
  $("#stack").querySelectorAll(".s").forEach((cell, layer) => {
    cell.textContent = figures[layer];
    cell.className = `s s${figures[layer]}`;
  });
  for (const cell of $("#stack").querySelectorAll(".threat")) cell.dataset.rating = rate(cell.dataset.threat);
  for (const dot of $("#stack").querySelectorAll("i")) {
    dot.className = rate(dot.dataset.rule);
    dot.ariaLabel = `${dot.dataset.rule} ${dot.className}`;
  }
  const warnings = tables.warnings.filter(({ rule }) => lookUp(rule, figures));
  $("#warnings").replaceChildren(
    ...warnings.map(({ text }) => Object.assign(document.createElement("li"), { textContent: text })),
  );
}

form.addEventListener("input", filter);
form.addEventListener("submit", (event) => event.preventDefault());
$("tbody").addEventListener("change", compose);
$("#clear").addEventListener("click", () => {
  for (const row of rows) row.querySelector("input").checked = false;
  compose();
});
compose();
