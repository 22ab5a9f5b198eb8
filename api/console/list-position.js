// A view opens at its top. Going back to a list returns to where it was scrolled, and to the row that was opened.

import { useLayoutEffect } from "./ui.js";

const positions = new Map();
const rows = () => [...document.querySelectorAll("main a.whole")];

// The browser would scroll before the rows have come.
history.scrollRestoration = "manual";

// The view that is being left is still drawn. Only an entry of the history that has been here before has a state.
addEventListener("hashchange", ({ oldURL, newURL }) => {
  if (rows().length) positions.set(oldURL, { top: scrollY, opened: newURL });
  if (!history.state) positions.delete(newURL);
  history.replaceState({ visited: true }, "");
});

/** It follows the view as that fills, until the place is reached or the reader does something. */
function restore({ top, opened }) {
  const ended = new AbortController();
  const end = () => ended.abort();
  const observer = new MutationObserver(() => {
    const row = rows().find(({ href }) => href === opened);
    scrollTo(0, top);
    row?.focus();
    if (row || (rows().length && scrollY >= top - 1)) end();
  });
  observer.observe(document.querySelector("main"), { childList: true, subtree: true });
  ended.signal.onabort = () => observer.disconnect();
  for (const type of ["wheel", "pointerdown", "keydown"]) addEventListener(type, end, { signal: ended.signal });
  return end;
}

/** `view` changes when another view, or another page of a list, is shown. */
export function useListPosition(view) {
  useLayoutEffect(() => {
    history.replaceState({ visited: true }, "");
    scrollTo(0, 0);
    const position = positions.get(location.href);
    return position && restore(position);
  }, [view]);
}
