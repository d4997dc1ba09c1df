// The flame graphs, with the callers on top.

const flameUnit = (flame) => ({ calls: duration, waits: duration, allocations: bytes })[flame.of] ?? ((size) => counted(size, "sample"));

/** Lays out the nodes, each of which is followed by those under it. */
function flameBars(flame) {
  const unit = flameUnit(flame);
  const share = (size) => `${unit(size)}, ${percent(size, flame.size)} of all`;
  const bars = [{ row: 0, start: 0, size: flame.size, label: "all", detail: unit(flame.size), style: "plain" }];
  // For each open bar: where its next child goes, and where its children end.
  const path = [{ next: 0, end: flame.size }];
  const closeTo = (length) => {
    while (path.length > length) {
      const [row, { next, end }] = [path.length, path.pop()];
      const size = end - next;
      if (size > 0) bars.push({ row, start: next, size, label: "(left out)", detail: share(size), style: "plain", isStriped: true });
    }
  };
  for (const [name, level, size, childrenSize] of flame.nodes) {
    closeTo(level + 1);
    const start = path[level].next;
    path[level].next += size;
    const detail = `${share(size)}; ${unit(Math.max(size - childrenSize, 0))} in itself`;
    bars.push({ row: level + 1, start, size, label: data.names[name], detail });
    path.push({ next: start, end: start + childrenSize });
  }
  closeTo(0);
  return bars;
}

function hottest(flame) {
  const cells = (size) => [flameUnit(flame)(size), percent(size, flame.size)];
  const rows = flame.hottest.map(([name, own, all]) => [...cells(own), ...cells(all), element("span.name", brief(data.names[name]))]);
  return table([...numberColumns("in itself", "share", "with callees", "share"), { title: "function" }], rows);
}

function flameGraph(flame) {
  const bars = flameBars(flame);
  const graph = chart(`Flame graph of ${flame.of}`, bars);
  const found = element("span.faint", { "aria-live": "polite" });
  const oninput = ({ target }) => {
    const query = target.value.toLowerCase();
    const matches = (bar) => !query || (!bar.style && bar.label.toLowerCase().includes(query));
    graph.highlight(matches);
    // A match inside another counts once.
    let [size, reached] = [0, 0];
    for (const bar of bars.filter(matches)) {
      if (bar.start >= reached) [size, reached] = [size + bar.size, bar.start + bar.size];
    }
    fill(found, query && `${percent(size, flame.size)} of all, in the frames that are drawn`);
  };
  return [
    element("div.tools", element("input", { type: "search", placeholder: "Highlight by name", "aria-label": "Highlight frames", oninput }), found),
    graph.node,
    flame.doubt && element("p", flame.doubt),
    flame.left_out && element("p.faint", flame.left_out),
    flame.hottest.length > 0 && folded("The functions with the most of their own", () => hottest(flame)),
  ];
}

function flameSection() {
  const { flames } = data;
  if (!flames.length) return null;
  const subject = flames.length === 1 ? `Of ${flames[0].of}. ` : "";
  return [element("p.faint", subject, CHART_HELP), choice("Flame graph of", flames.map((flame) => flame.of), (index) => flameGraph(flames[index]))];
}

