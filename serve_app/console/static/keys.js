// A key clicks or focuses the element whose `data-key` it is; j and k walk the rows.

function walk(step) {
  const links = [...document.querySelectorAll("main [data-row]")];
  const next = links[Math.max(0, links.indexOf(document.activeElement) + step)];
  next?.focus();
}

export function bindKeys() {
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    if (event.target.matches("textarea, select, input:not([type=checkbox])")) {
      if (event.key === "Escape") event.target.blur();
      return;
    }
    const target = document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
    if (event.key === "j" || event.key === "k") walk(event.key === "j" ? 1 : -1);
    else if (target?.matches("input, textarea")) target.focus();
    else if (target) target.click();
    else return;
    event.preventDefault();
  });
}
