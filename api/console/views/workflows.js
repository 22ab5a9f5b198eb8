import { api, withQuery } from "../api.js";
import { count } from "../format.js";
import { useQuery } from "../hooks.js";
import { may } from "../identity.js";
import { Action } from "../parts/action.js";
import { Card, Empty, Heading, Listing, Loaded, Time } from "../parts/basics.js";
import { Form } from "../parts/form.js";
import { Graph } from "../parts/graph.js";
import { inputFields } from "../parts/option-fields.js";
import { RunList } from "../parts/run-list.js";
import { go, link } from "../router.js";
import { html } from "../ui.js";

const KINDS = ["run", "ask", "approve", "sleep"];

const KEPT = {
  Workflow: [
    "main",
    (each) => html`<div class="row">
      <a class="whole clip" href=${link("workflows", each.name)}>${each.name}</a>
      <span class="muted clip grow extra">${each.description}</span>
    </div>`,
  ],
  Size: ["tight muted", (each) => (each.function ? "Python" : count(Object.keys(each.steps).length, "step"))],
  Changed: ["tight extra figure muted", (each) => html`<${Time} at=${each.updated_at} />`],
  Next: ["tight figure muted", (each) => html`<${Time} at=${each.next[0]} />`],
};

export function Workflows({ query: { cursor = "" } }) {
  const kept = useQuery(withQuery("/workflows", { cursor }), 5000);
  const noneKept = html`<${Empty} title="No workflow is kept">Keep one with <code>seams workflow apply FILE</code><//>`;
  const noRuns = html`<${Empty} title="No workflow has run">Start one with <code>seams workflow start FILE</code><//>`;
  return html`
    <${Heading} title="Workflows" />
    <${Card}><${Listing} query=${kept} columns=${KEPT} cursor=${cursor} empty=${noneKept} /><//>
    <${Card} title="Latest runs" aside=${html`<a href=${link("runs", null, { kind: "workflow" })}>All</a>`}>
      <${RunList} filter=${{ kind: "workflow", limit: 20 }} empty=${noRuns} />
    <//>
  `;
}

function Start({ workflow: { name, inputs } }) {
  const start = async (given) => go(link("runs", (await api("POST", `/workflows/${name}/runs`, given)).id));
  const fields = inputFields(inputs);
  return fields.length
    ? html`<${Form} id="start ${name}" fields=${fields} submit=${start} label="Start" />`
    : html`<${Action} kind="primary" act=${() => start({})}>Start<//>`;
}

function Details({ workflow, cursor }) {
  const { name, description, schedule_id: schedule, next, function: called } = workflow;
  const steps = Object.entries(workflow.steps).map(([name, step]) => ({
    ...step,
    name,
    after: step.after ?? [],
    kind: KINDS.find((kind) => step[kind] != null),
    for_each: step.for_each != null,
  }));
  const due = next[0] && html`<a href=${link("schedules", schedule)}>Next run <${Time} at=${next[0]} /></a>`;
  const none = html`<${Empty} title="It has not run yet" />`;
  const start = may(`start:${name}`) && html`<${Start} workflow=${workflow} />`;
  const hasInputs = Object.keys(workflow.inputs).length > 0;
  return html`
    <${Heading} title=${name} above=${html`<a href=${link("workflows")}>Workflows</a>`}>
      ${!hasInputs && start}
    <//>
    ${description && html`<p class="muted">${description}</p>`}
    ${hasInputs && start}
    <${Card} title=${called ? "Function" : "Steps"} aside=${due}>
      ${called ? html`<div class="pad mono">${called.module}:${called.name}</div>` : html`<${Graph} steps=${steps} />`}
    <//>
    <${Card} title="Runs"><${RunList} filter=${{ kind: "workflow", name }} cursor=${cursor} empty=${none} /><//>
  `;
}

export function Workflow({ id, query: { cursor = "" } }) {
  const workflow = useQuery(`/workflows/${encodeURIComponent(id)}`, 5000);
  return html`<${Loaded} query=${workflow}>${(found) => html`<${Details} workflow=${found} cursor=${cursor} />`}<//>`;
}
