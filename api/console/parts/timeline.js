// A Python workflow's calls in their order, the line at which it waits, and the means to send it a signal.

import { api, withQuery } from "../api.js";
import { duration, isOver, plain } from "../format.js";
import { useQuery } from "../hooks.js";
import { may } from "../identity.js";
import { link } from "../router.js";
import { html } from "../ui.js";
import { Card, Empty, Listing, Time, toneOf } from "./basics.js";
import { Form } from "./form.js";
import { Cause } from "./items.js";
import { announce } from "./notice.js";
import { RunState } from "./run-list.js";

const endOf = (run) => new Date(run.finished_at ?? Date.now());

/** Where a call's run lies within the life of the workflow. A call without a run of its own has no times. */
function Span({ call, run }) {
  if (!call.created_at || call.kept) return null;
  const start = new Date(run.created_at);
  const share = (time) => Math.min(100, Math.max(0, (100 * (time - start)) / (endOf(run) - start)));
  const [from, to] = [share(new Date(call.created_at)), share(endOf(call))];
  const bar = { left: `min(${from}%, 100% - 3px)`, width: `${to - from}%` };
  return html`<span class="span"><i class=${toneOf(call.state)} style=${bar} /></span>`;
}

function describe(call) {
  const label = plain(call.label);
  return html`
    <div class="row">
      ${
        call.run_id
          ? html`<a class="whole mono clip" href=${link("runs", call.run_id)}>${label}</a>`
          : html`<span class="mono clip">${label}</span>`
      }
      ${call.kept && html`<span class="tags"><span>kept</span></span>`}
    </div>
    <p class="muted mono clip">${call.line}${call.value && ` → ${plain(call.value)}`}</p>
    <${Cause} of=${call.error} />
  `;
}

const lasted = (call) =>
  call.created_at
    ? duration((endOf(call) - new Date(call.created_at)) / 1000)
    : !isOver(call) && call.deadline && html`ends <${Time} at=${call.deadline} />`;

export function Timeline({ run, query: { cursor = "" } }) {
  const pace = ({ items }) => (isOver(run) && items.every(isOver) ? 0 : 1000);
  const { data, error } = useQuery(withQuery(`/runs/${run.id}/calls`, { cursor, limit: 100 }), pace);
  const columns = {
    "#": ["tight extra figure muted", (call) => call.number + 1],
    State: ["tight status", (call) => html`<${RunState} run=${call} />`],
    Call: ["main", describe],
    When: ["tight extra", (call) => html`<${Span} call=${call} run=${run} />`],
    Took: ["tight figure muted", lasted],
  };
  const inOrder = { error, data: data && { ...data, items: data.items.toReversed() } };
  const waiting = run.waits_at && html`<span class="verbatim">Waits at <code>${plain(run.waits_at)}</code></span>`;
  return html`<${Card} title="Calls" aside=${waiting}>
    <${Listing} query=${inOrder} columns=${columns} cursor=${cursor} empty=${html`<${Empty} title="None yet" />`} />
  <//>`;
}

const SIGNAL = [
  { name: "name", label: "Name of the signal", required: true, about: /cannot name a signal/ },
  { name: "value", label: "Value", type: "json", hint: 'As JSON, like true, "text" or {"ok": true}.' },
];

/** It is unfolded, and has the name filled in, while the workflow waits for one. */
export function Signal({ run }) {
  if (isOver(run) || !may("submit")) return null;
  const awaited = /, for receive\('(.*)'\)$/.exec(run.waits_at ?? "")?.[1];
  async function send({ name, value }) {
    await api("POST", `/runs/${run.id}/signals/${encodeURIComponent(name)}`, value);
    announce(`Sent the signal ${name}.`, "good");
  }
  return html`<details class="card fold signal" open=${Boolean(awaited)}>
    <summary>Send a signal</summary>
    <${Form}
      key=${awaited}
      id="signal ${run.id}"
      fields=${SIGNAL}
      initial=${{ name: awaited }}
      submit=${send}
      label="Send"
    />
  </details>`;
}
