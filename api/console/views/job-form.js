// A new job, from nothing or from the options of another.

import { api } from "../api.js";
import { useQuery } from "../hooks.js";
import { Heading, Loaded } from "../parts/basics.js";
import { Form } from "../parts/form.js";
import { JOB, withVariables } from "../parts/option-fields.js";
import { go, link } from "../router.js";
import { html } from "../ui.js";

const openRun = (run) => go(link("runs", run.id));

function Again({ id }) {
  const path = `/runs/${encodeURIComponent(id)}`;
  const submit = (_, changes) => api("POST", `${path}/rerun`, changes).then(openRun);
  const crumbs = html`<a href=${link("runs")}>Runs</a><span class="mono">${id}</span>`;
  return html`
    <${Heading} title="Edit and run again" above=${crumbs} />
    <p class="muted">This starts a new job. What you do not change stays, also the options that are not shown.</p>
    <${Loaded} query=${useQuery(`${path}/options`, 0)}>
      ${({ options, variables }) => html`<${Form}
        id="job ${id}"
        fields=${JOB}
        initial=${withVariables(options, variables)}
        submit=${submit}
        label="Start"
        back=${link("runs", id)}
      />`}
    <//>
  `;
}

export function JobForm({ id }) {
  if (id) return html`<${Again} id=${id} />`;
  const submit = (values) => api("POST", "/jobs", values).then(openRun);
  return html`
    <${Heading} title="New job" above=${html`<a href=${link("runs")}>Runs</a>`} />
    <${Form} id="job" fields=${JOB} submit=${submit} label="Start" back=${link("runs")} />
  `;
}
