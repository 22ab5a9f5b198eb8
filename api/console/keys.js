// Shortcuts: `g` and a letter go to a page, `j` and `k` move through a list, and `/` searches.

import { go, link } from "./router.js";
import { entriesOf } from "./slots.js";

let previous;

export function onKey(event) {
  if (
    event.ctrlKey ||
    event.metaKey ||
    event.altKey ||
    event.target.closest("input:not([type=checkbox]), textarea, select, dialog")
  )
    return;
  const page = previous === "g" && entriesOf("page").find((entry) => entry.shortcut === event.key);
  previous = event.key;
  if (page) {
    go(link(page.key));
  } else if (event.key === "/") {
    event.preventDefault();
    document.querySelector("main input[type=search]")?.focus();
  } else if (event.key === "j" || event.key === "k") {
    const rows = [...document.querySelectorAll("main a.whole")];
    rows[rows.indexOf(document.activeElement) + (event.key === "j" ? 1 : -1)]?.focus();
  }
}
