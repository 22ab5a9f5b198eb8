// A workflow's steps as a graph. A fan-out is one node with counts, which opens into a list of its runs.

import { commandLine, isOver, number } from "../format.js";
import { changed, link } from "../router.js";
import { html } from "../ui.js";
import { Card, Choice, Loaded, Search, State, toneOf } from "./basics.js";
import { Icon } from "./icons.js";
import { Items } from "./items.js";
import { NODE, layOut } from "./layout.js";
import { Failures, useSteps } from "./workflow-summary.js";

const ICONS = { run: "job", ask: "turn", approve: "gate", sleep: "warn" };
const ORDER = ["succeeded", "failed", "cancelled", "skipped", "running", "queued", "waiting"];

const countsOf = (step) => ORDER.filter((state) => step.counts?.[state]).map((state) => [state, step.counts[state]]);
const totalOf = (step) => countsOf(step).reduce((total, [, runs]) => total + runs, 0);
// A step that only awaits its turn is not one that needs a look.
const stateOf = (step) => (step.state === "waiting" && step.reason === "dependency" ? "to come" : step.state);

const Counts = ({ step }) => html`
  <span class="counts">
    ${countsOf(step).map(
      ([state, runs]) => html`<span class="state ${toneOf(state)}" title=${state} aria-label="${runs} ${state}">
        <${Icon} name=${toneOf(state)} />${number(runs)}
      </span>`,
    )}
  </span>
  <span class="meter">
    ${countsOf(step).map(([state, runs]) => html`<i class=${toneOf(state)} style=${{ flex: runs }} />`)}
  </span>
`;

/** A step of a kept workflow has no state, and shows what it does. */
function Progress({ step }) {
  const state = stateOf(step);
  if (state) return html`<${State} state=${state} reason=${state !== "to come" && step.reason} />`;
  const does = String(commandLine(step[step.kind]));
  return html`<span class="clip muted ${step.kind === "run" ? "mono" : ""}" title=${does}>${does}</span>`;
}

function Node({ step, x, y, chosen }) {
  const [state, folded] = [stateOf(step), step.for_each && totalOf(step) > 0];
  const href = folded
    ? changed({ step: chosen ? null : step.name, state: null, q: null })
    : step.run_id && link("runs", step.run_id);
  const box = { left: `${x}px`, top: `${y}px`, width: `${NODE.width}px`, height: `${NODE.height}px` };
  return html`<a
    class="node is-${toneOf(state)} ${step.for_each ? "many" : ""}"
    style=${box}
    href=${href}
    aria-current=${chosen || null}
  >
    <span class="row">
      <span class="muted" title=${step.kind}><${Icon} name=${ICONS[step.kind]} /></span>
      <strong class="clip grow" title=${step.name}>${step.name}</strong>
      <small class="muted">
        ${folded ? `×${number(totalOf(step))}` : step.if !== "success" && step.if && `if ${step.if}`}
      </small>
    </span>
    ${folded ? html`<${Counts} step=${step} />` : html`<${Progress} step=${step} />`}
  </a>`;
}

export function Graph({ steps, chosen }) {
  const { nodes, edges, width, height } = layOut(steps);
  const edge = ({ path, from, to }) =>
    html`<path d=${path} class=${to.state === "running" ? "live" : from.state && isOver(from) ? "passed" : ""} />`;
  return html`<div class="graph" tabindex="0" role="group" aria-label="Steps">
    <div style=${{ width: `${width}px`, height: `${height}px` }}>
      <svg width=${width} height=${height} aria-hidden="true">${edges.map(edge)}</svg>
      ${nodes.map(
        ({ step, x, y }) =>
          html`<${Node} key=${step.name} step=${step} x=${x} y=${y} chosen=${step.name === chosen} />`,
      )}
    </div>
  </div>`;
}

function Opened({ run, step, query: { state = "", q = "", cursor = "" } }) {
  const options = [
    ["", "all"],
    ...countsOf(step).map(([state, runs]) => [state, html`${state} <small>${number(runs)}</small>`]),
  ];
  const filters = html`<div class="filters">
    <${Search} label="Search the items" value=${q} />
    <${Choice} name="state" label="State" value=${state} options=${options} />
  </div>`;
  return html`<${Card} title=${`Items of ${step.name}`} aside=${filters}>
    <${Items} run=${run} step=${step} filter=${{ state, q }} cursor=${cursor} />
  <//>`;
}

export function Steps({ run, query }) {
  const steps = useSteps(run);
  const chosen = steps.data?.items.find(({ name }) => name === query.step);
  return html`
    <${Failures} run=${run} steps=${steps} opened=${query.step} />
    <${Card} title="Steps" aside=${html`<a href=${link("runs", null, { parent_id: run.id })}>As a list</a>`}>
      <${Loaded} query=${steps}>${({ items }) => html`<${Graph} steps=${items} chosen=${query.step} />`}<//>
    <//>
    ${chosen && html`<${Opened} run=${run} step=${chosen} query=${query} />`}
  `;
}
