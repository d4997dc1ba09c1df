// Rows of bars that zoom, for the mouse and the keyboard: flame graphs, timelines and phases.

const ROW_HEIGHT = 22;
const CHART_HELP = "Click a bar to zoom, and the top one to return. Keys: arrows move, Enter zooms, Esc returns.";

/** The same name has the same colour everywhere. */
function hue(name) {
  let hash = 7;
  for (const letter of name) hash = Math.imul(hash ^ letter.codePointAt(0), 0x01000193);
  return (hash >>> 8) % 360;
}

/**
 * `bars` are `{row, start, size, label, detail, style}`, and the first spans the others.
 * The colour comes from the label, or from `name` if there is one.
 * With `hasAxis`, they are in nanoseconds. `arrows` are `{at, from, to}`, between two rows.
 */
function chart(title, bars, { hasAxis = false, arrows = [] } = {}) {
  const rows = [];
  for (const bar of bars) (rows[bar.row] ??= []).push(bar);
  for (const row of rows) row?.sort((a, b) => a.start - b.start);

  const area = element("div.chart", { tabindex: 0, role: "application", "aria-label": `${title}. ${CHART_HELP}` });
  const axis = hasAxis && element("div.axis", { "aria-hidden": true });
  const readout = element("p.readout", { "aria-live": "polite" });
  const barOf = new WeakMap();
  let whole = { start: 0, size: bars[0].size };
  let view = whole;
  let chosen = bars[0];
  let matches = () => true;

  const end = (bar) => bar.start + bar.size;
  const overlaps = (a, b) => (a.size ? a.start < end(b) && b.start < end(a) : a.start >= b.start && a.start <= end(b));
  const tell = (bar) => fill(readout, element("span.name", bar.label), ` · ${bar.detail}`);

  function draw() {
    const place = (at) => Math.min(Math.max((at - view.start) / (view.size || 1), 0), 1) * 100;
    const nodes = bars.filter((bar) => bar === chosen || overlaps(bar, view)).map((bar) => {
      const [left, width] = [place(bar.start), place(end(bar)) - place(bar.start)];
      const node = element("div.bar", width > 1.5 && bar.label);
      if (bar.style) node.className += ` ${bar.style}`;
      else node.style.setProperty("--hue", hue(bar.name ?? bar.label));
      node.classList.toggle("striped", Boolean(bar.isStriped));
      node.classList.toggle("path", Boolean(bar.isPath));
      node.classList.toggle("chosen", bar === chosen);
      node.classList.toggle("unmatched", !matches(bar));
      Object.assign(node.style, { left: `${left}%`, width: `${width}%`, top: `${bar.row * ROW_HEIGHT}px` });
      barOf.set(node, bar);
      bar.node = node;
      return node;
    });
    const lines = arrows.filter(({ at }) => overlaps({ start: at, size: 0 }, view)).map(({ at, from, to }) => {
      const node = element(to < from ? "div.arrow.up" : "div.arrow.down");
      const [top, height] = [Math.min(from, to) + 0.5, Math.abs(to - from)].map((rows) => `${rows * ROW_HEIGHT}px`);
      Object.assign(node.style, { left: `clamp(4px, ${place(at)}%, 100% - 5px)`, top, height });
      return node;
    });
    fill(area, nodes, lines);
    if (axis) fill(axis, [0, 1, 2, 3].map((part) => element("span", tickLabel(view, part / 4))));
  }

  function zoom(bar) {
    view = bar === bars[0] || !bar.size ? whole : bar;
    draw();
  }

  function choose(bar) {
    if (!bar) return;
    chosen.node.classList.remove("chosen");
    chosen = bar;
    if (!overlaps(bar, view)) zoom(view === whole ? bars[0] : bar);
    bar.node.classList.add("chosen");
    bar.node.scrollIntoView({ block: "nearest" });
    tell(bar);
  }

  /** The widest bar above or under the chosen one, in the nearest row that has any. */
  function across(step) {
    for (let row = chosen.row + step; row >= 0 && row < rows.length; row += step) {
      const near = (rows[row] ?? []).filter((bar) => overlaps(bar, chosen) || overlaps(chosen, bar));
      if (near.length) return near.reduce((a, b) => (b.size > a.size ? b : a));
    }
  }

  const along = (step) => rows[chosen.row][rows[chosen.row].indexOf(chosen) + step];
  const keys = {
    ArrowLeft: () => choose(along(-1)),
    ArrowRight: () => choose(along(1)),
    ArrowUp: () => choose(across(-1)),
    ArrowDown: () => choose(across(1)),
    Home: () => choose(bars[0]),
    Enter: () => zoom(chosen),
    " ": () => zoom(chosen),
    Escape: () => zoom(bars[0]),
  };
  area.addEventListener("keydown", (event) => {
    if (!keys[event.key] || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    keys[event.key]();
  });
  area.addEventListener("click", ({ target }) => {
    if (!barOf.has(target)) return;
    choose(barOf.get(target));
    zoom(chosen);
  });
  area.addEventListener("mouseover", ({ target }) => barOf.has(target) && tell(barOf.get(target)));
  area.addEventListener("mouseleave", () => tell(chosen));
  area.style.height = `${rows.length * ROW_HEIGHT}px`;
  draw();
  tell(chosen);

  return {
    node: element("div", axis, element("div.window", { tabindex: -1 }, area), readout),
    /** Sets how much the full width stands for. */
    span(size) {
      whole = { start: 0, size };
      zoom(bars[0]);
    },
    /** Fades the bars that do not pass `test`. */
    highlight(test) {
      matches = test;
      draw();
    },
  };
}

/** Far into a call, three digits would not tell the ticks apart, so they count from the first. */
function tickLabel(view, fraction) {
  return fraction ? `${view.start ? "+" : ""}${duration(view.size * fraction)}` : duration(view.start);
}

