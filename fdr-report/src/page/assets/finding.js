// What the page opens on.

function findingTitle({ kind, name, slowest_ns, median_ns, calls, is_span, typical_ns }) {
  if (is_span) {
    const typical = typical_ns !== null && ` against a typical ${duration(typical_ns)}`;
    return [element("span.name", brief(data.names[name])), " lived ", element("span.number", duration(slowest_ns)), typical];
  }
  const usual = calls > 1 && (slowest_ns === median_ns ? ", as did the median call" : ` against a median of ${duration(median_ns)}`);
  const verb = kind === "outliers" ? " took up to " : " took ";
  return [element("span.name", brief(data.names[name])), verb, element("span.number", duration(slowest_ns)), usual];
}

/** The paragraphs and tables of `fdr explain`. */
function explanation(finding) {
  return finding.paragraphs.map(({ columns, rows, text, is_verdict }) => {
    if (rows) return table(columns, rows);
    const beginsGroup = /^\d+\. /.test(text);
    return element(is_verdict ? "p.verdict" : beginsGroup ? "h3" : "p", text);
  });
}

function openCalls() {
  return data.log.open_calls.map((thread) => {
    const frames = thread.calls.map(([name, argument, open_ns]) => {
      const facts = [argument && `argument ${argument}`, open_ns && `open for at least ${duration(open_ns)}`];
      const note = element("span.faint", facts.filter(Boolean).map((fact) => ` · ${fact}`));
      return element("li", element("span.name", data.names[name]), note);
    });
    if (thread.hidden) frames.splice(thread.hidden_at, 0, element("li.faint", `${count(thread.hidden)} more`));
    const title = `Thread ${thread.tid}${thread.name ? ` (${thread.name})` : ""}`;
    const when = element("span.faint", ` · last record at ${moment(thread.last_ns)}`);
    return [element("h3", title, when), element("ol.stack", frames)];
  });
}

function facts() {
  const { log, functions } = data;
  const all = [
    log.unix_ms && `${new Date(log.unix_ms).toISOString().slice(0, 19).replace("T", " ")} UTC`,
    functions.calls && `${counted(functions.calls, "complete call")} of ${counted(functions.count, "function")}`,
    log.threads && `${counted(log.threads, "thread")} over ${duration(log.span_ns)}`,
    log.is_routine && log.reason,
    data.cut.length && `only ${data.cut.join(" ")}`,
  ];
  return element("p.faint", all.filter(Boolean).join(" · "));
}

/** The heading and the text for a log with no call to explain. */
function withoutFindings() {
  const flame = data.flames.find((flame) => flame.hottest.length);
  if (flame) {
    const [name, own] = flame.hottest[0];
    const share = `${percent(own, flame.size)} of the ${{ allocations: "allocated bytes", waits: "waits, by time," }[flame.of] ?? flame.of} are in `;
    return [[share, element("span.name", brief(data.names[name]))], [element("p", "There is no complete call to explain."), hottest(flame)]];
  }
  if (data.phases.pauses.count) return [`The longest pause took ${duration(data.phases.longest_pause_ns)}`, []];
  return ["There is no complete call to explain", data.losses.why_empty && element("p", `Why: ${data.losses.why_empty}.`)];
}

function findingSection() {
  const { log, findings, losses, hang } = data;
  const isExplained = hang ? log.has_trigger : findings[0]?.kind === "trigger";
  const leadsWithReason = !hang && !log.is_routine && !log.has_trigger && !data.is_asked;
  const lead = hang || leadsWithReason ? undefined : findings[0];
  const [title, body] = hang ? [brief(hang.title), explanation(hang)] : lead ? [findingTitle(lead), explanation(lead)] : withoutFindings();
  const label = { trigger: "The trigger: ", outliers: "Outliers: ", slowest: "A slow call: ", dominant: "Most of the time: " };
  const stackTitle = "Where each thread was at its last record, innermost call first";
  const damage = losses.warnings.length > 0 &&
    element("p.alarm", `${counted(losses.warnings.length, "warning")} may bear on these figures; see `, element("a", { href: "#lost" }, "what was lost"), ".");

  return [
    element("h1", leadsWithReason ? ["Snapshot: ", brief(log.reason)] : title),
    facts(),
    damage,
    !log.is_routine && !isExplained && (!leadsWithReason || brief(log.reason) !== log.reason) &&
      element("p", `Why the snapshot was taken: ${log.reason}`),
    lead?.kind === "slowest" && element("p", "No call in the log stands out as an outlier, so this is the function's slowest."),
    lead?.kind === "dominant" && element("p", "This function takes most of the recorded time, and this is its slowest call."),
    !leadsWithReason && body,
    findings.some((finding) => finding.is_span) && element("p.faint", "The rest of this page counts each poll of a span as a call."),
    leadsWithReason && log.open_calls.length > 0 && folded(stackTitle, openCalls, true),
    leadsWithReason && !findings.length && [element("h3", title), body],
    findings.filter((finding) => finding !== lead).map((finding) =>
      folded([label[finding.kind], findingTitle(finding)], () => explanation(finding), !lead && !log.open_calls.length && finding === findings[0]),
    ),
    !leadsWithReason && log.open_calls.length > 0 && folded(stackTitle, openCalls, !lead && !hang),
  ];
}

