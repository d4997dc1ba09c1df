// The data, and the ways to show it. Text from the log enters the page only through `element`, as text.

const data = JSON.parse(document.getElementById("data").textContent);

/** `element("p.faint", {title: "x"}, child, ...)`. Attributes named `on...` are listeners. */
function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else node.setAttribute(key, value);
  }
  fill(node, children);
  return node;
}

/** Replaces the children. Lists are flattened, and what is not an element or text is skipped. */
function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
}

const count = (number) => number.toLocaleString("en-US");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const percent = (part, whole) => `${(whole ? (part / whole) * 100 : 0).toFixed(1)}%`;
const duration = (nanoseconds) => scaled(nanoseconds, ["ns", "us", "ms", "s"]);
const bytes = (number) => scaled(number, ["B", "kB", "MB", "GB", "TB"]);

/** Three significant digits, as the command line has them. */
function scaled(value, units) {
  let unit = 0;
  for (; value >= 999.5 && unit + 1 < units.length; unit++) value /= 1000;
  const decimals = unit === 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  return `${value.toFixed(decimals)} ${units[unit]}`;
}

/** A time from the log's start, as `--from` takes it. */
const moment = (nanoseconds) => `${(Math.ceil(nanoseconds / 1000) / 1000).toFixed(3)}ms`;

/** A name that is short enough for a heading. */
const brief = (name) => (name.length > 110 ? `${name.slice(0, 60)}…${name.slice(-40)}` : name);

/** `columns` are `{title, is_number}`, and `rows` lists of cells. */
function table(columns, rows) {
  const cell = (tag, index, content) => element(columns[index].is_number ? `${tag}.number` : tag, content);
  const head = element("tr", columns.map((column, index) => cell("th", index, column.title)));
  const body = rows.map((row) => element("tr", row.map((content, index) => cell("td", index, content))));
  return element("div.scroll", element("table", element("thead", head), element("tbody", body)));
}

const numberColumns = (...titles) => titles.map((title) => ({ title, is_number: true }));

/** A `<details>` whose content is made when it first opens. */
function folded(summary, make, isOpen = false) {
  const details = element("details", element("summary", summary));
  const show = () => details.append(element("div", make()));
  if (isOpen) show();
  else details.addEventListener("toggle", show, { once: true });
  details.open = isOpen;
  return details;
}

/** Buttons of which one is pressed, and under them what `make` gives for its index. */
function choice(label, titles, make) {
  const content = element("div");
  const choose = (chosen) => {
    buttons.forEach((button, index) => button.setAttribute("aria-pressed", index === chosen));
    fill(content, make(chosen));
  };
  const buttons = titles.map((title, index) => element("button", { onclick: () => choose(index) }, title));
  choose(0);
  return [titles.length > 1 && element("div.tools", { role: "group", "aria-label": label }, buttons), content];
}

