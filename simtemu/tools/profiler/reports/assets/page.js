"use strict";
// Users' text reaches this script only as the textContent of elements, and leaves it the same way.

const WARP = 32;
const MARGIN = { left: 56, top: 18, bottom: 20 };
const all = (root, selector) => [...root.querySelectorAll(selector)];
const grouped = (number) =>
  number.toLocaleString("en-US", number < 1 ? { maximumSignificantDigits: 2 } : { maximumFractionDigits: 1 });
const theme = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

// Makes buttons a set of which one is pressed, and presses `first`.
function choose(buttons, first, chosen) {
  const press = (pressed) => {
    for (const button of buttons) button.setAttribute("aria-pressed", button === pressed);
    chosen(pressed);
  };
  for (const button of buttons) button.onclick = () => press(button);
  if (first) press(first);
}

// `describe` gives the text for a mouse event, or nothing.
function showOnHover(target, describe) {
  const tip = document.getElementById("tip");
  target.onmouseleave = () => (tip.hidden = true);
  target.onmousemove = (event) => {
    tip.textContent = describe(event) ?? "";
    tip.hidden = !tip.textContent;
    const fits = event.clientX + tip.offsetWidth + 32 < innerWidth;
    tip.style.left = `${fits ? event.clientX + 14 : event.clientX - tip.offsetWidth - 14}px`;
    tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4)}px`;
  };
}

// The source.

const TOKENS = new RegExp(
  [
    /(?<comment>#.*|"""[^]*?"""|'''[^]*?''')/,
    /(?<literal>".*?"|'.*?'|\b(?:\d[\w.]*|True|False|None)\b)/,
    /(?<keyword>\b(?:def|if|elif|else|for|while|in|and|or|not|return|break|continue|pass|with|assert)\b)/,
    /\w+|[^]/,
  ].map((pattern) => pattern.source).join("|"),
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

function shadeLines(rows, button) {
  const column = button.parentElement.cellIndex;
  const count = (row, index) => Number(row.cells[index].textContent.replaceAll(",", ""));
  // Warps are the first column. Idle lanes matter as often as the line runs.
  const idle = (row) => count(row, 0) * (WARP - count(row, column));
  const heats = rows.map((row) => (button.dataset.column === "lanes" ? idle(row) : count(row, column)));
  const most = heats.reduce((a, b) => Math.max(a, b), 1);
  rows.forEach((row, index) => {
    row.style.setProperty("--share", heats[index] && 0.08 + (0.92 * heats[index]) / most);
    for (const cell of row.cells) cell.classList.toggle("picked", cell.cellIndex === column);
  });
}

function setUpSource(main) {
  const rows = all(main, ".source tr[data-line]");
  const buttons = all(main, "[data-column]");
  for (const body of all(main, ".source tbody")) highlight(all(body, ".code"));
  const first = buttons.find((button) => button.dataset.column === main.dataset.shade) ?? buttons[0];
  choose(buttons, first, (button) => shadeLines(rows, button));
  for (const link of all(main, ".place")) {
    const { file, line } = link.dataset;
    link.onclick = () => {
      const sought = rows.find((row) => row.dataset.line === line && row.parentElement.dataset.file === file);
      for (const row of rows) row.classList.toggle("sought", row === sought);
      sought?.scrollIntoView({ block: "center", behavior: "smooth" });
    };
  }
}

// The map of blocks by threads.

function unpack(packed) {
  if (!packed) return null;
  const bytes = Uint8Array.from(atob(packed.base64), (char) => char.charCodeAt(0));
  return new { 1: Uint8Array, 2: Uint16Array, 4: Uint32Array, 8: Float64Array }[packed.size](bytes.buffer);
}

// The colour at `share` of the way along the theme's ramp, as red, green and blue.
function rampColours() {
  const stops = theme("--ramp").split(/\s+/).map((hex) => hex.match(/\w\w/g).map((byte) => parseInt(byte, 16)));
  return (share) => {
    const position = share * (stops.length - 1);
    const low = Math.min(Math.floor(position), stops.length - 2);
    return stops[low].map((byte, channel) => byte + (stops[low + 1][channel] - byte) * (position - low));
  };
}

class HeatMap {
  constructor(figure, chart, name) {
    const counter = chart.counters[name];
    Object.assign(this, { figure, chart, name, canvas: figure.querySelector("canvas") });
    this.cells = unpack(counter?.cells);
    this.blocks = unpack(counter?.blocks);
    const { least = 0, mean: meanCount = 0, most = 0 } = counter?.ofThreads ?? {};
    Object.assign(this, { least, most });
    // A few busy threads would leave all others one pale colour, so bend the scale to lift the mean.
    const mean = (meanCount - least) / (most - least);
    this.bend = mean < 0.25 ? Math.max(Math.log(0.25) / Math.log(mean), 0.35) : 1;
    this.rows = chart.firstBlocks.length;
    this.width = Math.max(this.canvas.clientWidth - MARGIN.left, 1);
    this.height = this.canvas.clientHeight - MARGIN.top - MARGIN.bottom;
    this.columns = Math.min(chart.threads, this.width);
    this.shownRows = Math.min(this.rows, this.height);
  }

  // Where cells are smaller than pixels, a pixel shows the highest of its cells, so that none is lost.
  cellAt(column, shownRow) {
    const span = (index, shown, total) => [index, index + 1].map((edge) => Math.floor((edge * total) / shown));
    const [left, right] = span(column, this.columns, this.chart.threads);
    const [top, bottom] = span(shownRow, this.shownRows, this.rows);
    let best = { count: -1 };
    for (let row = top; row < bottom; row++) {
      for (let thread = left; thread < right; thread++) {
        const index = row * this.chart.threads + thread;
        const count = this.cells ? this.cells[index] : this.most;
        if (count > best.count) best = { count, thread, block: this.blocks?.[index] ?? this.chart.firstBlocks[row] };
      }
    }
    return best;
  }

  draw() {
    const { canvas } = this;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.translate(MARGIN.left, MARGIN.top);
    if (this.rows) {
      this.drawCells(pen);
      this.drawAxes(pen);
    }
    this.writeCaption();
    showOnHover(canvas, (event) => this.describe(event));
  }

  // The palest colour is kept for zero.
  colours() {
    const colour = rampColours();
    return this.least ? (share) => colour(0.1 + 0.9 * share) : colour;
  }

  drawCells(pen) {
    const colour = this.colours();
    const image = new ImageData(this.columns, this.shownRows);
    for (let row = 0; row < this.shownRows; row++) {
      for (let column = 0; column < this.columns; column++) {
        const { count } = this.cellAt(column, row);
        const share = this.cells ? ((count - this.least) / (this.most - this.least)) ** this.bend : count && 0.2;
        image.data.set([...colour(share), 255], 4 * (row * this.columns + column));
      }
    }
    const picture = Object.assign(element("canvas"), { width: image.width, height: image.height });
    picture.getContext("2d").putImageData(image, 0, 0);
    pen.imageSmoothingEnabled = false;
    pen.drawImage(picture, 0, 0, this.width, this.height);
  }

  drawAxes(pen) {
    const { threads, firstBlocks } = this.chart;
    const warpWidth = (this.width * WARP) / threads;
    const stride = (room, size) => 2 ** Math.max(0, Math.ceil(Math.log2(room / size)));
    const label = (text, x, y, align) => {
      Object.assign(pen, { fillStyle: theme("--faint"), textAlign: align, textBaseline: "middle" });
      pen.fillText(text, x, y);
    };
    pen.font = `11px ${getComputedStyle(document.body).fontFamily}`;
    for (let warp = 0; warp * WARP < threads; warp++) {
      const x = Math.round(warp * warpWidth);
      // The marks stay outside the cells, where they could hide one, unless the cells are wide.
      pen.fillStyle = theme("--faint");
      pen.fillRect(x, -4, 1, 4);
      pen.fillStyle = theme("--card");
      if (warp && (warpWidth > 2 * WARP || !this.cells)) pen.fillRect(x - 1, 0, 2, this.height);
      if (warp % stride(64, warpWidth) || x > this.width - 40) continue;
      label(`warp ${warp}`, x + 3, -10, "left");
      label(warp ? warp * WARP : "thread 0", x, this.height + 11, "left");
    }
    const rowHeight = this.height / this.rows;
    pen.fillStyle = theme("--card");
    for (let row = 1; rowHeight > 10 && row < this.rows; row++) {
      pen.fillRect(0, Math.round(row * rowHeight), this.width, 1);
    }
    for (let row = 0; row < this.rows; row += stride(26, rowHeight)) {
      label(row ? firstBlocks[row] : `block ${firstBlocks[0]}`, -6, Math.max((row + 0.5) * rowHeight, 5), "right");
    }
  }

  writeCaption() {
    const same = this.rows ? `${grouped(this.most)} in every thread.` : "No block was chosen.";
    this.figure.querySelector(".caption").textContent = this.cells ? this.chart.bandNote : same;
    const legend = this.figure.querySelector(".legend");
    legend.replaceChildren();
    if (!this.cells) return;
    const colour = this.colours();
    const bar = (from) => {
      const stops = [0, 0.1, 0.2, 0.3, 0.4, 0.5].map((share) => `rgb(${colour(from + share).join(" ")})`);
      return Object.assign(element("i"), { style: `background: linear-gradient(to right, ${stops})` });
    };
    const range = this.most - this.least;
    const middle = range > 9 ? ` ${grouped(Math.round(this.least + range * 0.5 ** (1 / this.bend)))} ` : "";
    legend.append(`${grouped(this.least)} `, bar(0), middle, bar(0.5), ` ${grouped(this.most)}`);
  }

  describe(event) {
    const box = this.canvas.getBoundingClientRect();
    const x = (event.clientX - box.left - MARGIN.left) / this.width;
    const y = (event.clientY - box.top - MARGIN.top) / this.height;
    if (!this.rows || x < 0 || x >= 1 || y < 0 || y >= 1) return null;
    const { count, block, thread } = this.cellAt(Math.floor(x * this.columns), Math.floor(y * this.shownRows));
    const place = `block ${block}, thread ${thread} (warp ${Math.floor(thread / WARP)}, lane ${thread % WARP})`;
    return `${this.name}: ${grouped(count)}\n${place}\n--trace ${block}:${thread}`;
  }
}

// The spread of a counter.

function drawSpread(figure, histogram, noun) {
  const { least, most, mean, step, bins } = histogram ?? { least: 0, most: 0, bins: [] };
  const range = `least ${grouped(least)} · mean ${grouped(mean ?? 0)} · most ${grouped(most)}`;
  figure.querySelector("p").textContent = least < most ? range : `${grouped(most)} in each`;
  const labelled = bins.length < 5 ? bins.map((_, index) => least + index) : [least, most];
  figure.querySelector(".ends").replaceChildren(...labelled.map((count) => element("span", grouped(count))));
  figure.classList.toggle("few", bins.length < 5);
  const tallest = Math.max(...bins);
  const bars = bins.map((members, index) => {
    const bar = element("div");
    const low = least + index * step;
    bar.append(Object.assign(element("i"), { style: `height: ${members && Math.max((100 * members) / tallest, 3)}%` }));
    showOnHover(bar, () => `${grouped(members)} ${noun}\nwith ${grouped(low)}${step > 1 ? ` to ${grouped(low + step - 1)}` : ""}`);
    return bar;
  });
  figure.querySelector(".bars").replaceChildren(...bars);
}

// The page.

let redraw = () => {};

function setUpThreads(main, chart) {
  const buttons = all(main, "[data-counter]");
  const [ofThreads, ofWarps] = all(main, ".spread");
  for (const button of buttons) {
    button.classList.toggle("zero", !chart.counters[button.dataset.counter]?.ofThreads.most);
  }
  const first = buttons.find((button) => button.dataset.counter === main.dataset.shade) ?? buttons[0];
  choose(buttons, first, ({ dataset: { counter } }) => {
    redraw = () => new HeatMap(main.querySelector(".map"), chart, counter).draw();
    redraw();
    drawSpread(ofThreads, chart.counters[counter]?.ofThreads, "threads");
    drawSpread(ofWarps, chart.counters[counter]?.ofWarps, "warps");
  });
}

function show(index) {
  const mains = all(document, "main");
  mains.forEach((main, position) => (main.hidden = position !== index));
  setUpSource(mains[index]);
  setUpThreads(mains[index], CHARTS[index]);
}

const CHARTS = JSON.parse(document.getElementById("charts").textContent);
const picker = document.getElementById("launch");
if (picker) picker.onchange = () => show(picker.selectedIndex);
if (CHARTS.length) show(picker?.selectedIndex ?? 0);
addEventListener("resize", () => redraw());
matchMedia("(prefers-color-scheme: dark)").onchange = () => redraw();
