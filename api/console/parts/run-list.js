// Runs as a table.

import { withQuery } from "../api.js";
import { shortId, subject, title, took } from "../format.js";
import { useQuery } from "../hooks.js";
import { link } from "../router.js";
import { html } from "../ui.js";
import { Listing, State, Tags, Time } from "./basics.js";
import { Icon } from "./icons.js";

const reasonOf = (run) => (run.reason === "exit" && run.exit_code ? `exit ${run.exit_code}` : run.reason);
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

/** `filter` is the query of `GET /runs`. */
export function RunList({ filter, empty, cursor }) {
  const query = useQuery(withQuery("/runs", { ...filter, cursor }), filter.q ? 30_000 : 2000);
  return html`<${Listing} query=${query} columns=${COLUMNS} empty=${empty} cursor=${cursor} />`;
}
