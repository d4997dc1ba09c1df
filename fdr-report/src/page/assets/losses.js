// What the log lacks, and what the page leaves out of it.

function lostSection() {
  const { counts, warnings, notes, wrapped } = data.losses;
  const leftOut = [data.cut.length && `All that lies outside ${data.cut.join(" ")}.`, ...data.left_out, data.shortened].filter(Boolean);
  const list = (texts) => texts.length > 0 && element("ul", texts.map((text) => element("li", text)));
  return [
    warnings.map((warning) => element("p.alarm", `Warning: ${warning}`)),
    wrapped && element("p", wrapped),
    counts.length > 0 && table([...numberColumns("count"), { title: "what" }], counts.map(([number, what]) => [count(number), what])),
    !warnings.length && !counts.length && !wrapped && element("p", "The log shows no loss and no damage."),
    list(notes),
    element("h3", "Left out of this page"),
    list(leftOut) || element("p", "Nothing was cut to keep the page small."),
  ];
}
