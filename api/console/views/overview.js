import { withQuery } from "../api.js";
import { compact, count, number } from "../format.js";
import { useQuery } from "../hooks.js";
import { approvalCards } from "../parts/approval.js";
import { Card, Choice, Empty, Heading, Loaded, Sentence } from "../parts/basics.js";
import { Chart } from "../parts/chart.js";
import { RunList } from "../parts/run-list.js";
import { link } from "../router.js";
import { Slot } from "../slots.js";
import { html } from "../ui.js";

const SPANS = ["10m", "1h", "6h", "24h", "7d"].map((span) => [span, span]);
const WAITS = {
  "no-worker": "a capable worker",
  dependency: "other runs to end",
  limit: "room under a limit",
  retry: "the next attempt",
  "session-busy": "a turn in a session",
  approval: "a person",
  job: "a background job",
  child: "a subagent or a step",
  sleep: "the clock",
  budget: "more tokens or money",
  "worker-lost": "a lost worker to return",
};

const sum = (values) => values.reduce((total, value) => total + value, 0);

function Troubles({ status }) {
  const troubles = [
    !status.workers && "No worker is running, so nothing starts. Start one with `seams worker`.",
    !status.schedulers &&
      "No scheduler is running, so schedules, timers and these charts stand still. Start one with `seams scheduler`.",
    !status.broker_reachable && `The broker at ${status.broker} cannot be reached.`,
  ];
  return troubles.filter(Boolean).map((text) => html`<p class="notice warn"><${Sentence} text=${text} /></p>`);
}

function Tiles({ stats, workers = [], span }) {
  const capped = (value) => (value >= stats.cap ? `${compact(stats.cap)}+` : number(value));
  const [succeeded, failed] = ["succeeded", "failed"].map((state) => sum(stats.points.map((point) => point[state])));
  const slots = sum(workers.map((worker) => worker.job_slots + worker.turn_slots));
  const share = succeeded + failed ? `${((100 * failed) / (succeeded + failed)).toFixed(1)}% in ${span}` : `in ${span}`;
  const tile = (state, tone, value, note) => html`<a class="card tile" href=${link("runs", null, { state })}>
    <span><i class=${tone} />${state}</span><strong>${value}</strong><small>${note}</small>
  </a>`;
  return html`<div class="tiles">
    ${tile("running", "busy", capped(stats.running), `${count(slots, "slot")} on ${count(workers.length, "worker")}`)}
    ${tile("queued", "next", capped(stats.queued), "for a free slot")}
    ${tile("waiting", "warn", capped(sum(Object.values(stats.waiting))), "holding no slot")}
    ${tile("failed", "bad", number(failed), share)}
  </div>`;
}

function Waits({ stats: { waiting, cap } }) {
  const reasons = Object.entries(waiting).sort((one, other) => other[1] - one[1]);
  const row = ([reason, runs]) => html`<li>
    <a href=${link("runs", null, { state: "waiting", reason })}>
      <b>${number(runs)}${runs >= cap && "+"}</b><span class="grow">for ${WAITS[reason] ?? reason}</span>
      <code>${reason}</code>
    </a>
  </li>`;
  return html`<${Card} title="What waits, and why">
    ${reasons.length ? html`<ul class="waits">${reasons.map(row)}</ul>` : html`<${Empty} title="Nothing waits" />`}
  <//>`;
}

export function Overview({ query: { span = "1h" } }) {
  const stats = useQuery(withQuery("/stats", { span }), 3000);
  const status = useQuery("/status", 15_000).data;
  const workers = useQuery("/workers", 5000).data?.items;
  const approvals = useQuery("/approvals?limit=3").data;
  const none = html`<${Empty} title="No runs yet">Try <code>seams run -- echo hello</code><//>`;
  return html`
    <${Heading} title="Overview"><${Choice} name="span" label="Span of time" value=${span} options=${SPANS} /><//>
    ${status && html`<${Troubles} status=${status} />`}
    <${Loaded} query=${stats}>
      ${(stats) => html`
        <${Tiles} stats=${stats} workers=${workers} span=${span} />
        ${approvalCards(approvals?.items)}
        ${approvals?.cursor && html`<a href=${link("approvals")}>More approvals wait</a>`}
        <div class="halves">
          <${Chart} title="Throughput" stats=${stats} series=${["succeeded", "failed", "cancelled"]} />
          <${Chart} title="Queue depth" stats=${stats} series=${["running", "queued", "waiting"]} level />
          <${Chart} title="Failures" stats=${stats} series=${["failed"]} />
          <${Waits} stats=${stats} />
        </div>
        <${Slot} name="overview.panel" props=${{ stats }} />
        <${Card} title="Latest runs" aside=${html`<a href=${link("runs")}>All runs</a>`}>
          <${RunList} filter=${{ limit: 8 }} empty=${none} />
        <//>
      `}
    <//>
  `;
}
