import { Card, Choice, Empty, Heading, Search } from "../parts/basics.js";
import { RunList } from "../parts/run-list.js";
import { changed, link, refine } from "../router.js";
import { html } from "../ui.js";

const STATES = ["running", "queued", "waiting", "succeeded", "failed", "cancelled", "skipped"];
const KINDS = ["job", "turn", "workflow", "gate", "upload"];
const NARROWING = ["reason", "tag", "name", "parent_id", "schedule_id", "session_id", "owner_id"];

export function Runs({ query: { cursor = "", ...filter } }) {
  const empty = Object.keys(filter).length
    ? html`<${Empty} title="No run matches"><a href=${link("runs")}>Clear the filters</a><//>`
    : html`<${Empty} title="No runs yet">Try <code>seams run -- echo hello</code><//>`;
  const chip = (name) =>
    html`<a class="button" href=${changed({ [name]: null })} title="Drop this filter">${name}: ${filter[name]} ×</a>`;
  const states = [["", "all"], ...STATES.map((state) => [state, state])];
  return html`
    <${Heading} title="Runs" />
    <div class="filters">
      <${Search} value=${filter.q} label="Search id, name, command or message" />
      <select aria-label="Kind" value=${filter.kind ?? ""} onChange=${(event) => refine({ kind: event.target.value })}>
        <option value="">All kinds</option>
        ${KINDS.map((kind) => html`<option value=${kind}>${kind}s</option>`)}
      </select>
      <${Choice} name="state" label="State" value=${filter.state ?? ""} options=${states} resets=${{ reason: null }} />
      ${NARROWING.filter((name) => filter[name]).map(chip)}
    </div>
    <${Card}><${RunList} filter=${filter} cursor=${cursor} empty=${empty} /><//>
  `;
}
