// The table of functions, with their histograms.

const ROWS_AT_FIRST = 20;
const ROWS_AT_ONCE = 200;

/** Where a bucket begins: 0, and then 1, 2 and 5 times each power of ten. */
const bucketStart = (index) => (index ? 10 ** Math.floor((index - 1) / 3) * [1, 2, 5][(index - 1) % 3] : 0);

function firstBucket(row) {
  let index = 0;
  while (bucketStart(index + 1) <= row.from_ns) index++;
  return index;
}

/** The bars are logarithmic, so that one outlier shows beside a million calls. */
const barShare = (calls, row) => `${(Math.log1p(calls) / Math.log1p(Math.max(...row.counts))) * 100}%`;

function sparkline(row, from, to) {
  const first = firstBucket(row);
  const bars = Array.from({ length: to - from }, (_, index) => {
    const calls = row.counts[from + index - first];
    return element("i", calls ? { style: `height: max(2px, ${barShare(calls, row)})` } : {});
  });
  return element("div.spark", { role: "img", "aria-label": "Histogram; open the row for its figures" }, bars);
}

function functionDetails(row) {
  const first = firstBucket(row);
  const buckets = row.counts.map((calls, index) => [
    element("span.number", `${duration(bucketStart(first + index))} to ${duration(bucketStart(first + index + 1))}`),
    element("span.number", count(calls)),
    calls ? element("i", { style: `width: ${barShare(calls, row)}` }) : element("span"),
  ]);
  return element(
    "div",
    element("p.name", data.names[row.name]),
    element("p", row.slowest ? `The fastest: ${duration(row.min)}. The slowest: ${row.slowest}.` : "It has no complete call."),
    element("div.histogram", buckets),
  );
}

function functionsSection() {
  const rows = data.functions.rows.map((row) => ({ ...row, function: data.names[row.name] }));
  if (!rows.length) return null;
  const measured = rows.filter((row) => row.counts.length);
  const from = Math.min(...measured.map(firstBucket));
  const to = Math.max(...measured.map((row) => firstBucket(row) + row.counts.length));
  const formats = { calls: count, median: duration, p90: duration, p99: duration, max: duration, sum: duration, self: duration };
  if (rows.some((row) => row.incomplete)) formats.incomplete = (calls) => (calls ? count(calls) : "");

  const body = element("tbody");
  const status = element("span.faint", { "aria-live": "polite" });
  const filter = element("input", { type: "search", placeholder: "Filter by name", "aria-label": "Filter functions", oninput: draw });
  const more = element("button", { onclick: showMore }, "Show more");
  let [sortKey, sign, shown] = ["sum", -1, ROWS_AT_FIRST];

  const headers = ["function", ...Object.keys(formats)].map((key) => {
    const onclick = () => {
      [sortKey, sign] = [key, key === sortKey ? -sign : key === "function" ? 1 : -1];
      draw();
    };
    return element(key === "function" ? "th" : "th.number", { "data-key": key }, element("button", { onclick }, key));
  });
  const scale = measured.length > 0 &&
    element("th", { "aria-label": "histogram" }, element("div.scale", [from, to].map((index) => element("span", duration(bucketStart(index))))));

  function tableRow(row) {
    let details = null;
    const onclick = () => {
      details?.remove();
      details = details ? null : element("tr.more", element("td", { colspan: headers.length + 1 }, functionDetails(row)));
      if (details) line.after(details);
      button.setAttribute("aria-expanded", Boolean(details));
    };
    const button = element("button.name", { "aria-expanded": false, title: row.function }, row.function);
    const cells = Object.entries(formats).map(([key, format]) => element("td.number", row[key] !== null && format(row[key])));
    const line = element("tr.row", { onclick }, element("td", button, row.partial && element("span.faint", " partial")), cells, scale && element("td", sparkline(row, from, to)));
    return line;
  }

  function draw() {
    const query = filter.value.toLowerCase();
    const kept = rows.filter((row) => row.function.toLowerCase().includes(query));
    const compare = (a, b) => (sortKey === "function" ? a.localeCompare(b) : a - b);
    kept.sort((a, b) => (a[sortKey] === null) - (b[sortKey] === null) || sign * compare(a[sortKey], b[sortKey]));
    fill(body, kept.slice(0, shown).map(tableRow));
    for (const header of headers) {
      if (header.dataset.key === sortKey) header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      else header.removeAttribute("aria-sort");
    }
    const absent = data.functions.count - rows.length;
    fill(status, `${count(body.children.length)} of ${counted(kept.length, "function")}`, absent && `; the ${count(absent)} with less time are left out`);
    more.hidden = kept.length <= shown;
  }

  function showMore() {
    const firstNew = shown;
    shown += ROWS_AT_ONCE;
    draw();
    body.children[firstNew].querySelector("button").focus();
  }

  draw();
  return [
    element("p.faint", "Complete calls only. Both axes of the histograms are logarithmic. Open a row for its figures."),
    data.functions.includes_off &&
      element("p.faint", "Functions were switched off. Those marked partial lack calls, and any self time may include those calls."),
    element("div.tools", filter, status),
    element("div.scroll", element("table.list", element("thead", element("tr", headers, scale)), body)),
    more,
  ];
}

