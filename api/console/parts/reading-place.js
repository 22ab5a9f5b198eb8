// Where a chat is scrolled to: its end, a search's match, or wherever the reader has put it.

import { useEvent } from "../hooks.js";
import { useLayoutEffect, useRef } from "../ui.js";

const fold = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

/** Where the first word of a search begins in these elements. */
function rangeOf(words, elements) {
  const word = /[\p{L}\p{N}]+/u.exec(fold(words))?.[0];
  for (const element of word ? elements : []) {
    const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
    while (walker.nextNode()) {
      const node = walker.currentNode;
      if (!fold(node.data).includes(word)) continue;
      const folded = node.data.split("").map(fold);
      const origins = folded.flatMap((piece, index) => Array(piece.length).fill(index));
      const found = folded.join("").indexOf(word);
      if (found < 0) continue;
      const range = new Range();
      range.setStart(node, origins[found]);
      range.setEnd(node, origins[found + word.length - 1] + 1);
      return range;
    }
  }
  return null;
}

/** A long message and a tool's result scroll by themselves, inside the page. */
function reveal(elements, words) {
  const range = rangeOf(words, elements);
  if (!range) return elements[0].scrollIntoView({ block: "center" });
  CSS.highlights?.set("match", new Highlight(range));
  const top = () => range.getBoundingClientRect().top;
  for (let box = range.startContainer.parentElement; !box.matches(".entry"); box = box.parentElement)
    box.scrollTop += top() - box.getBoundingClientRect().top - box.clientHeight / 2;
  scrollBy(0, top() - innerHeight / 3);
}

/** Keeps the end in view until the reader scrolls away, or with `match` goes to the entries that are marked so.
 * `stick()` returns to the end, and `hold()` keeps what is in view there through the next change. */
export function useReadingPlace({ match, words = "", live }) {
  const [sticks, last, sought, held] = [useRef(!match), useRef(0), useRef(match), useRef(null)];
  useEvent(window, "scroll", () => {
    const atEnd = document.documentElement.scrollHeight - scrollY - innerHeight < 60;
    const follows = live && !sought.current && atEnd && (!match || scrollY > last.current + 1);
    sticks.current = follows || (sticks.current && scrollY >= last.current);
    last.current = scrollY;
  });
  useEvent(
    window,
    "pointerdown",
    ({ target }) => target.closest(".call > button, summary") && (sticks.current = false),
  );
  useLayoutEffect(() => {
    const found = sought.current ? document.querySelectorAll(".entry.match") : [];
    if (found.length) {
      reveal(found, words);
      [sought.current, last.current] = [false, scrollY];
    } else if (held.current) {
      for (const { entry, top } of held.current.filter(({ entry }) => entry.isConnected).slice(0, 1))
        scrollBy(0, entry.getBoundingClientRect().top - top);
      held.current = null;
    } else if (sticks.current) scrollTo(0, document.documentElement.scrollHeight);
  });
  function hold() {
    const all = [...document.querySelectorAll(".entry")].map((entry) => ({
      entry,
      top: entry.getBoundingClientRect().top,
    }));
    [sticks.current, held.current] = [false, all.filter(({ top }, index) => top >= 0 || index === all.length - 1)];
  }
  return { stick: () => (sticks.current = true), hold };
}
