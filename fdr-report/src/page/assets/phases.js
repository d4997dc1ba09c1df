// The program's cycles and pauses.

const CYCLES_OPEN = 3;
const took = (span) => `${span.unfinished ? "at least " : ""}${duration(span.end_ns - span.start_ns)}`;

function cycleChart(cycle) {
  const bar = (span, row, style, kind) => ({
    row, style,
    start: span.start_ns - cycle.start_ns,
    size: span.end_ns - span.start_ns,
    label: span.name || "(no name)",
    detail: `${kind}, ${took(span)} at ${moment(span.start_ns)}${span.unfinished ? ", unfinished" : ""}`,
    isStriped: span.unfinished,
  });
  const phases = cycle.phases.map((phase) => bar(phase, phase.level + 1, phase.kind, phase.kind));
  return [
    chart("Phases of a cycle", [bar(cycle, 0, "plain", "cycle"), ...phases], { hasAxis: true }).node,
    cycle.missing_phases > 0 && element("p.faint", `The log lacks ${counted(cycle.missing_phases, "phase")} of it.`),
  ];
}

function phasesSection() {
  const { phases } = data;
  if (!phases.cycle_count) return null;
  const rows = phases.pauses_by_name.map((named) => [
    brief(named.cycle), brief(named.name), count(named.count),
    ...[named.sum_ns, named.p50_ns, named.p90_ns, named.p99_ns, named.max_ns].map(duration),
  ]);
  const cycles = [...phases.cycles].sort((a, b) => b.unfinished - a.unfinished || b.longest_pause_ns - a.longest_pause_ns);
  const listed = cycles.map((cycle, index) => {
    const thread = `thread ${cycle.tid}${cycle.thread_name ? ` (${cycle.thread_name})` : ""}`;
    const pauses = cycle.longest_pause_ns > 0 && `; pauses ${duration(cycle.sum_of_pauses_ns)}, the longest ${duration(cycle.longest_pause_ns)}`;
    const title = [brief(cycle.name) || "(no name)", element("span.faint", ` ${took(cycle)} at ${moment(cycle.start_ns)} on ${thread}`, pauses)];
    return folded(title, () => cycleChart(cycle), index < CYCLES_OPEN);
  });
  const unfinished = phases.unfinished_pauses > 0 && `, and ${count(phases.unfinished_pauses)} unfinished`;
  return [
    element("p.faint", `${counted(phases.cycle_count, "cycle")}, ${counted(phases.pauses.count, "pause")}`, unfinished, ". Pauses are red, and concurrent phases blue."),
    rows.length > 0 && table([{ title: "cycle" }, { title: "pause" }, ...numberColumns("pauses", "sum", "median", "p90", "p99", "longest")], rows),
    listed.slice(0, CYCLES_OPEN),
    listed.length > CYCLES_OPEN && folded(counted(listed.length - CYCLES_OPEN, "more cycle"), () => listed.slice(CYCLES_OPEN)),
    phases.left_out && element("p.faint", phases.left_out),
  ];
}

