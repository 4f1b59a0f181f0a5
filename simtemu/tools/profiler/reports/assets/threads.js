// The threads of one function: the map and its controls, the histograms, and the pinned thread.

// `describe` gives the text for a mouse event, or nothing.
function showOnHover(target, describe) {
  const tip = document.getElementById("tip");
  target.onmouseleave = () => (tip.hidden = true);
  target.onmousemove = (event) => {
    tip.textContent = describe(event) ?? "";
    tip.hidden = !tip.textContent;
    const fits = event.clientX + tip.offsetWidth + 32 < innerWidth;
    tip.style.left = `${fits ? event.clientX + 14 : Math.max(event.clientX - tip.offsetWidth - 14, 0)}px`;
    tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4)}px`;
  };
}

function drawSpread(figure, histogram, noun) {
  figure.hidden = !(histogram?.bins?.length > 1);
  if (figure.hidden) return;
  const { least, most, step, bins } = histogram;
  const labelled = bins.length < 5 ? bins.map((_, index) => least + index) : [least, most];
  figure.querySelector(".ends").replaceChildren(...labelled.map((count) => element("span", grouped(count))));
  figure.classList.toggle("few", bins.length < 5);
  const tallest = Math.max(...bins);
  const bars = bins.map((members, index) => {
    const bar = element("div");
    const low = least + index * step;
    const counts = grouped(low) + (step > 1 ? ` to ${grouped(low + step - 1)}` : "");
    bar.append(
      Object.assign(element("i"), { style: `height: ${members && Math.max((100 * members) / tallest, 3)}%` }),
    );
    showOnHover(bar, () => `${grouped(members)} ${noun}${members === 1 ? "" : "s"}\nwith ${counts}`);
    return bar;
  });
  figure.querySelector(".bars").replaceChildren(...bars);
}

class ThreadsView {
  constructor(section, shape, position) {
    Object.assign(this, { section, shape, position, noun: shape.isSimt ? "thread" : "block" });
    this.buttons = all(section, "[data-counter]");
    this.canvas = this.find("canvas");
    for (const button of this.buttons) button.onclick = () => this.remember(this.pin, button.dataset.counter);
    for (const button of all(section, "[data-zoom]"))
      button.onclick = () => this.zoom(Number(button.dataset.zoom));
    for (const button of all(section, ".pin button")) {
      button.onclick = () => {
        button.previousElementSibling.select();
        if (document.execCommand("copy")) button.textContent = "Copied";
        button.focus();
      };
    }
    this.find(".busiest").onclick = () => this.goToBusiest();
    this.canvas.onclick = (event) => event.detail < 2 && this.remember(this.map.placeAt(event));
    this.canvas.ondblclick = () => this.zoom(0.25);
    showOnHover(this.canvas, (event) => this.describe(this.map?.placeAt(event))?.join("\n"));
    const move = (rows, threads) => (event) =>
      this.move(rows * (event.shiftKey ? 8 : 1), threads * (event.shiftKey ? WARP : 1));
    const page = (way) => () => this.move(way * Math.ceil(this.map.down.size / 2), 0);
    onKeys(this.canvas, {
      ArrowUp: move(-1, 0),
      ArrowDown: move(1, 0),
      ArrowLeft: move(0, -1),
      ArrowRight: move(0, 1),
      PageUp: page(-1),
      PageDown: page(1),
      "+": () => this.zoom(0.25),
      "=": () => this.zoom(0.25),
      "-": () => this.zoom(4),
      0: () => this.zoom(Infinity),
      b: () => this.goToBusiest(),
      B: () => this.goToBusiest(),
      Escape: () => this.remember(null),
    });
  }

  find(selector) {
    return this.section.querySelector(selector);
  }

  get counter() {
    return this.shape.counters[this.name];
  }

  get busiest() {
    return { block: this.counter.block, thread: this.counter.thread ?? 0 };
  }

  remember(pin, counter = this.name) {
    return go({ function: this.position, counter, thread: pin ? `${pin.block}:${pin.thread}` : "" });
  }

  move(rows, threads) {
    if (!this.pin) return this.remember(this.busiest);
    const row = clamp(this.map.rowOf(this.pin) + rows, 0, this.map.grid.rows - 1);
    this.remember({
      block: this.map.grid.block(row),
      thread: clamp(this.pin.thread + threads, 0, this.shape.threads - 1),
    });
  }

  zoom(factor) {
    this.map.zoom(
      factor,
      this.pin ?? (this.map.down.size === this.map.grid.rows ? this.busiest : null) ?? undefined,
    );
    this.draw();
  }

  async goToBusiest() {
    await this.remember(this.busiest);
    this.reveal();
  }

  reveal() {
    this.zoom(0);
    this.canvas.focus({ preventScroll: true });
    this.section.scrollIntoView({ block: "nearest" });
  }

  // `thread` is "block:thread", from the address, and so may be anything.
  async show(name = this.name, thread = "") {
    const [block, index] = (/^(\d+):(\d+)$/.exec(thread) ?? []).slice(1).map(Number);
    this.pin = block < this.shape.blocks && index < this.shape.threads ? { block, thread: index } : null;
    name = Object.hasOwn(this.shape.counters, name) ? name : "statements";
    if (name !== this.name) {
      this.name = name;
      this.loading = this.load();
    }
    await this.loading;
    if (this.pin) this.map.follow(this.pin);
    this.draw();
  }

  async load() {
    const { name, counter } = this;
    const grid = await Grid.of(this.shape, counter);
    if (this.map && name !== this.name) return;
    const before = this.map;
    this.map = new HeatMap(this.canvas, grid, counter);
    if (before?.grid.rows === grid.rows)
      Object.assign(this.map, { down: before.down, across: before.across });
    press(
      this.buttons,
      this.buttons.find((button) => button.dataset.counter === name),
    );
    const { least, mean, most } = counter;
    const range = `Least ${grouped(least)}, mean ${grouped(mean)}, most ${grouped(most)}.`;
    this.find(".range").textContent = least < most ? range : `${grouped(most)} in every ${this.noun}.`;
    Object.assign(this.find(".busiest"), {
      hidden: least === most,
      textContent: `Busiest: ${this.nameOf(this.busiest)}`,
    });
    const [ofThreads, ofWarps] = all(this.section, ".spread");
    drawSpread(ofThreads, counter.ofThreads, this.noun);
    drawSpread(ofWarps, this.shape.threads > WARP && counter.ofWarps, "warp");
  }

  nameOf({ block, thread }) {
    return this.shape.isSimt ? `thread ${thread} of block ${block}` : `block ${block}`;
  }

  // The thread, and its count as far as the page knows it.
  describe(place) {
    if (!place) return null;
    const { grid } = this.map;
    const row = this.map.rowOf(place);
    let count = grouped(grid.count(row, place.thread));
    if (grid.block(row) !== place.block) count = `at most ${grouped(grid.most[row])}`;
    else if (grid.isPartial(row) && place.thread !== grid.thread[row])
      count += ` to ${grouped(grid.most[row])}`;
    const lane = this.shape.isSimt
      ? ` (warp ${Math.floor(place.thread / WARP)}, lane ${place.thread % WARP})`
      : "";
    return [`${this.name}: ${count}`, this.nameOf(place) + lane];
  }

  draw() {
    const { map, pin } = this;
    if (!map) return;
    const { least, most } = map.counter;
    // Where all counts are the same, the map serves only to pick a thread.
    this.find(".charts").classList.toggle("uniform", least === most);
    map.draw(pin);
    this.find(".caption").textContent = [
      "Click or use the arrow keys to pin one.",
      map.hasHatching ? "Hatched blocks show only their least count and their busiest thread." : "",
      map.grid.band > 1 ? `Each row is the busiest of ${grouped(map.grid.band)} blocks.` : "",
    ].join(" ");
    const colour = colourScale(map.counter);
    const stops = Array.from(
      { length: 25 },
      (_, step) => `rgb(${colour(least + ((most - least) * step) / 24).join(" ")})`,
    );
    const bar = Object.assign(element("i"), { style: `background: linear-gradient(to right, ${stops})` });
    this.find(".legend").replaceChildren(
      ...(least < most ? [`${grouped(least)} `, bar, ` ${grouped(most)}`] : []),
    );

    this.find(".pin").hidden = !pin;
    if (!pin) return;
    const [count, name] = this.describe(pin);
    this.find(".pin p").replaceChildren(element("b", name), ` ${count}`);
    const { narrowing } = this.section.closest("main").dataset;
    for (const input of all(this.section, ".pin input")) {
      input.value = `${input.dataset.flag} ${pin.block}${this.shape.isSimt ? `:${pin.thread}` : ""}${narrowing}`;
      input.size = input.value.length;
      input.nextElementSibling.textContent = "Copy";
    }
  }
}
