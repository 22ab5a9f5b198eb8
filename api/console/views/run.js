import { api, downloadUrl } from "../api.js";
import { bytes, commandLine, dollars, isOver, moment, plain, title, tokens, took } from "../format.js";
import { useQuery } from "../hooks.js";
import { may } from "../identity.js";
import { approvalCards } from "../parts/approval.js";
import {
  Action,
  Card,
  Choice,
  Empty,
  Facts,
  Heading,
  Listing,
  Loaded,
  Ref,
  Sentence,
  State,
  Table,
  Time,
} from "../parts/basics.js";
import { Changes } from "../parts/changes.js";
import { Steps } from "../parts/graph.js";
import { Log, spillId } from "../parts/log.js";
import { Markdown } from "../parts/markdown.js";
import { RunList, RunState } from "../parts/run-list.js";
import { changed, go, link } from "../router.js";
import { Slot } from "../slots.js";
import { html, useState } from "../ui.js";

const ANOTHER_LOG = { at: null, grep: null, line: null, from: null };
const RETRIABLE = ["job", "turn", "workflow"];

function Controls({ run }) {
  const retry = async () => go(link("runs", (await api("POST", `/runs/${run.id}/retry`)).id));
  const cancel = () => api("POST", `/runs/${run.id}/cancel`);
  return html`
    ${run.session_id && html`<a class="button" href=${link("sessions", run.session_id)}>Open the session</a>`}
    ${may("submit") && isOver(run) && RETRIABLE.includes(run.kind) && html`<${Action} act=${retry}>Retry<//>`}
    ${
      may("submit") &&
      !isOver(run) &&
      !run.cancelled_by &&
      html`<${Action} act=${cancel} confirm="Really cancel?">Cancel<//>`
    }
  `;
}

function Why({ why: { run, summary, workers } }) {
  if (run.state === "succeeded" || run.reason === "exit" || (run.state === "running" && !run.cancelled_by)) return null;
  const declined = workers.filter((each) => !each.capable);
  return html`<div class="notice ${run.state === "failed" ? "bad" : isOver(run) ? "" : "warn"}">
    <p><${Sentence} text=${summary} /></p>
    ${declined.map((each) => html`<p><strong>${each.worker}</strong>: ${each.reasons.join("; ")}</p>`)}
  </div>`;
}

function factsOf(run) {
  const ref = (page, id) => id && html`<${Ref} page=${page} id=${id} />`;
  const tagged = (tag) => html`<a href=${link("runs", null, { tag })}><code>${tag}</code></a>`;
  return {
    Function: run.function,
    "Waits at": run.waits_at,
    Created: moment(run.created_at),
    Took: took(run),
    Worker: run.worker,
    Provider: run.provider,
    Commit: run.commit && html`<code title=${run.commit}>${run.commit.slice(0, 12)}</code>`,
    Folder: run.folder_note,
    "Exit code": run.exit_code,
    Signal: run.signal,
    "Peak memory": run.peak_memory && bytes(run.peak_memory),
    "Processor time": run.cpu_time > 0 && `${run.cpu_time.toFixed(2)}s`,
    Attempt: run.attempt > 1 && run.attempt,
    Priority: run.priority || null,
    Tokens: run.usage?.input_tokens > 0 && tokens(run.usage),
    Cost: run.usage?.cost > 0 && dollars(run.usage.cost),
    "Submitted by": run.submitted_by,
    "Cancelled by": run.cancelled_by,
    Parent: ref("runs", run.parent_id),
    "Retry of": ref("runs", run.retry_of),
    "Kept from": ref("runs", run.kept_from),
    Schedule: ref("schedules", run.schedule_id),
    Due: run.due_at && moment(run.due_at),
    Tags: run.tags.length > 0 && html`<span class="row wrap">${run.tags.map(tagged)}</span>`,
  };
}

function Output({ run, query }) {
  const attempts = useQuery(run.attempt > 1 && `/runs/${run.id}/attempts`, isOver(run) ? 0 : 2000).data?.items ?? [];
  const earlier = attempts.filter((each) => each.attempt < run.attempt);
  const attempt = earlier.find((each) => String(each.attempt) === query.attempt) ?? run;
  const sizeOf = (stream) => attempt[stream]?.bytes ?? 0;
  const [hadFailed] = useState(run.state === "failed");
  const stream = query.stream ?? (sizeOf("stderr") && (hadFailed || !sizeOf("stdout")) ? "stderr" : "stdout");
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
      spill=${spillId(attempt[stream]?.locator)}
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

const Calls = ({ run, query: { cursor = "" } }) => html`
  <${Card} title="Calls">
    <${RunList} filter=${{ parent_id: run.id }} cursor=${cursor} empty=${html`<${Empty} title="None yet" />`} />
  <//>
`;

const FILES = {
  Path: [
    "main mono clip",
    (file) => (file.locator ? html`<a href=${link("spills", spillId(file.locator))}>${file.path}</a>` : file.path),
  ],
  Size: ["tight figure muted", (file) => bytes(file.bytes)],
  "": [
    "tight",
    ({ locator, path }) =>
      locator &&
      html`<a href=${downloadUrl(`/spills/${spillId(locator)}`)} download=${path.split("/").pop()}>Download</a>`,
  ],
};

function Files({ run, cursor = "" }) {
  const files = useQuery(isOver(run) && `/runs/${run.id}/files${cursor && `?cursor=${encodeURIComponent(cursor)}`}`, 0);
  const any = files.data?.items.length > 0 || files.error;
  return any && html`<${Card} title="Files"><${Listing} query=${files} columns=${FILES} cursor=${cursor} /><//>`;
}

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
    ${approvals?.length ? approvalCards(approvals) : html`<${Why} why=${why} />`}
    <${Card}>
      <div class="pad stack">
        ${run.command && html`<pre class="code prompt excerpt" tabindex="0">${plain(commandLine(run.command))}</pre>`}
        ${run.kind === "turn" && html`<p class="verbatim">${run.text}</p>`}
        <${Facts} of=${factsOf(run)} />
      </div>
    <//>
    ${(run.kind === "job" || run.function) && html`<${Output} run=${run} query=${query} />`}
    ${(run.kind === "turn" || run.function) && html`<${Returned} run=${run} />`}
    ${
      run.kind === "workflow"
        ? html`<${run.function ? Calls : Steps} run=${run} query=${query} />`
        : html`<${Files} run=${run} cursor=${query.cursor} />`
    }
    <${Changes} key=${run.id} run=${run} />
    <${Webhooks} key=${run.state} run=${run} />
    <${Slot} name="run.panel" props=${{ run }} />
  `;
}

export function Run({ id, query }) {
  const why = useQuery(`/runs/${encodeURIComponent(id)}/why`, (why) => (isOver(why.run) ? 30_000 : 1000));
  return html`<${Loaded} query=${why}>${(why) => html`<${Details} why=${why} query=${query} />`}<//>`;
}
