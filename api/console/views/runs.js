import { moment, wallTime } from "../format.js";
import { may } from "../identity.js";
import { Card, Choice, Empty, Heading, Search } from "../parts/basics.js";
import { RunList } from "../parts/run-list.js";
import { changed, link, refine } from "../router.js";
import { html, useLayoutEffect, useRef, useState } from "../ui.js";

const STATES = ["running", "queued", "waiting", "succeeded", "failed", "cancelled", "skipped"];
const KINDS = ["job", "turn", "workflow", "gate", "upload"];
const NARROWING = ["reason", "name", "parent_id", "schedule_id", "session_id", "owner_id", "ended_since"];
const WORDS = { tag: "Tag", worker: "Worker", submitted_by: "Submitted by" };
const TIMES = { since: "Created from", until: "Created before" };

const isTime = (text) => text?.includes("-") && !Number.isNaN(Date.parse(text));

function TimeFilter({ name, value }) {
  const field = useRef();
  useLayoutEffect(() => {
    if (field.current !== document.activeElement) field.current.value = isTime(value) ? wallTime(value) : "";
  }, [value]);
  const chosen = ({ target }) => refine({ [name]: target.value && new Date(target.value).toISOString() });
  return html`<input ref=${field} type="datetime-local" max="2999-12-31T23:59" onChange=${chosen} />`;
}

function Narrowing({ filter }) {
  const [unfolded] = useState(Object.keys({ ...WORDS, ...TIMES }).some((name) => filter[name]));
  const word = ([name, label]) => html`<label class="field">
    <span>${label}</span><${Search} name=${name} value=${filter[name]} label=${label} placeholder="Any" />
  </label>`;
  const time = ([name, label]) => html`<label class="field">
    <span>${label}</span><${TimeFilter} name=${name} value=${filter[name]} />
  </label>`;
  return html`<details class="narrowing" open=${unfolded || matchMedia("(min-width: 761px)").matches}>
    <summary>Tag, worker, submitter and time</summary>
    <div class="fields">${Object.entries(WORDS).map(word)}${Object.entries(TIMES).map(time)}</div>
  </details>`;
}

export function Runs({ query: { cursor = "", ...filter } }) {
  const empty = Object.keys(filter).length
    ? html`<${Empty} title="No run matches"><a href=${link("runs")}>Clear the filters</a><//>`
    : html`<${Empty} title="No runs yet">Try <code>seams run -- echo hello</code><//>`;
  const chip = (name) => html`<a class="button" href=${changed({ [name]: null })} title="Drop this filter">
    ${name.replace("_", " ")}: ${name === "ended_since" && isTime(filter[name]) ? moment(filter[name]) : filter[name]} ×
  </a>`;
  // A link may say how long ago, which a field for a date cannot show.
  const chips = [...NARROWING, ...Object.keys(TIMES).filter((name) => !isTime(filter[name]))];
  const states = [["", "all"], ...STATES.map((state) => [state, state])];
  return html`
    <${Heading} title="Runs">
      ${may("submit") && html`<a class="button primary" href=${link("job-form")}>New job</a>`}
    <//>
    <div class="filters">
      <${Search} value=${filter.q} label="Search id, name, command or message" />
      <select aria-label="Kind" value=${filter.kind ?? ""} onChange=${(event) => refine({ kind: event.target.value })}>
        <option value="">All kinds</option>
        ${KINDS.map((kind) => html`<option value=${kind}>${kind}s</option>`)}
      </select>
      <${Choice} name="state" label="State" value=${filter.state ?? ""} options=${states} resets=${{ reason: null }} />
      ${chips.filter((name) => filter[name]).map(chip)}
    </div>
    <${Narrowing} filter=${filter} />
    <${Card}><${RunList} filter=${filter} cursor=${cursor} empty=${empty} selectable /><//>
  `;
}
