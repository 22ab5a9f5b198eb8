// Output of any size: its end as it grows, any other part of it, or the lines that match a pattern.

import { downloadUrl, withQuery } from "../api.js";
import { bytes } from "../format.js";
import { useQuery } from "../hooks.js";
import { changed, go, refine } from "../router.js";
import { html, useLayoutEffect, useMemo, useRef, useState } from "../ui.js";
import { coloured } from "./ansi.js";
import { Loaded, Search } from "./basics.js";
import { WINDOW, firstBytes, useWindow } from "./window.js";

const AROUND = 20;

export const spillId = (locator) => locator?.replace("spill://", "");

function Screen({ text, sticks, live }) {
  const screen = useRef();
  const [held, setHeld] = useState(null);
  // While someone reads further up, the window would slide away under them, also when the job ends.
  const shown = sticks ? (held ?? text) : text;
  const nodes = useMemo(() => coloured(shown), [shown]);
  useLayoutEffect(() => void (screen.current.scrollTop = sticks ? screen.current.scrollHeight : 0), [shown, sticks]);
  function scrolled({ target }) {
    setHeld(sticks && target.scrollHeight - target.scrollTop - target.clientHeight > 40 ? shown : null);
  }
  useLayoutEffect(() => setHeld(null), [sticks]);
  const resume = () => (screen.current.scrollTop = screen.current.scrollHeight);
  return html`<div class="screen">
    <pre ref=${screen} class="terminal" tabindex="0" role="region" aria-label="Output" onScroll=${scrolled}>
      ${shown ? nodes : html`<span class="faint">${live ? "No output yet." : "No output."}</span>`}
    </pre>
    ${
      held !== null &&
      (live || held !== text) &&
      html`<button class="primary" onClick=${resume}>${live ? "Follow" : "Go to the end"}</button>`
    }
  </div>`;
}

function Windowed({ source, at }) {
  const query = useWindow(source, at);
  const last = Math.max(0, source.size - WINDOW);
  const start = at ?? last;
  const moveTo = (offset) => refine({ at: offset >= last ? "end" : Math.max(0, offset) });
  const step = (text, offset, possible) =>
    html`<button class="quiet" disabled=${!possible} onClick=${() => moveTo(offset)}>${text}</button>`;
  return html`
    <${Loaded} query=${query}>
      ${({ text }) => html`<${Screen} text=${text} sticks=${at === null} live=${source.live && at === null} />`}
    <//>
    ${
      last > 0 &&
      html`<div class="seek">
      ${step("Start", 0, start > 0)}${step("Earlier", start - WINDOW, start > 0)}
      <input
        type="range"
        aria-label="Position in the output"
        max="1000"
        value=${Math.round((1000 * start) / last)}
        onChange=${(event) => moveTo(Math.round((event.target.value / 1000) * last))}
      />
      <span class="muted extra">${bytes(Math.min(source.size, start + WINDOW))} of ${bytes(source.size)}</span>
      ${step("Later", start + WINDOW, at !== null)}${step("End", last, at !== null)}
    </div>`
    }
  `;
}

async function linesAt(path, signal) {
  const found = await firstBytes(path, 16 * WINDOW, { signal });
  return new TextDecoder().decode(found).replace(/\n$/, "").split("\n");
}

const pathOf = (source) => (source.spill ? `/spills/${source.spill}` : source.path);

/** The lines that match `grep`, or those around `line`. They follow output that is still growing. */
function Found({ source, grep, line, from }) {
  const first = Math.max(1, line - AROUND);
  const part = line ? { lines: `${first}:${line + AROUND}` } : { grep, lines: `${from}:` };
  const query = useQuery(withQuery(pathOf(source), { ...source.query, ...part }), source.live ? 1000 : 0, linesAt);
  const pane = useRef();
  useLayoutEffect(
    () => void pane.current?.querySelector(".marked")?.scrollIntoView({ block: "center" }),
    [!query.data],
  );
  const goOn = !line && /^\[The search stopped .* (\d+):\]$/.exec(query.data?.at(-1) ?? "")?.[1];
  function row(text, index) {
    const [, number, rest] = line ? [null, first + index, text] : (/^(\d+):([^]*)/.exec(text) ?? [null, null, text]);
    const open = !line && number ? () => getSelection().isCollapsed && go(changed({ line: number })) : null;
    return html`<div class=${number === line ? "marked" : open ? "hit" : ""} onClick=${open}>
      ${number && html`<a href=${changed({ line: number })}>${number}</a>`}
      <span>${coloured(rest || (number ? "" : source.live ? "No line matches yet." : "No line matches."))}</span>
    </div>`;
  }
  return html`
    ${line > 0 && grep && html`<p class="seek"><a href=${changed({ line: null })}>Back to the matches</a></p>`}
    <${Loaded} query=${query}>
      ${(lines) => html`<div ref=${pane} class="terminal lines" tabindex="0">${lines.map(row)}</div>`}
    <//>
    ${goOn > from && html`<p class="seek"><a href=${changed({ from: goOn })}>Search on</a></p>`}
  `;
}

/** `query` is the view's: `at` is a byte or "end", `grep` searches `from` a line, and `line` shows one. */
export function Log({ source, query: { at, grep, line, from }, name, children }) {
  const download = downloadUrl(pathOf(source), source.query);
  const offset = /^\d+$/.test(at) && Number(at) < source.size ? Number(at) : null;
  return html`<section class="card log">
    <header>
      <div class="row wrap grow">${children}</div>
      <${Search} name="grep" value=${grep} label="Find lines by pattern" resets=${{ line: null, from: null }} />
      ${source.size > 0 && html`<a class="button" href=${download} download=${name}>Download</a>`}
    </header>
    ${
      grep || line
        ? html`<${Found} key=${`${name} ${grep} ${line} ${from}`} source=${source} grep=${grep}
            line=${Number(line) || 0} from=${Number(from) || 1} />`
        : html`<${Windowed} key=${name} source=${source} at=${offset} />`
    }
  </section>`;
}
