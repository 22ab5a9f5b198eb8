// What a run was asked to do, and what is known of how it went.

import { bytes, dollars, duration, moment, tokens, took } from "../format.js";
import { useQuery } from "../hooks.js";
import { link } from "../router.js";
import { html } from "../ui.js";
import { Facts, Ref, Tags } from "./basics.js";

function folderOf(run, { cwd, workspace }) {
  if (cwd?.startsWith("/")) return html`<code>${cwd}</code>`;
  if (run.kind !== "job" && run.kind !== "turn" && !workspace) return null;
  const root = !workspace ? "Its own" : workspace.startsWith("ses_") ? "Its session's" : `The workspace ${workspace}`;
  return cwd ? html`${root}, in <code>${cwd}</code>` : root;
}

const listed = (words = []) => words.length > 0 && html`<${Tags} tags=${words} />`;
const usedAndAsked = (used, asked) =>
  [used && `${used} used`, asked && `${asked} asked for`].filter(Boolean).join(", ");

function askedOf(run, { options, variables }) {
  return {
    Folder: folderOf(run, options),
    Volume: options.volume,
    Repository: options.repo && [options.repo, options.ref].filter(Boolean).join(" at "),
    Labels: listed(Object.entries(options.labels ?? {}).map((pair) => pair.join("="))),
    Timeout: options.timeout ? duration(options.timeout, 4) : run.kind === "job" && "None",
    Retries: options.retries,
    Limits: listed(options.limits),
    Variables: variables.length > 0 && variables.slice(0, 20).join(", ") + (variables.length > 20 ? ", …" : ""),
    Secrets: options.secrets?.join(", "),
    Sandbox: options.sandbox,
  };
}

const resourcesOf = (run, { cpus, memory, gpus }) => ({
  Processors: usedAndAsked(run.cpu_time != null && `${run.cpu_time.toFixed(2)}s of time`, cpus),
  Memory: usedAndAsked(run.peak_memory && bytes(run.peak_memory), memory && bytes(memory)),
  GPUs: usedAndAsked(null, gpus),
});

export function RunFacts({ run }) {
  const asked = useQuery(`/runs/${run.id}/options`, run.started_at ? 0 : 5000).data;
  const ref = (page, id) => id && html`<${Ref} page=${page} id=${id} />`;
  const alike = (name, value) => value && html`<a href=${link("runs", null, { [name]: value })}>${value}</a>`;
  const facts = {
    Function: run.function,
    Created: moment(run.created_at),
    Took: took(run),
    Worker: alike("worker", run.worker),
    Provider: run.provider,
    Commit: run.commit && html`<code title=${run.commit}>${run.commit.slice(0, 12)}</code>`,
    "Exit code": run.exit_code,
    Signal: run.signal,
    Attempt: run.attempt > 1 && run.attempt,
    Priority: run.priority || null,
    Tokens: run.usage?.input_tokens > 0 && tokens(run.usage),
    Cost: run.usage?.cost > 0 && dollars(run.usage.cost),
    "Submitted by": alike("submitted_by", run.submitted_by),
    "Cancelled by": run.cancelled_by,
    Parent: ref("runs", run.parent_id),
    "Retry of": ref("runs", run.retry_of),
    "Kept from": ref("runs", run.kept_from),
    Schedule: ref("schedules", run.schedule_id),
    Due: run.due_at && moment(run.due_at),
    Tags: run.tags.length > 0 && html`<span class="row wrap">${run.tags.map((tag) => alike("tag", tag))}</span>`,
    ...(asked && askedOf(run, asked)),
    Snapshot: run.folder_note,
    ...resourcesOf(run, asked?.options ?? {}),
  };
  return html`<${Facts} of=${facts} />`;
}
