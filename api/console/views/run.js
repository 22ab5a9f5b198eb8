import { bytes, commandLine, isOver, plain, title, took } from "../format.js";
import { useQuery } from "../hooks.js";
import { may } from "../identity.js";
import { approvalCards } from "../parts/approval.js";
import { Card, Choice, Heading, Loaded, Sentence, State, Table, Time } from "../parts/basics.js";
import { Changes } from "../parts/changes.js";
import { Files } from "../parts/files.js";
import { Steps } from "../parts/graph.js";
import { Log } from "../parts/log.js";
import { Markdown } from "../parts/markdown.js";
import { RunActions } from "../parts/run-actions.js";
import { RunFacts } from "../parts/run-facts.js";
import { RunState } from "../parts/run-list.js";
import { Signal, Timeline } from "../parts/timeline.js";
import { GateSummary, Inputs } from "../parts/workflow-summary.js";
import { changed, link } from "../router.js";
import { Slot } from "../slots.js";
import { html, useMemo, useState } from "../ui.js";

const ANOTHER_LOG = { at: null, grep: null, line: null, from: null };

function Controls({ run }) {
  const editable = may("submit") && run.kind === "job" && !run.function;
  return html`
    ${run.session_id && html`<a class="button" href=${link("sessions", run.session_id)}>Open the session</a>`}
    ${editable && html`<a class="button" href=${link("job-form", run.id)}>Edit and run again</a>`}
    ${may("submit") && html`<${RunActions} run=${run} />`}
  `;
}

function Why({ why: { run, summary, workers } }) {
  const goesWell = run.state === "running" && !run.cancelled_by && !run.model_trouble;
  if (run.state === "succeeded" || run.reason === "exit" || goesWell) return null;
  const declined = workers.filter((each) => !each.capable);
  return html`<div class="notice ${run.state === "failed" ? "bad" : isOver(run) && !run.may_still_run ? "" : "warn"}">
    <p><${Sentence} text=${summary} /></p>
    ${declined.map((each) => html`<p><strong>${each.worker}</strong>: ${each.reasons.join("; ")}</p>`)}
  </div>`;
}

function Output({ run, query }) {
  const attempts = useQuery(run.attempt > 1 && `/runs/${run.id}/attempts`, isOver(run) ? 0 : 2000).data?.items ?? [];
  const earlier = attempts.filter((each) => each.attempt < run.attempt);
  const attempt = earlier.find((each) => String(each.attempt) === query.attempt) ?? run;
  const sizeOf = (stream) => attempt[stream]?.bytes ?? 0;
  const [hadFailed] = useState(run.state === "failed");
  // Chosen when the first output is seen, and not again: the stream must not change under its reader.
  const usual = useMemo(
    () => (sizeOf("stderr") && (hadFailed || !sizeOf("stdout")) ? "stderr" : "stdout"),
    [attempt.attempt, sizeOf("stdout") + sizeOf("stderr") > 0],
  );
  const stream = query.stream ?? usual;
  const source = {
    path: `/runs/${run.id}/output`,
    query: { stream, attempt: attempt.attempt },
    size: sizeOf(stream),
    live: attempt === run && !isOver(run),
  };
  const streams = ["stdout", "stderr"].map((each) => [each, html`${each} <small>${bytes(sizeOf(each))}</small>`]);
  // The run's own start is that of its first attempt.
  const latest = { ...run, started_at: null };
  const columns = {
    Attempt: [
      "tight",
      (each) =>
        html`<a class="whole" href=${changed({ ...ANOTHER_LOG, attempt: each !== latest && each.attempt })}>
          Attempt ${each.attempt}
        </a>`,
    ],
    State: ["main", (each) => html`<${RunState} run=${{ state: "failed", ...each }} />`],
    Worker: ["tight extra muted", (each) => each.worker],
    Took: ["tight figure", took],
    Started: ["tight extra figure muted", (each) => html`<${Time} at=${each.started_at} />`],
  };
  return html`
    <${Log}
      source=${source}
      query=${query}
      name=${`${run.id}-${attempt.attempt}-${stream}.log`}
    >
      <${Choice} name="stream" label="Stream" value=${stream} options=${streams} resets=${ANOTHER_LOG} />
      ${run.attempt > 1 && html`<span class="muted">Attempt ${attempt.attempt} of ${run.attempt}</span>`}
    <//>
    ${
      earlier.length > 0 &&
      html`<${Card} title="Attempts"><${Table} columns=${columns} rows=${[latest, ...earlier.toReversed()]} /><//>`
    }
  `;
}

const Returned = ({ run }) => html`
  ${run.answer && html`<${Card} title="Answer"><div class="pad"><${Markdown} text=${run.answer} /></div><//>`}
  ${
    run.output != null &&
    html`<${Card} title="Output">
      <div class="pad"><pre class="code">${JSON.stringify(run.output, null, 2)}</pre></div>
    <//>`
  }
`;

const Traceback = ({ run }) =>
  run.traceback &&
  html`<${Card} title="Traceback"><div class="pad"><pre class="code">${plain(run.traceback)}</pre></div><//>`;

const Workflow = ({ run, query }) => html`
  <${Inputs} run=${run} />
  ${run.function && html`<${Signal} run=${run} />`}
  <${run.function ? Timeline : Steps} key=${isOver(run)} run=${run} query=${query} />
`;

const DELIVERIES = {
  State: ["tight status", (each) => html`<${State} state=${each.state} />`],
  Event: ["main", (each) => html`${each.type} to ${each.receiver} <span class="muted">${each.error}</span>`],
  Tries: ["tight figure", (each) => each.tries],
  Next: ["tight extra figure muted", (each) => html`<${Time} at=${each.next_at} />`],
};

function Webhooks({ run }) {
  const pace = ({ items }) => (items.some((each) => each.state === "pending") ? 1000 : 30_000);
  const rows = useQuery(`/runs/${run.id}/webhooks`, pace).data?.items;
  return rows?.length > 0 && html`<${Card} title="Webhooks"><${Table} columns=${DELIVERIES} rows=${rows} /><//>`;
}

function Details({ why, query }) {
  const { run } = why;
  const approvals = useQuery(!isOver(run) && run.kind !== "job" && `/approvals?run_id=${run.id}`).data?.items;
  const crumbs = html`<a href=${link("runs")}>Runs</a><span class="mono">${run.id}</span>`;
  return html`
    <${Heading} title=${title(run)} above=${crumbs} beside=${html`<${RunState} run=${run} />`}>
      <${Controls} run=${run} />
    <//>
    ${approvals?.length ? approvalCards(approvals, { brief: run.kind === "workflow" }) : html`<${Why} why=${why} />`}
    <${Card}>
      <div class="pad stack">
        ${run.command && html`<pre class="code prompt excerpt" tabindex="0">${plain(commandLine(run.command))}</pre>`}
        ${run.kind === "turn" && html`<p class="verbatim">${run.text}</p>`}
        <${RunFacts} run=${run} />
      </div>
    <//>
    <${Traceback} run=${run} />
    ${run.kind === "workflow" && html`<${Workflow} run=${run} query=${query} />`}
    ${run.kind === "gate" && approvals?.length !== 1 && html`<${GateSummary} id=${run.id} />`}
    ${(run.kind === "job" || run.function) && html`<${Output} run=${run} query=${query} />`}
    ${(run.kind === "turn" || run.function) && html`<${Returned} run=${run} />`}
    <${Files} run=${run} />
    <${Changes} key=${run.id} run=${run} />
    <${Webhooks} key=${run.state} run=${run} />
    <${Slot} name="run.panel" props=${{ run }} />
  `;
}

export function Run({ id, query }) {
  const why = useQuery(`/runs/${encodeURIComponent(id)}/why`, (why) =>
    !isOver(why.run) ? 1000 : why.run.may_still_run || why.run.state === "cancelled" ? 3000 : 30_000,
  );
  return html`<${Loaded} query=${why}>${(why) => html`<${Details} why=${why} query=${query} />`}<//>`;
}
