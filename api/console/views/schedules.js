import { api, withQuery } from "../api.js";
import { commandLine, duration, moment, plain } from "../format.js";
import { useQuery } from "../hooks.js";
import { may } from "../identity.js";
import { asText } from "../json.js";
import { Action } from "../parts/action.js";
import { Card, Empty, Facts, Heading, Listing, Loaded, Ref, Time } from "../parts/basics.js";
import { Coming } from "../parts/coming.js";
import { announce } from "../parts/notice.js";
import { Health, History, Results, Trouble } from "../parts/schedule-history.js";
import { go, link } from "../router.js";
import { html } from "../ui.js";

const target = ({ job, turn, workflow, error }) =>
  error ?? commandLine(job?.command) ?? turn?.text ?? `workflow ${workflow?.name ?? workflow}`;
const nameOf = (schedule) => schedule.name ?? (schedule.error ? schedule.id : target(schedule).slice(0, 200));

function timing({ cron, every, at, tz, error }) {
  if (error) return "unknown";
  if (cron) return html`<code>${cron}</code> ${tz}`;
  return every ? `every ${duration(every, 4)}` : `once, ${moment(at)}`;
}

const COLUMNS = {
  State: ["tight status", (each) => html`<${Health} schedule=${each} />`],
  Schedule: [
    "main",
    (each) => html`<div class="row">
      <a class="whole clip" href=${link("schedules", each.id)}>${nameOf(each)}</a>
      ${
        each.name &&
        html`<span class="muted clip grow extra ${each.job ? "mono" : ""}">${target(each).slice(0, 200)}</span>`
      }
    </div>
    <${Trouble} recent=${each.recent} />`,
  ],
  "Last runs": ["tight extra", (each) => html`<${Results} recent=${each.recent} />`],
  When: ["tight extra", timing],
  Fired: ["tight extra figure", (each) => each.fired],
  Next: ["tight figure muted", (each) => html`<${Time} at=${each.next[0]} />`],
};

export function Schedules({ query: { cursor = "" } }) {
  const empty = html`<${Empty} title="No schedules">Try <code>seams schedule add --every 1h -- date</code><//>`;
  const schedules = useQuery(withQuery("/schedules", { cursor }));
  return html`
    <${Heading} title="Schedules">
      ${may("submit") && html`<a class="button primary" href=${link("schedule-form")}>New schedule</a>`}
    <//>
    <${Card}><${Listing} query=${schedules} columns=${COLUMNS} cursor=${cursor} empty=${empty} /><//>
  `;
}

function Controls({ schedule: { id, state } }) {
  const post = (verb) => () => api("POST", `/schedules/${id}/${verb}`);
  const toggle = state === "paused" ? "Resume" : "Pause";
  const trigger = () => post("trigger")().then((run) => announce(`Started ${run.id}.`, "good"));
  const remove = () => api("DELETE", `/schedules/${id}`).then(() => go(link("schedules")));
  return html`
    <${Action} act=${remove} confirm="Really delete?" warning="The schedule goes for good. Its runs stay.">Delete<//>
    <a class="button" href=${link("schedule-form", id)}>Edit</a>
    ${state !== "ended" && html`<${Action} act=${post(toggle.toLowerCase())}>${toggle}<//>`}
    <${Action} kind="primary" act=${trigger}>Run now<//>
  `;
}

function Details({ schedule, cursor }) {
  const inputs = Object.entries(schedule.workflow?.inputs ?? {});
  const facts = {
    When: timing(schedule),
    Inputs: !schedule.workflow?.steps && inputs.map(([name, value]) => `${name}=${asText(value)}`).join(", "),
    Overlap: schedule.overlap,
    "Catch-up": schedule.catch_up,
    Jitter: schedule.jitter && duration(schedule.jitter),
    Until: schedule.until && moment(schedule.until),
    Fired: schedule.count ? `${schedule.fired} of ${schedule.count}` : schedule.fired,
    "Made by": schedule.owner_id && html`<${Ref} page="sessions" id=${schedule.owner_id} />`,
  };
  const crumbs = html`<a href=${link("schedules")}>Schedules</a><span class="mono">${schedule.id}</span>`;
  return html`
    <${Heading} title=${nameOf(schedule)} above=${crumbs} beside=${html`<${Health} schedule=${schedule} />`}>
      ${may("submit") && html`<${Controls} schedule=${schedule} />`}
    <//>
    ${schedule.error && html`<p class="notice bad" role="alert">${schedule.error}</p>`}
    ${schedule.warnings?.map((each) => html`<p class="notice">${each}</p>`)}
    <${Trouble} recent=${schedule.recent} />
    <div class="halves">
      <${Card} title="What it runs">
        <div class="pad stack">
          <pre class="code ${schedule.job ? "prompt" : ""}">${plain(target(schedule))}</pre>
          <${Facts} of=${facts} />
        </div>
      <//>
      <${Card} title="Coming" aside=${html`<span class="muted">${schedule.tz}</span>`}>
        <${Coming} times=${schedule.next} tz=${schedule.tz} />
      <//>
    </div>
    <${Card} title="History" aside=${html`<span class="muted">${schedule.tz}</span>`}>
      <${History} schedule=${schedule} cursor=${cursor} />
    <//>
  `;
}

export function Schedule({ id, query: { cursor = "" } }) {
  const schedule = useQuery(`/schedules/${encodeURIComponent(id)}`);
  return html`<${Loaded} query=${schedule}>${(found) => html`<${Details} schedule=${found} cursor=${cursor} />`}<//>`;
}
