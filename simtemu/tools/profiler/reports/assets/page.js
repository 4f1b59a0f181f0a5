// Moves between the views. The address holds what is shown, as in #launch=2&line=0:14&thread=3:37.

const WARP = 32;
const all = (root, selector) => [...root.querySelectorAll(selector)];
const grouped = (number) =>
  number.toLocaleString("en-US", number < 1 ? { maximumSignificantDigits: 2 } : { maximumFractionDigits: 1 });

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function press(buttons, pressed) {
  for (const button of buttons) button.setAttribute("aria-pressed", button === pressed);
}

function onKeys(target, actions) {
  target.onkeydown = (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key](event);
  };
}

const CHARTS = JSON.parse(document.getElementById("charts").textContent);
const MAINS = all(document, "main");
const picker = document.getElementById("launch");
const views = new Map();
const parsed = (hash) => Object.fromEntries(new URLSearchParams(hash.slice(1)));
let state = {};
let shown;
let isKeyHeld = false;

function viewsOf(main) {
  if (!views.has(main)) {
    const shapes = CHARTS[main.dataset.launch - 1];
    const threads = all(main, ".threads").map(
      (section, position) => new ThreadsView(section, shapes[position], position),
    );
    views.set(main, { source: shapes && new SourceView(main), threads });
  }
  return views.get(main);
}

async function show(wanted) {
  const main = MAINS.find((each) => each.dataset.launch === wanted.launch) ?? MAINS[0];
  state = { ...wanted, launch: main.dataset.launch };
  if (main !== shown) {
    const hadFocus = shown?.contains(document.activeElement);
    for (const each of MAINS) each.hidden = each !== main;
    if (picker) picker.value = state.launch;
    if (hadFocus) main.querySelector("h1").focus();
    document.getElementById("tip").hidden = true;
    scrollTo(0, 0);
    shown = main;
  }
  const { source, threads } = viewsOf(main);
  source?.choose(state.line);
  const chosen = threads[state.function];
  await Promise.all(
    threads.map((view) => (view === chosen ? view.show(state.counter, state.thread) : view.show())),
  );
}

// Only another launch is a step for Back.
function writeAddress(isStep) {
  const pairs = Object.entries(state).filter(([, value]) => value !== "");
  const address = `${location.href.split("#")[0]}#${String(new URLSearchParams(pairs)).replaceAll("%3A", ":")}`;
  if (isStep) location.assign(address);
  else location.replace(address);
}

async function go(changes) {
  const isStep = "launch" in changes && changes.launch !== state.launch;
  const drawn = show(isStep ? changes : { ...state, ...changes });
  if (!isKeyHeld) writeAddress(isStep); // Browsers refuse a flood of navigations.
  await drawn;
}

function reveal(wanted) {
  const { source, threads } = viewsOf(shown);
  const view = threads[wanted.function];
  if (wanted.thread && view?.pin) view.reveal();
  else if (wanted.line) source?.reveal();
}

// In a notebook's frame a plain link would load the notebook, so the script follows links itself.
addEventListener("click", async (event) => {
  const link = event.target.closest?.("a");
  if (!link || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  const changes = parsed(link.getAttribute("href"));
  await go(changes);
  reveal(changes);
});
addEventListener("keydown", (event) => (isKeyHeld = event.repeat), true);
addEventListener("keyup", () => {
  if (isKeyHeld) writeAddress(false);
  isKeyHeld = false;
});
const redraw = () => shown && viewsOf(shown).threads.forEach((view) => view.draw());
addEventListener("resize", redraw);
matchMedia("(prefers-color-scheme: dark)").onchange = redraw;
if (picker) picker.onchange = () => go({ launch: picker.value });
if (MAINS.length) {
  addEventListener("hashchange", () => show(parsed(location.hash)));
  show(parsed(location.hash)).then(() => reveal(state));
}
