// The files that a run has kept, or that the runs of a workflow have.

import { downloadUrl, withQuery } from "../api.js";
import { bytes, isOver, title } from "../format.js";
import { useQuery } from "../hooks.js";
import { link } from "../router.js";
import { html, useState } from "../ui.js";
import { Card, Loaded, Table } from "./basics.js";
import { spillId } from "./log.js";

const OWN = {
  Path: [
    "main mono",
    (file) => (file.locator ? html`<a href=${link("spills", spillId(file.locator))}>${file.path}</a>` : file.path),
  ],
  Size: ["tight figure muted", (file) => bytes(file.bytes)],
  "": [
    "tight",
    ({ locator, path }) =>
      locator &&
      html`<a href=${downloadUrl(`/spills/${spillId(locator)}`)} download=${path.split("/").pop()}>Download</a>`,
  ],
};

function pathAndStep(file) {
  const maker = title({ name: file.step, item: file.item, kind: "run" });
  return html`<span class="mono">${OWN.Path[1](file)}</span>
    <a class="muted clip source" href=${link("runs", file.run_id)} title=${maker}>${maker}</a>`;
}
const OF_STEPS = { ...OWN, Path: ["main", pathAndStep] };

/** It pages by itself, since the view's own cursor may belong to another list. */
export function Files({ run, limit = 50 }) {
  const [cursors, setCursors] = useState([]);
  const ofSteps = run.kind === "workflow";
  const path = withQuery(`/runs/${run.id}/${ofSteps ? "step-files" : "files"}`, { limit, cursor: cursors.at(-1) });
  const files = useQuery((ofSteps || isOver(run)) && path, isOver(run) ? 0 : 3000);
  if (!(files.data?.items.length || files.data?.cursor || files.error || cursors.length)) return null;
  const pager = (next) => html`<nav class="pager" aria-label="Paging of files">
    ${cursors.length > 0 && html`<button onClick=${() => setCursors(cursors.slice(0, -1))}>Previous</button>`}
    ${next && html`<button onClick=${() => setCursors([...cursors, next])}>Next</button>`}
  </nav>`;
  return html`<${Card} title="Files">
    <${Loaded} query=${files}>
      ${({ items, cursor }) => html`
        <${Table} columns=${ofSteps ? OF_STEPS : OWN} rows=${items} />
        ${Boolean(cursor || cursors.length) && pager(cursor)}
      `}
    <//>
  <//>`;
}
