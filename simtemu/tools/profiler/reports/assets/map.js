// The map of blocks by threads. charts.py describes its data. A "row" is a block, or a band's busiest block.

const MARGIN = { left: 64, top: 6, right: 6, bottom: 22 };
const CLOSEST = { rows: 12, columns: 32 };
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
const theme = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

async function unpack(text) {
  const deflated = new Blob([Uint8Array.from(atob(text.slice(1)), (char) => char.charCodeAt(0))]);
  const buffer = await new Response(
    deflated.stream().pipeThrough(new DecompressionStream("deflate")),
  ).arrayBuffer();
  return new { 1: Uint8Array, 2: Uint16Array, 4: Uint32Array, 8: Float64Array }[text[0]](buffer);
}

// The counts of one counter.
class Grid {
  static async of(shape, counter) {
    const entries = Object.entries(counter.packed ?? {}).map(async ([name, text]) => [
      name,
      await unpack(text),
    ]);
    const band = counter.band ?? 1;
    const rows = Math.ceil(shape.blocks / band);
    const [same, zeros] = [new Float64Array(rows).fill(counter.most), new Uint8Array(rows)];
    const uniform = { least: same, most: same, thread: zeros, offset: zeros, row: zeros };
    const sizes = { band, rows, columns: shape.threads };
    return Object.assign(new Grid(), uniform, Object.fromEntries(await Promise.all(entries)), sizes);
  }

  block(row) {
    return row * this.band + this.offset[row];
  }

  // Whether only the least count and the busiest thread of a row are known.
  isPartial(row) {
    return !this.row[row] && this.least[row] < this.most[row];
  }

  // In a partial row, the count is only a lower bound, except for the busiest thread.
  count(row, thread) {
    if (this.row[row]) return this.cells[(this.row[row] - 1) * this.columns + thread];
    return thread === this.thread[row] ? this.most[row] : this.least[row];
  }

  // For each of `width` equal parts of these columns, the highest count in these rows. No outlier is lost.
  pooled(top, bottom, left, columns, width) {
    const highest = new Float64Array(width);
    const seen = new Set();
    let floor = 0;
    const include = (row, thread) => {
      const x = Math.floor(((thread - left) * width) / columns);
      if (x >= 0 && x < width) highest[x] = Math.max(highest[x], this.count(row, thread));
    };
    for (let row = top; row < bottom; row++) {
      floor = Math.max(floor, this.least[row]);
      if (!this.row[row]) include(row, this.thread[row]);
      else if (!seen.has(this.row[row])) for (let step = 0; step < columns; step++) include(row, left + step);
      seen.add(this.row[row]);
    }
    return highest.map((count) => Math.max(count, floor));
  }
}

// The part of one axis that is in view.
class Axis {
  constructor(length, closest) {
    Object.assign(this, { length, closest: Math.min(closest, length), start: 0, size: length });
  }

  zoom(factor, centre = this.start + this.size / 2) {
    this.size = clamp(Math.round(this.size * factor), this.closest, this.length);
    this.start = clamp(Math.round(centre - this.size / 2), 0, this.length - this.size);
  }

  follow(index) {
    this.start = clamp(this.start, index - this.size + 1, index);
  }

  // The indices from one share of the view to another. There is at least one.
  between(from, to) {
    const first = clamp(Math.floor(from * this.size), 0, this.size - 1);
    return [this.start + first, this.start + clamp(Math.floor(to * this.size), first + 1, this.size)];
  }

  share(index) {
    return (index - this.start) / this.size;
  }

  // Multiples of a power of two, at least `room` apart in `pixels`.
  ticks(room, pixels) {
    const stride = 2 ** Math.max(0, Math.ceil(Math.log2((room * this.size) / pixels)));
    const first = Math.ceil(this.start / stride) * stride;
    return Array.from(
      { length: Math.ceil((this.start + this.size - first) / stride) },
      (_, step) => first + step * stride,
    );
  }
}

// Gives the colour of a count, as red, green and blue.
function colourScale({ least, mean, most }) {
  const stops = theme("--ramp")
    .split(/\s+/)
    .map((hex) => hex.match(/\w\w/g).map((byte) => parseInt(byte, 16)));
  // A few busy threads would leave all others one pale colour, so bend the scale to lift the mean.
  const middle = (mean - least) / (most - least);
  const bend = middle < 0.25 ? Math.max(Math.log(0.25) / Math.log(middle), 0.35) : 1;
  return (count) => {
    const share = least < most ? clamp((count - least) / (most - least), 0, 1) ** bend : 0;
    const position = (least ? 0.1 + 0.9 * share : share) * (stops.length - 1); // The palest is kept for zero.
    const low = Math.min(Math.floor(position), stops.length - 2);
    return stops[low].map((byte, channel) => byte + (stops[low + 1][channel] - byte) * (position - low));
  };
}

class HeatMap {
  constructor(canvas, grid, counter) {
    Object.assign(this, { canvas, grid, counter });
    this.down = new Axis(grid.rows, CLOSEST.rows);
    this.across = new Axis(grid.columns, CLOSEST.columns);
  }

  get width() {
    return Math.max(this.canvas.clientWidth - MARGIN.left - MARGIN.right, 1);
  }

  get height() {
    return Math.max(this.canvas.clientHeight - MARGIN.top - MARGIN.bottom, 1);
  }

  rowOf({ block }) {
    return Math.floor(block / this.grid.band);
  }

  zoom(factor, centre) {
    this.down.zoom(factor, centre && this.rowOf(centre) + 0.5);
    this.across.zoom(factor, centre && centre.thread + 0.5);
  }

  follow(place) {
    this.down.follow(this.rowOf(place));
    this.across.follow(place.thread);
  }

  // The thread under the pointer. Where cells are tiny, the busiest within a few pixels.
  placeAt(event) {
    const box = this.canvas.getBoundingClientRect();
    const [x, y] = [event.clientX - box.left - MARGIN.left, event.clientY - box.top - MARGIN.top];
    if (x < 0 || x >= this.width || y < 0 || y >= this.height) return null;
    const near = (axis, at, pixels) => {
      const reach = pixels / axis.size < 4 ? 4 : 0;
      return axis.between((at - reach) / pixels, (at + reach) / pixels);
    };
    const [[top, bottom], [left, right]] = [
      near(this.down, y, this.height),
      near(this.across, x, this.width),
    ];
    let best = [(top + bottom - 1) >> 1, (left + right - 1) >> 1];
    for (let row = top; row < bottom; row++) {
      for (let thread = left; thread < right; thread++) {
        if (this.grid.count(row, thread) > this.grid.count(...best)) best = [row, thread];
      }
    }
    return { block: this.grid.block(best[0]), thread: best[1] };
  }

  draw(pin) {
    const { canvas, counter } = this;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.translate(MARGIN.left, MARGIN.top);
    Object.assign(pen, { font: `11px ${getComputedStyle(canvas).fontFamily}`, textBaseline: "middle" });
    this.drawCells(pen);
    this.drawNumbers(pen);
    this.drawAxes(pen);
    if (counter.least < counter.most)
      this.mark(pen, { block: counter.block, thread: counter.thread ?? 0 }, "--bad");
    if (pin) this.mark(pen, pin, "--accent");
  }

  drawCells(pen) {
    const { grid, down, across } = this;
    const colour = colourScale(this.counter);
    const image = new ImageData(Math.min(across.size, this.width), Math.min(down.size, this.height));
    const hatched = new Path2D();
    this.hasHatching = false;
    for (let y = 0; y < image.height; y++) {
      const [top, bottom] = [y, y + 1].map(
        (edge) => down.start + Math.floor((edge * down.size) / image.height),
      );
      let [last, bytes] = [];
      grid.pooled(top, bottom, across.start, across.size, image.width).forEach((count, x) => {
        if (count !== last) [last, bytes] = [count, [...colour(count), 255]];
        image.data.set(bytes, 4 * (y * image.width + x));
      });
      if (grid.row.subarray(top, bottom).every((_, step) => grid.isPartial(top + step))) {
        hatched.rect(0, (y * this.height) / image.height, this.width, this.height / image.height);
        this.hasHatching = true;
      }
    }
    const picture = Object.assign(element("canvas"), { width: image.width, height: image.height });
    picture.getContext("2d").putImageData(image, 0, 0);
    pen.imageSmoothingEnabled = false;
    pen.drawImage(picture, 0, 0, this.width, this.height);

    pen.save();
    pen.clip(hatched);
    Object.assign(pen, { strokeStyle: theme("--faint"), globalAlpha: 0.3 });
    pen.beginPath();
    for (let x = 0; x < this.width + this.height; x += 9) {
      pen.moveTo(x, 0);
      pen.lineTo(x - this.height, this.height);
    }
    pen.stroke();
    pen.restore();
  }

  // Close up, each cell that is known shows its count.
  drawNumbers(pen) {
    const { grid, down, across } = this;
    const [width, height] = [this.width / across.size, this.height / down.size];
    if (height < 13 || width < 16) return;
    const colour = colourScale(this.counter);
    pen.textAlign = "center";
    for (let row = down.start; row < down.start + down.size; row++) {
      for (let thread = across.start; thread < across.start + across.size; thread++) {
        if (grid.isPartial(row) && thread !== grid.thread[row]) continue;
        const count = grid.count(row, thread);
        const [red, green] = colour(count);
        pen.fillStyle = red + 2 * green > 400 ? "#1b2230" : "#fff";
        pen.fillText(
          count,
          across.share(thread + 0.5) * this.width,
          down.share(row + 0.5) * this.height,
          width - 2,
        );
      }
    }
  }

  drawAxes(pen) {
    const { grid, down, across, width, height } = this;
    pen.fillStyle = theme("--card");
    if (height / down.size > 10)
      for (const row of down.ticks(0, height))
        pen.fillRect(0, Math.round(down.share(row) * height), width, 1);
    for (const thread of width / across.size > 2 ? across.ticks(0, width) : []) {
      if (thread % WARP === 0) pen.fillRect(Math.round(across.share(thread) * width) - 1, 0, 2, height);
    }
    Object.assign(pen, { fillStyle: theme("--faint"), textAlign: "left" });
    (grid.columns > 1 ? across.ticks(76, width) : []).forEach((thread, index) => {
      const x = Math.round(across.share(thread) * width);
      pen.fillRect(x, height, 1, 5);
      if (x < width - 26) pen.fillText(index ? thread : `thread ${thread}`, x + 3, height + 12);
    });
    pen.textAlign = "right";
    down.ticks(20, height).forEach((row, index) => {
      pen.fillText(
        `${index ? "" : "block "}${grid.block(row)}`,
        -4,
        down.share(row + 0.5) * height,
        MARGIN.left - 4,
      );
    });
  }

  // A frame around a cell, large enough to be seen however small the cell is.
  mark(pen, place, colour) {
    const [x, y] = [this.across.share(place.thread + 0.5), this.down.share(this.rowOf(place) + 0.5)];
    if (x < 0 || x > 1 || y < 0 || y > 1) return;
    const [width, height] = [this.width / this.across.size, this.height / this.down.size].map((side) =>
      Math.max(side + 2, 11),
    );
    for (const [style, lineWidth] of [
      ["--card", 4],
      [colour, 2],
    ]) {
      Object.assign(pen, { strokeStyle: theme(style), lineWidth });
      pen.strokeRect(x * this.width - width / 2, y * this.height - height / 2, width, height);
    }
  }
}
