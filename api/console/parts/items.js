// The runs of a fan-out, each by the values of its item.

import { causeOf, plain, took } from "../format.js";
import { may } from "../identity.js";
import { asText, isMapping } from "../json.js";
import { link } from "../router.js";
import { html } from "../ui.js";
import { Empty } from "./basics.js";
import { RetryStep } from "./run-actions.js";
import { RunList, RunState } from "./run-list.js";

const MAX_VALUE = 120;

const shortened = (text) => plain(text.length > MAX_VALUE ? `${text.slice(0, MAX_VALUE)}…` : text);
const pair = ([name, value]) => html`<span><small class="muted">${name}</small> ${shortened(asText(value))} </span>`;

/** All of its fields, since rows of a file may differ only in the last. An item that is very long is not listed. */
const valuesOf = ({ item, id }) =>
  isMapping(item) ? Object.entries(item).map(pair) : item == null ? id : shortened(asText(item));

export const Cause = ({ of }) => of && html`<p class="cause mono muted">${plain(of)}</p>`;

const COLUMNS = {
  State: ["tight status", (run) => html`<${RunState} run=${run} />`],
  Item: [
    "main",
    (run) => html`
      <a class="whole values" href=${link("runs", run.id)}>${valuesOf(run)}</a>
      <${Cause} of=${causeOf(run)} />
    `,
  ],
  Took: ["tight extra figure", took],
  "": ["tight act", (run) => run.state === "failed" && may("submit") && html`<${RetryStep} run=${run} />`],
};

/** `filter` narrows them, as for `RunList`. */
export const Items = ({ run, step, filter, cursor }) => html`<${RunList}
  filter=${{ parent_id: run.id, name: step.name, ...filter }}
  columns=${COLUMNS}
  cursor=${cursor}
  empty=${html`<${Empty} title="No such items" />`}
/>`;
