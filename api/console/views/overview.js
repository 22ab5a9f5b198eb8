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
  signal: "a signal",
  budget: "more tokens or money",
  "worker-lost": "a lost worker to return",
};

const sum = (values) => values.reduce((total, value) => total + value, 0);

/** Of the workers that take new runs. `kind` is "job" or "turn". */
function slotsOf(workers, kind) {
  const open = workers.filter((worker) => !worker.draining);
  const all = sum(open.map((worker) => worker[`${kind}_slots`]));
  return { all, free: sum(open.map((worker) => Math.max(0, worker[`${kind}_slots`] - worker[`${kind}s`]))) };
}

function Troubles({ status, workers }) {
  const full = (kind, { all, free } = slotsOf(workers, kind)) =>
    all > 0 && !free && `Every ${kind} slot is taken, so further ${kind}s wait in the queue.`;
  const troubles = [
    !workers.length && "No worker is running, so nothing starts. Start one with `seams worker`.",
    workers.length > 0 &&
      workers.every((worker) => worker.draining) &&
      "Every worker is draining, so nothing new starts. Restart one, or start another with `seams worker`.",
    full("job"),
    full("turn"),
    !status.schedulers &&
      "No scheduler is running, so schedules and timers stand still. Start one with `seams scheduler`.",
    !status.broker_reachable && `The broker at ${status.broker} cannot be reached.`,
  ];
  return troubles.filter(Boolean).map((text) => html`<p class="notice warn"><${Sentence} text=${text} /></p>`);
}

function Tiles({ stats, workers = [], span }) {
  const capped = (value) => (value >= stats.cap ? `${compact(stats.cap)}+` : number(value));
  const [succeeded, failed] = ["succeeded", "failed"].map((state) => sum(stats.points.map((point) => point[state])));
  const [jobs, draining] = [slotsOf(workers, "job"), workers.filter((worker) => worker.draining).length];
  const aside = draining ? `, ${count(draining, "worker")} draining` : "";
  const slots = `${number(jobs.free)} of ${count(jobs.all, "job slot")} free${aside}`;
  const share = succeeded + failed ? `${((100 * failed) / (succeeded + failed)).toFixed(1)}% in ${span}` : `in ${span}`;
  const tile = (state, tone, value, note, filter) =>
    html`<a class="card tile" href=${link("runs", null, { state, ...filter })}>
      <span><i class=${tone} />${state}</span><strong>${value}</strong><small>${note}</small>
    </a>`;
  return html`<div class="tiles">
    ${tile("running", "busy", capped(stats.running), slots)}
    ${tile("queued", "next", capped(stats.queued), "for a free slot")}
    ${tile("waiting", "warn", capped(sum(Object.values(stats.waiting))), "holding no slot")}
    ${tile("failed", "bad", number(failed), share, { ended_since: stats.points[0].time })}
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
  const workers = useQuery("/workers?brief=true", 3000).data?.items;
  const approvals = useQuery("/approvals?limit=3").data;
  const none = html`<${Empty} title="No runs yet">Try <code>seams run -- echo hello</code><//>`;
  return html`
    <${Heading} title="Overview"><${Choice} name="span" label="Span of time" value=${span} options=${SPANS} /><//>
    ${status && workers && html`<${Troubles} status=${status} workers=${workers} />`}
    <${Loaded} query=${stats}>
      ${(stats) => html`
        <${Tiles} stats=${stats} workers=${workers} span=${span} />
        ${approvalCards(approvals?.items, { folded: true })}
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
