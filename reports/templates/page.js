// Every page is whole without this script, which adds only the theme switch and the shortcuts.
const root = document.documentElement;

document.getElementById("theme").addEventListener("click", () => {
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? preferred) === "dark" ? "light" : "dark";
});

// Show a request's figures, and open its findings in place of the others.
function choose(bar) {
  const trace = bar.closest(".trace");
  trace.querySelector("[aria-current]")?.removeAttribute("aria-current");
  bar.setAttribute("aria-current", "true");
  // A thread is one stop for the Tab key, however many requests it has.
  bar.parentElement.querySelector('[tabindex="0"]').tabIndex = -1;
  bar.tabIndex = 0;
  const readout = trace.querySelector(".readout");
  readout.textContent = bar.title;
  readout.classList.add("filled");
  const numbers = bar.dataset.findings?.split(" ");
  if (!numbers) return;
  for (const finding of trace.querySelectorAll(".finding")) {
    finding.open = numbers.includes(finding.dataset.number);
  }
}

function neighbour(bar, key) {
  const thread = [...bar.parentElement.querySelectorAll(".bar")];
  const trace = [...bar.closest(".trace").querySelectorAll(".bar")];
  const broken = (other) => other.dataset.findings;
  switch (key) {
    case "ArrowLeft": return thread[thread.indexOf(bar) - 1];
    case "ArrowRight": return thread[thread.indexOf(bar) + 1];
    case "Home": return thread[0];
    case "End": return thread.at(-1);
    case "n": case "N": return trace.slice(trace.indexOf(bar) + 1).find(broken);
    case "p": case "P": return trace.slice(0, trace.indexOf(bar)).findLast(broken);
  }
}

function openTarget(hash) {
  document.getElementById(hash.slice(1))?.setAttribute("open", "");
}

document.addEventListener("click", ({ target }) => {
  const bar = target.closest(".bar");
  if (bar) {
    choose(bar);
    if (bar.dataset.findings) {
      bar.closest(".trace").querySelector(".finding[open]").scrollIntoView({ block: "nearest" });
    }
  }
  const link = target.closest("a[href]");
  if (link) openTarget(link.hash);
});

document.addEventListener("keydown", (event) => {
  if (!event.target.matches(".bar") || event.ctrlKey || event.metaKey || event.altKey) return;
  const next = neighbour(event.target, event.key);
  if (!next) return;
  event.preventDefault();
  next.focus();
  choose(next);
});

openTarget(location.hash);
