// The source listing: its colours, its shading, and the details of the chosen line.

const TOKENS = new RegExp(
  [
    /(?<comment>#.*|"""[^]*?"""|'''[^]*?''')/,
    /(?<literal>".*?"|'.*?'|\b(?:\d[\w.]*|True|False|None)\b)/,
    /(?<keyword>\b(?:def|if|elif|else|for|while|in|and|or|not|return|break|continue|pass|with|assert)\b)/,
    /\w+|[^]/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "g",
);

function highlight(cells) {
  const source = cells.map((cell) => cell.textContent).join("\n");
  let line = 0;
  for (const cell of cells) cell.replaceChildren();
  for (const match of source.matchAll(TOKENS)) {
    const kind = Object.keys(match.groups).find((name) => match.groups[name]);
    match[0].split("\n").forEach((piece, index) => {
      if (index) line++;
      cells[line].append(kind ? element("span", piece, kind) : piece);
    });
  }
  for (const cell of cells) cell.normalize();
}

class SourceView {
  constructor(main) {
    this.main = main;
    this.table = main.querySelector(".source table");
    this.rows = all(this.table, "tr[data-line]");
    this.buttons = all(main, "[data-column]");
    for (const body of this.table.tBodies) highlight(all(body, ".code"));
    for (const button of this.buttons) button.onclick = () => this.shade(button);
    const first =
      this.buttons.find((button) => button.dataset.column === main.dataset.shade) ?? this.buttons[0];
    if (first) this.shade(first);
    // The table is one stop for Tab, and the arrow keys move within it.
    this.rows.forEach((row, index) => {
      const toggle = () => go({ line: row === this.chosen ? "" : row.dataset.line });
      row.tabIndex = index ? -1 : 0;
      row.onfocus = () => this.rows.forEach((other) => (other.tabIndex = other === row ? 0 : -1));
      row.onclick = () => getSelection().isCollapsed && toggle();
      const step = (by) => () => this.rows[index + by]?.focus();
      onKeys(row, { ArrowUp: step(-1), ArrowDown: step(1), Enter: toggle, " ": toggle });
    });
  }

  shade(button) {
    press(this.buttons, button);
    const column = this.buttons.indexOf(button);
    const count = (row, index) => Number(row.cells[2 + index].textContent.replaceAll(",", ""));
    // Warps are the first column. Idle lanes matter as often as the line runs.
    const idle = (row) => count(row, column) && count(row, 0) * (WARP - count(row, column));
    const heats = this.rows.map((row) =>
      button.dataset.column === "lanes" ? idle(row) : count(row, column),
    );
    const most = heats.reduce((a, b) => Math.max(a, b), 1);
    this.rows.forEach((row, index) =>
      row.style.setProperty("--share", heats[index] && 0.08 + (0.92 * heats[index]) / most),
    );
    for (const row of this.table.rows) {
      all(row, ".count").forEach((cell, index) => cell.classList.toggle("picked", index === column));
    }
  }

  choose(line) {
    const row = this.rows.find((each) => each.dataset.line === line);
    if (row === this.chosen) return;
    this.chosen?.removeAttribute("aria-current");
    this.details?.remove();
    this.chosen = row;
    if (!row) return;
    row.setAttribute("aria-current", "true");
    const figures = element("p", "", "figures");
    this.buttons.forEach((button, index) => {
      const figure = element("span", ` ${button.textContent}`);
      figure.prepend(element("b", row.cells[2 + index].textContent));
      if (figure.firstChild.textContent) figures.append(Object.assign(figure, { title: button.title }));
    });
    if (!figures.firstChild) figures.append("No statement that ran starts on this line.");
    const remarks = all(this.main, "[data-about]").filter((remark) => remark.dataset.about === line);
    const cell = Object.assign(element("td"), { colSpan: row.cells.length });
    cell.append(figures, ...remarks.map((remark) => remark.cloneNode(true)));
    this.details = element("tr", "", "details");
    this.details.append(cell);
    let last = row;
    while (last.nextElementSibling?.matches(".part")) last = last.nextElementSibling;
    last.after(this.details);
  }

  reveal() {
    this.chosen?.focus({ preventScroll: true });
    this.chosen?.scrollIntoView({ block: "center" });
  }
}
