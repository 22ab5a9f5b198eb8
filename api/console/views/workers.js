import { api } from "../api.js";
import { count } from "../format.js";
import { useQuery } from "../hooks.js";
import { may } from "../identity.js";
import { Action } from "../parts/action.js";
import { Card, Empty, Facts, Heading, Listing, Loaded, Sentence, State, Table, Tags, Time } from "../parts/basics.js";
import { RunList } from "../parts/run-list.js";
import { link } from "../router.js";
import { html } from "../ui.js";

const flattened = (plugins) => plugins.flatMap((plugin) => [plugin, ...flattened(plugin.children)]);
const labelsOf = (worker) => Object.entries(worker.labels).map((pair) => pair.join("="));
const WorkerState = ({ worker }) => html`<${State} state=${worker.draining ? "draining" : "active"} />`;

const Slots = ({ used, of }) => html`<span class="slots">
  <span class="meter extra"><i class="busy" style=${{ width: `${Math.min(100, (100 * used) / (of || 1))}%` }} /></span>
  ${used} / ${of}
</span>`;

function Name({ worker }) {
  const failed = flattened(worker.plugins).filter(({ status }) => status === "failed").length;
  return html`<div class="row">
    <a class="whole clip" href=${link("workers", worker.name)}>${worker.name}</a>
    <span class="extra"><${Tags} tags=${labelsOf(worker)} /></span>
    ${failed > 0 && html`<small class="state bad extra">${count(failed, "plugin")} failed</small>`}
  </div>`;
}

const WORKERS = {
  State: ["tight status", (worker) => html`<${WorkerState} worker=${worker} />`],
  Worker: ["main", (worker) => html`<${Name} worker=${worker} />`],
  Jobs: ["tight", (worker) => html`<${Slots} used=${worker.jobs} of=${worker.job_slots} />`],
  Turns: ["tight", (worker) => html`<${Slots} used=${worker.turns} of=${worker.turn_slots} />`],
  Host: ["tight extra muted", (worker) => worker.host],
  Started: ["tight extra figure muted", (worker) => html`<${Time} at=${worker.started_at} />`],
};

const usable = (each) => html`<${State} state=${each.unavailable ? "unavailable" : "available"} />`;
const about = (each, ...facts) => html`<strong>${each.name}</strong>
  <p class="muted"><${Sentence} text=${each.unavailable ?? facts.filter(Boolean).join(" · ")} /></p>`;

const PROVIDERS = {
  Provider: ["main", (each) => about(each, each.shell, each.world, each.sandbox_mode, each.adoptable && "adoptable")],
  State: ["tight", usable],
};
const AGENTS = {
  Agent: ["main", (each) => html`${about(each, each.model, each.sandbox)}<${Tags} tags=${each.tools} />`],
  State: ["tight", usable],
};

function Plugin({ plugin: { id, plugin, status, reason, source, priority, config, children } }) {
  return html`<li>
    <details open=${Boolean(reason)}>
      <summary>
        <span class="grow clip"><strong>${id}</strong> <span class="muted mono">${plugin !== id && plugin}</span></span>
        <${State} state=${status} />
      </summary>
      <div class="stack">
        ${reason && html`<p><${Sentence} text=${reason} /></p>`}
        <${Facts} of=${{ From: source, Priority: priority }} />
        ${Object.keys(config).length > 0 && html`<pre class="code">${JSON.stringify(config, null, 2)}</pre>`}
      </div>
    </details>
    ${children.length > 0 && html`<${Tree} plugins=${children} />`}
  </li>`;
}

const Tree = ({ plugins }) =>
  html`<ul class="tree">${plugins.map((each) => html`<${Plugin} key=${each.id} plugin=${each} />`)}</ul>`;

const Runs = ({ name }) => html`
  <${Card} title="Latest runs" aside=${html`<a href=${link("runs", null, { worker: name })}>All its runs</a>`}>
    <${RunList} filter=${{ worker: name, limit: 10 }} empty=${html`<${Empty} title="It has run nothing" />`} />
  <//>
`;

const DRAINING = "The worker finishes what it runs, and takes nothing more until it is restarted.";

function Worker({ worker }) {
  const facts = {
    Jobs: html`<${Slots} used=${worker.jobs} of=${worker.job_slots} />`,
    Turns: html`<${Slots} used=${worker.turns} of=${worker.turn_slots} />`,
    Host: `${worker.host}, process ${worker.pid}`,
    Version: worker.version,
    Started: html`<${Time} at=${worker.started_at} />`,
    Volume: worker.volume,
    Labels: labelsOf(worker).join(", "),
    Secrets: worker.secrets.join(", "),
  };
  const routine = (plugin) => plugin.source === "built-in" && plugin.status === "active";
  const [builtin, others] = [worker.plugins.filter(routine), worker.plugins.filter((plugin) => !routine(plugin))];
  const drain = () => api("POST", `/workers/${worker.id}/drain`);
  return html`
    <${Heading}
      title=${worker.name}
      above=${html`<a href=${link("workers")}>Workers</a>`}
      beside=${html`<${WorkerState} worker=${worker} />`}
    >
      ${
        may("admin") &&
        !worker.draining &&
        html`<${Action} act=${drain} confirm="Drain until restarted?" warning=${DRAINING}>Drain<//>`
      }
    <//>
    <${Card}><div class="pad"><${Facts} of=${facts} /></div><//>
    <${Runs} name=${worker.name} />
    <div class="halves top">
      <div class="stack">
        <${Card}><${Table} columns=${PROVIDERS} rows=${worker.providers} /><//>
        <${Card}><${Table} columns=${AGENTS} rows=${worker.agents} /><//>
      </div>
      <${Card} title="Plugins">
        <${Tree} plugins=${others} />
        <details class="fold">
          <summary>${builtin.length} built in and active</summary>
          <${Tree} plugins=${builtin} />
        </details>
      <//>
    </div>
  `;
}

export function Workers({ id }) {
  const workers = useQuery(id ? `/workers?name=${encodeURIComponent(id)}` : "/workers?brief=true");
  if (id) {
    const gone = html`<${Empty} title="No live worker has this name">
      <a href=${link("workers")}>See those that are live</a>
    <//>`;
    return html`<${Loaded} query=${workers}>
      ${({ items }) => {
        const worker = items.find(({ name }) => name === id);
        return worker ? html`<${Worker} worker=${worker} />` : html`${gone}<${Runs} name=${id} />`;
      }}
    <//>`;
  }
  const empty = html`<${Empty} title="No worker is running">Start one with <code>seams worker</code><//>`;
  return html`
    <${Heading} title="Workers" />
    <${Card}><${Listing} query=${workers} columns=${WORKERS} empty=${empty} /><//>
  `;
}
