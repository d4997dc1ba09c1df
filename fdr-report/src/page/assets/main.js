
// Puts the sections together. One that has nothing to show gives null.

const SECTIONS = [
  ["finding", "Finding", findingSection],
  ["functions", "Functions", functionsSection],
  ["flame", "Flame graph", flameSection],
  ["timeline", "Timeline", timelineSection],
  ["phases", "Phases", phasesSection],
  ["lost", "What was lost", lostSection],
];

function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  fill(document.getElementById("theme"), isDark ? "Light theme" : "Dark theme");
}

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
setTheme(systemIsDark.matches);
systemIsDark.addEventListener("change", () => setTheme(systemIsDark.matches));
document.getElementById("theme").addEventListener("click", () => setTheme(document.documentElement.dataset.theme !== "dark"));

document.title = `${data.log.name}: fdr report`;
fill(document.getElementById("log-name"), data.log.name);
fill(document.querySelector("footer"), `Made by fdr ${data.version}. Times such as 12.500ms count from the log's start, as --from and --to do.`);
for (const [id, title, make] of SECTIONS) {
  const content = make();
  if (!content) continue;
  const heading = id !== "finding" && element("h2", title);
  document.querySelector("main").append(element("section", { id, tabindex: -1, "aria-label": title }, heading, content));
  document.querySelector("nav").append(element("a", { href: `#${id}` }, title));
}
