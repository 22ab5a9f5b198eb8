// Making or editing a schedule, with its next times shown as the timing is typed.

import { api, ask, withQuery } from "../api.js";
import { wallTime } from "../format.js";
import { pause, useQuery, useTask } from "../hooks.js";
import { Heading, Loaded, Sentence } from "../parts/basics.js";
import { Coming } from "../parts/coming.js";
import { Form } from "../parts/form.js";
import { JOB, TURN, inputFields, withVariables } from "../parts/option-fields.js";
import { go, link } from "../router.js";
import { html, useState } from "../ui.js";

const PREVIEWED = 5;
const TIMING = ["cron", "every", "at", "tz", "until"];
const TIMINGS = [
  ["cron", "By a cron line"],
  ["every", "At an interval"],
  ["at", "Once"],
];
const TARGETS = [
  ["job", "A command"],
  ["turn", "A message to an agent"],
  ["workflow", "A kept workflow"],
];
const OVERLAPS = [
  ["skip", "Skip the new run"],
  ["queue", "Queue the new run"],
  ["allow", "Run both"],
  ["replace", "Cancel the old run"],
];
const CATCH_UPS = [
  ["latest", "Run the latest missed"],
  ["all", "Run all that were missed"],
  ["none", "Run none of them"],
];

const timed = (field) => ({ ...field, required: true, when: (typed) => typed.timing === field.name });
const repeats = (typed) => typed.timing !== "at";

const RECURRENCE = [
  { name: "name", label: "Name", about: /^A schedule named/, wide: true },
  { name: "timing", label: "When", options: TIMINGS, local: true },
  timed({ name: "cron", label: "Cron line", placeholder: "30 2 * * mon-fri", hint: "Minute hour day month weekday" }),
  timed({ name: "every", label: "Every", type: "duration", placeholder: "15m" }),
  timed({ name: "at", label: "At", type: "time", about: /is in the past/ }),
  { name: "tz", label: "Time zone", required: true },
  { name: "overlap", label: "If the last has not ended", options: OVERLAPS, when: repeats, more: true },
  { name: "catch_up", label: "After an outage", options: CATCH_UPS, more: true },
  { name: "jitter", label: "Jitter", type: "duration", placeholder: "30s", more: true },
  { name: "until", label: "Until", type: "time", about: /never run: it ends/, more: true },
  { name: "count", label: "Number of runs", type: "number", when: repeats, more: true },
];

const under = (place, when, fields) => fields.map((field) => ({ ...field, name: `${place}.${field.name}`, when }));

function targetFields(workflows) {
  const is = (target) => (typed) => typed.target === target;
  const ofRun = (fields) =>
    fields.map((field) => (field.name === "name" ? { ...field, label: "Name of each run", more: true } : field));
  const names = [["", "Choose one"], ...workflows.map(({ name }) => [name, name])];
  const inputsOf = ({ name, inputs }) =>
    under(
      "workflow.inputs",
      (typed) => typed.target === "workflow" && typed["workflow.name"] === name,
      inputFields(inputs),
    );
  return [
    { name: "target", label: "What it runs", options: TARGETS, local: true, wide: true },
    ...under("job", is("job"), ofRun(JOB)),
    ...under("turn", is("turn"), ofRun(TURN)),
    ...under("workflow", is("workflow"), [{ name: "name", label: "Workflow", options: names, required: true }]),
    ...workflows.flatMap(inputsOf),
  ];
}

/** An interval counts from when it was set, so a timing that is unchanged keeps the times that it has. */
function Preview({ values, changes, schedule }) {
  const timing = Object.fromEntries(TIMING.map((name) => [name, values[name]]));
  const given = Boolean(values.cron || values.every || values.at);
  const unchanged = schedule?.next.length > 0 && !TIMING.some((name) => name in changes) && given;
  const [{ data, error, tz }, setState] = useState({});
  useTask(
    async (signal) => {
      await pause(200);
      if (signal.aborted || !given || unchanged) return;
      const outcome = await ask("POST", "/schedules/preview", { ...timing, count: PREVIEWED }).then(
        (data) => ({ data, tz: timing.tz }),
        (error) => ({ error }),
      );
      if (!signal.aborted) setState(outcome);
    },
    [JSON.stringify(timing), unchanged],
  );
  const [coming, zone] = unchanged ? [schedule, schedule.tz] : [given && data, tz];
  const left = values.count ? Math.max(0, values.count - (schedule?.fired ?? 0)) : PREVIEWED;
  const obstacle = given && error ? error.message : "Say when it runs.";
  return html`<section class="next-times" aria-label="Next times">
    <div class="row"><strong class="grow">Next times</strong><span class="muted">${coming && zone}</span></div>
    ${
      coming
        ? html`<${Coming} times=${coming.next.slice(0, left)} tz=${zone} />`
        : html`<p class="muted">No times yet. <${Sentence} text=${obstacle} /></p>`
    }
    ${coming?.warnings?.map((each) => html`<p class="notice warn"><${Sentence} text=${each} /></p>`)}
  </section>`;
}

function initialOf(schedule) {
  const { tz, at, until, variables } = schedule;
  const [timing] = TIMINGS.find(([name]) => schedule[name]) ?? [];
  const [target] = TARGETS.find(([name]) => schedule[name]) ?? [];
  const times = { at: at && wallTime(at, tz), until: until && wallTime(until, tz) };
  return { ...schedule, ...times, timing, target, [target]: withVariables(schedule[target], variables) };
}

/** It is sent whole: a merge would keep the other workflow's inputs, and what was deleted from within an input. */
function workflowOf(schedule, values, { name, inputs }) {
  if (name) return values.workflow;
  const given = Object.entries({ ...schedule.workflow.inputs, ...inputs }).filter(([, value]) => value !== null);
  return { name: schedule.workflow.name, inputs: Object.fromEntries(given) };
}

function save(schedule, values, changes) {
  // The form's times are on the clock of its zone, and move with that.
  if (changes.tz) Object.assign(changes, { at: values.at, until: values.until });
  const replaced = changes.workflow && { workflow: workflowOf(schedule, values, changes.workflow) };
  return api("PATCH", withQuery(`/schedules/${schedule.id}`, { merge: !replaced }), { ...changes, ...replaced });
}

function Editor({ schedule, workflows }) {
  const saved = ({ id }) => go(link("schedules", id));
  const submit = (values, changes) =>
    (schedule ? save(schedule, values, changes) : api("POST", "/schedules", values)).then(saved);
  // Steps that the schedule holds itself come from a file, which is where they are edited.
  const fields = [
    ...RECURRENCE,
    { name: "preview", view: Preview, schedule },
    ...(schedule?.workflow?.steps ? [] : targetFields(workflows)),
  ];
  return html`<${Form}
    id="schedule ${schedule?.id}"
    fields=${fields}
    initial=${schedule ? initialOf(schedule) : { tz: Intl.DateTimeFormat().resolvedOptions().timeZone }}
    submit=${submit}
    label=${schedule ? "Save" : "Create"}
    back=${link("schedules", schedule?.id)}
  />`;
}

export function ScheduleForm({ id }) {
  const schedule = useQuery(id && `/schedules/${encodeURIComponent(id)}`, 0);
  const workflows = useQuery("/workflows?limit=500", 0);
  const crumbs = html`<a href=${link("schedules")}>Schedules</a>${id && html`<span class="mono">${id}</span>`}`;
  return html`
    <${Heading} title=${id ? "Edit the schedule" : "New schedule"} above=${crumbs} />
    <${Loaded} query=${id && !schedule.data ? schedule : workflows}>
      ${({ items }) => html`<${Editor} schedule=${schedule.data} workflows=${items} />`}
    <//>
  `;
}
