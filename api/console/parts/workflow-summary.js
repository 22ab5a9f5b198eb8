// What a person needs to judge a workflow's run: what it was given, what has failed and why, and what it has made.

import { causeOf, count, isOver, plain, title } from "../format.js";
import { useQuery } from "../hooks.js";
import { may } from "../identity.js";
import { asText } from "../json.js";
import { link } from "../router.js";
import { html } from "../ui.js";
import { Card, Facts, Sentence } from "./basics.js";
import { Files } from "./files.js";
import { Cause, Items } from "./items.js";
import { RetryStep } from "./run-actions.js";

const MAX_INPUTS = 100;
const MAX_FAILURES = 10;
const MAX_ITEMS = 10;

const isOpen = (step) => !isOver(step) || Object.keys(step.counts).some((state) => !isOver({ state }));

/** Runs are still being stopped when a cancelled workflow has ended, so the steps themselves set the pace. */
export const useSteps = (run) =>
  useQuery(!run.function && `/runs/${run.id}/steps`, ({ items }) => (items.some(isOpen) ? 1000 : 30_000));

export function Inputs({ run }) {
  const inputs = Object.entries(useQuery(`/runs/${run.id}/inputs`, 0).data?.inputs ?? {});
  const shown = ([name, value]) => [name, html`<pre class="excerpt">${plain(asText(value).slice(0, 10_000))}</pre>`];
  const more = inputs.length > MAX_INPUTS && html`<span class="muted">${MAX_INPUTS} of ${inputs.length}</span>`;
  return (
    inputs.length > 0 &&
    html`<${Card} title="Inputs" aside=${more}>
      <div class="pad"><${Facts} of=${Object.fromEntries(inputs.slice(0, MAX_INPUTS).map(shown))} /></div>
    <//>`
  );
}

function FailedStep({ step }) {
  const run = useQuery(`/runs/${step.run_id}`, 0).data;
  const printed = run && causeOf({ ...run, error: null }, 5);
  const retry = run?.started_at && run.kind !== "gate" && may("submit") && html`<${RetryStep} run=${run} />`;
  return html`<div class="pad row failure">
    <div class="grow">
      <a href=${link("runs", step.run_id)}><strong>${step.name}</strong></a> <${Sentence} text=${step.error ?? ""} />
      <${Cause} of=${printed} />
    </div>
    ${retry}
  </div>`;
}

function FailedItems({ run, step, listed }) {
  const failed = step.counts.failed ?? 0;
  const all = link("runs", run.id, { step: step.name, state: "failed" });
  const filter = { state: "failed", limit: MAX_ITEMS };
  return html`<div class="failure">
    <p class="pad">
      <a href=${all}><strong>${step.name}</strong></a>
      ${" "}<${Sentence} text=${step.error ?? `${count(failed, "item")} failed so far.`} />
      ${listed && failed > MAX_ITEMS && html` These are ${MAX_ITEMS} of them. <a href=${all}>Show all</a>`}
    </p>
    ${listed && failed > 0 && html`<${Items} run=${run} step=${step} filter=${filter} />`}
  </div>`;
}

/** A step that failed only because another did is left out. The items of `opened` are listed elsewhere. */
export function Failures({ run, steps, opened }) {
  const failed = (step) => (step.state === "failed" || step.counts.failed) && step.reason !== "dependency";
  const found = steps.data?.items.filter(failed) ?? [];
  const draw = (step) =>
    step.run_id
      ? html`<${FailedStep} key=${step.run_id} step=${step} />`
      : html`<${FailedItems} key=${step.name} run=${run} step=${step} listed=${step.name !== opened} />`;
  const more = found.length > MAX_FAILURES && html`<span class="muted">${MAX_FAILURES} of ${found.length} steps</span>`;
  const shown = found.slice(0, MAX_FAILURES);
  return shown.length > 0 && html`<${Card} title="What failed" aside=${more}>${shown.map(draw)}<//>`;
}

const Summary = ({ run }) => html`
  <p>Of the workflow <a href=${link("runs", run.id)}>${title(run)}</a></p>
  <${Inputs} run=${run} />
  <${Failures} run=${run} steps=${useSteps(run)} />
  <${Files} run=${run} limit=${10} />
`;

/** That of the workflow to which the gate `id` belongs. */
export function GateSummary({ id }) {
  const gate = useQuery(may("read") && `/runs/${id}`, 0).data;
  const workflow = useQuery(gate?.parent_id && `/runs/${gate.parent_id}`, 0).data;
  return workflow && html`<${Summary} run=${workflow} />`;
}
