// Runs as a table.

import { ask, withQuery } from "../api.js";
import { reasonOf, shortId, subject, title, took } from "../format.js";
import { useQuery } from "../hooks.js";
import { may } from "../identity.js";
import { link } from "../router.js";
import { html, useState } from "../ui.js";
import { Listing, State, Tags, Time } from "./basics.js";
import { Icon } from "./icons.js";
import { SelectionActions } from "./run-actions.js";

const MAX_STRETCHES = 20;

export const RunState = ({ run }) => html`<${State} state=${run.state} reason=${reasonOf(run)} />`;

const COLUMNS = {
  State: ["tight status", (run) => html`<${RunState} run=${run} />`],
  Run: [
    "main",
    (run) => html`<div class="row">
      <span class="muted" title=${run.kind}><${Icon} name=${run.kind} /></span>
      <a class="whole clip ${run.command && !run.name ? "mono" : ""}" href=${link("runs", run.id)}>${title(run)}</a>
      ${run.name && html`<span class="muted clip grow extra ${run.command ? "mono" : ""}">${subject(run)}</span>`}
      ${run.tags.length > 0 && html`<span class="extra"><${Tags} tags=${run.tags.slice(0, 3)} /></span>`}
    </div>`,
  ],
  Id: ["tight extra mono muted", (run) => shortId(run.id)],
  Worker: ["tight extra muted", (run) => run.worker],
  Took: ["tight extra figure", took],
  Created: ["tight figure muted", (run) => html`<${Time} at=${run.created_at} />`],
};

/** The API searches a stretch of runs at a time. This goes on past those that hold no match. */
async function firstMatches(filter, cursor, signal) {
  for (let stretch = 1; ; stretch++) {
    const page = await ask("GET", withQuery("/runs", { ...filter, cursor }));
    if (page.items.length || !page.cursor || stretch === MAX_STRETCHES || signal.aborted) return page;
    cursor = page.cursor;
  }
}

const Tick = ({ label, checked, set }) => html`<label>
  <input type="checkbox" aria-label=${label} checked=${checked} onChange=${(event) => set(event.target.checked)} />
</label>`;

/** A run stays selected when newer ones push it off the page, or when it ceases to match. */
function Selectable({ query, ...listing }) {
  const [chosen, setChosen] = useState([]);
  const listed = query.data?.items ?? [];
  const without = (runs) => (all) => all.filter(({ id }) => !runs.some((run) => run.id === id));
  const set = (runs) => (on) => setChosen((all) => [...without(runs)(all), ...(on ? runs : [])]);
  const has = (run) => chosen.some(({ id }) => id === run.id);
  const selected = chosen.map((run) => listed.find(({ id }) => id === run.id) ?? run);
  const all = html`<${Tick} label="Select all on this page" checked=${listed.every(has)} set=${set(listed)} />`;
  const one = (run) => html`<${Tick} label="Select ${title(run)}" checked=${has(run)} set=${set([run])} />`;
  return html`
    <${Listing} ...${listing} query=${query} columns=${{ Select: ["tight tick", one, all], ...COLUMNS }} />
    ${
      chosen.length > 0 &&
      html`<div class="card row selection">
        <strong class="grow">${chosen.length} selected</strong>
        <button class="quiet" onClick=${() => setChosen([])}>Clear</button>
        <${SelectionActions} runs=${selected} done=${(run) => setChosen(without([run]))} />
      </div>`
    }
  `;
}

/** `filter` is the query of `GET /runs`. If `selectable`, several runs can be cancelled or retried at once. */
export function RunList({ filter, empty, cursor, selectable, columns = COLUMNS }) {
  const query = useQuery(withQuery("/runs", { ...filter, cursor }), 2000, (_, signal) =>
    firstMatches(filter, cursor, signal),
  );
  return selectable && may("submit")
    ? html`<${Selectable} key=${withQuery("", filter)} query=${query} empty=${empty} cursor=${cursor} />`
    : html`<${Listing} query=${query} columns=${columns} empty=${empty} cursor=${cursor} />`;
}
