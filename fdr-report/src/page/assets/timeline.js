// A slow call beside a typical one.

const DOUBTS = {
  unwound: "left without an exit, so this is an upper bound",
  entry_lost: "its entry was lost",
  unfinished: "unfinished",
  untrusted: "the duration is not trusted: records are missing, the clock stepped back, or the function was switched off",
};

function callBars(spans, firstRow) {
  return spans.map(([name, level, start, size, calls, status]) => {
    const called = name === null ? "short calls" : data.names[name];
    const detail = [`${duration(size)}, from ${duration(start)} into the call`, calls > 1 && "with the time between them", DOUBTS[status]];
    return {
      row: firstRow + level, start, size,
      name: called,
      label: calls > 1 ? `${count(calls)} × ${called}` : called,
      detail: detail.filter(Boolean).join("; "),
      style: name === null && "plain",
      isStriped: calls > 1 || status !== "complete",
    };
  });
}

const threadTitle = ({ name, tid }) => (name === null ? `thread ${tid}` : `thread ${data.names[name]} (${tid})`);
const nextRow = (bars) => bars.reduce((last, bar) => Math.max(last, bar.row), 0) + 1;

function waitBars(threads, { waits }, row) {
  return waits.map(([name, start, size, whole, isUnfinished, hasTimedOut, wake]) => {
    const [waker, tid, call] = wake ?? [];
    const detail = [
      `a wait of ${duration(whole)}, from ${duration(start)} into the call`,
      isUnfinished && "unfinished",
      hasTimedOut && "it timed out",
      wake && `ended by ${data.names[call]} on ${threadTitle(threads[waker] ?? { name: null, tid })}`,
    ];
    return { row, start, size, label: data.names[name], detail: detail.filter(Boolean).join("; "), style: "wait", isStriped: isUnfinished };
  });
}

/** The call's own thread, then the critical path, and then the other threads on it. */
function timelineChart(title, timeline) {
  const { threads, path } = timeline;
  const bars = timelineBars(timeline);
  // For each thread, the row of its waits, or else its last.
  const rows = [nextRow(callBars(timeline.spans, 0)) - (threads[0].waits.length ? 0 : 1)];
  const pathRow = nextRow(bars) + 1;
  for (const [index, start, size, activities] of path) {
    const parts = Object.entries(activities).sort((a, b) => b[1] - a[1]).map(([activity, time]) => `${activity} ${duration(time)}`);
    const detail = `on the critical path for ${duration(size)}, from ${duration(start)} into the call: ${parts.join(", ")}`;
    bars.push({ row: pathRow, start, size, label: threadTitle(threads[index]), detail, isPath: true });
  }
  for (const thread of threads.slice(1)) {
    const row = nextRow(bars) + 1;
    bars.push({ row, start: 0, size: timeline.duration_ns, label: threadTitle(thread), detail: "its calls and waits meanwhile", style: "thread" });
    bars.push(...callBars(thread.spans, row + 1));
    bars.push(...waitBars(threads, thread, nextRow(bars)));
    rows.push(nextRow(bars) - 1);
  }
  const arrows = threads.flatMap(({ waits }, index) => {
    const wakes = waits.map((wait) => wait.at(-1)).filter((wake) => wake && wake[0] !== null);
    return wakes.map(([waker, , , at]) => ({ at, from: rows[waker], to: rows[index] }));
  });
  return chart(title, bars, { hasAxis: true, arrows });
}

function timelineBars(timeline) {
  const bars = callBars(timeline.spans, 0);
  bars.push(...waitBars(timeline.threads, timeline.threads[0], nextRow(bars)));
  let row = nextRow(bars);
  for (const [name, start] of timeline.events) {
    bars.push({ row, start, size: 0, label: data.names[name], detail: `an event, ${duration(start)} into the call`, style: "event" });
  }
  if (timeline.events.length) row++;
  // Pauses of several threads may overlap, so each takes the first free row.
  const ends = [];
  for (const [name, start, size, tid] of timeline.pauses) {
    const free = ends.findIndex((end) => end <= start);
    const lane = free < 0 ? ends.length : free;
    ends[lane] = start + size;
    const detail = `a pause on thread ${tid}, for ${duration(size)} of this call`;
    bars.push({ row: row + lane, start, size, label: `pause: ${data.names[name]}`, detail, style: "pause", isStriped: true });
  }
  return bars;
}

function timelinePair({ timelines: { slow, typical }, calls, slowest_ns, median_ns }) {
  const sides = [["Slow", slow], ["Typical", typical]].filter(([, timeline]) => timeline);
  const charts = sides.map(([title, timeline]) => timelineChart(`${title} call`, timeline));
  const rescale = () => {
    const longest = Math.max(...sides.map(([, timeline]) => timeline.duration_ns));
    sides.forEach(([, timeline], index) => charts[index].span(sameScale.checked ? longest : timeline.duration_ns));
  };
  const sameScale = element("input", { type: "checkbox", onchange: rescale });
  // Beside a far slower call, the typical one would be a sliver.
  sameScale.checked = Boolean(typical) && slow.duration_ns < 20 * typical.duration_ns;
  rescale();
  const isUsual = calls > 1 && slowest_ns === median_ns;
  return [
    typical && element("div.tools", element("label", sameScale, " Same scale for both")),
    sides.map(([title, timeline], index) => [
      element("h3", `${title}: ${timeline.call}`),
      charts[index].node,
      timeline.path.length > 0 && element("p.faint", "The outlined row is the critical path. The other threads on it follow, and arrows are wake-ups."),
      timeline.cut_short && element("p.faint", "It began before the oldest record, so its first callees are missing."),
      timeline.left_out && element("p.faint", timeline.left_out),
    ]),
    !typical && element("p.faint", isUsual ? "The median call takes as long, so no other is drawn." : "There is no typical call to compare it with."),
  ];
}

function timelineSection() {
  const findings = data.findings.filter((finding) => finding.timelines.slow?.spans.length);
  if (!findings.length) return null;
  const titles = findings.map((finding) => element("span.name", brief(data.names[finding.name])));
  return [
    element("p.faint", `Calls from left to right, their callees under them, and then waits, events and the pauses of any thread. ${CHART_HELP}`),
    choice("Timeline of", titles, (index) => timelinePair(findings[index])),
  ];
}

