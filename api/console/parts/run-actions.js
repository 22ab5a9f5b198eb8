// Cancelling and retrying: one run, or a selection.

import { api, withQuery } from "../api.js";
import { count, isOver, shortId, title } from "../format.js";
import { useQuery } from "../hooks.js";
import { go, link } from "../router.js";
import { html } from "../ui.js";
import { Action } from "./action.js";
import { announce } from "./notice.js";

const RETRIABLE = ["job", "turn", "workflow"];
const AGAIN = "Its workflow takes up the result, and the steps after it run again, also those that have run.";
const ALONE = "Its Python workflow does not take up the result. To have that go on, retry the workflow.";
const EACH = "This runs again each selected run that has ended. The workflow of a step or an item goes on after it.";
const COVERED = "A workflow is retried once, and that runs its failed steps and items.";
const TWICE = "The command may still be running on a worker that was lost, so a retry could run beside it.";

const mayCancel = (run) => !isOver(run) && !run.cancelled_by;
const mayRetry = (run) => isOver(run) && RETRIABLE.includes(run.kind);
const byAge = (one, other) => new Date(one.created_at) - new Date(other.created_at);
const retry = (run, query = {}) => api("POST", withQuery(`/runs/${run.id}/retry`, query));

/** For a failed step or item, on a page of its workflow. If that has ended, its retry is opened. */
export function RetryStep({ run }) {
  async function act() {
    const { parent_id: workflow } = await retry(run, { in_workflow: true });
    if (workflow !== run.parent_id) go(link("runs", workflow));
  }
  const warning = `This runs “${title(run).slice(0, 100)}” again. ${AGAIN}`;
  return html`<${Action} act=${act} confirm="Retry in the workflow" warning=${warning}>Retry<//>`;
}

async function cancel(run) {
  const { state } = await api("POST", `/runs/${run.id}/cancel`);
  if (isOver({ state }) && state !== "cancelled") throw new Error(`It had already ended: ${state}.`);
}

/** Both buttons are always there, so that neither takes the other's place when the run ends. */
export function RunActions({ run }) {
  const parent = useQuery(run.parent_id && `/runs/${run.parent_id}`, 0).data;
  const isStep = run.state !== "succeeded" && parent?.kind === "workflow" && !parent.function;
  const isCall = parent?.kind === "workflow" && Boolean(parent.function);
  const label = isStep ? "Retry in the workflow" : isCall && "Retry alone";
  return html`
    <${Action}
      act=${async () => go(link("runs", (await retry(run, { in_workflow: isStep })).id))}
      disabled=${!mayRetry(run) || (run.parent_id && !parent)}
      confirm=${run.may_still_run ? "Retry anyway" : label}
      warning=${[run.may_still_run && TWICE, isStep && AGAIN, isCall && ALONE].filter(Boolean).join(" ")}
    >Retry<//>
    <${Action}
      act=${() => cancel(run)}
      disabled=${!mayCancel(run)}
      confirm="Really cancel?"
      warning="This ends “${title(run).slice(0, 100)}”, with its processes and its children."
    >Cancel<//>
  `;
}

/** `done` is told of each run for which it worked. */
export function SelectionActions({ runs, done }) {
  const ended = runs.filter(mayRetry);
  // A workflow's retry does the work of its failed runs, and of the workflow that it repeats.
  const covers = (other, run) => other.kind === "workflow" && (run.parent_id === other.id || other.retry_of === run.id);
  const within = (other) => ended.filter((run) => covers(other, run)).flatMap((run) => [run, ...within(run)]);
  const covered = ended.filter((run) => ended.some((other) => covers(other, run)));
  const [open, over] = [runs.filter(mayCancel), ended.filter((run) => !covered.includes(run))];
  const each = (chosen, act, verb) => async () => {
    const [failures, warnings] = [[], []];
    for (const run of chosen)
      await act(run).then(
        (answer) => {
          warnings.push(...(answer?.warnings ?? []).map((text) => `${shortId(run.id)}: ${text}`));
          [run, ...within(run)].forEach(done);
        },
        (error) => failures.push(`${shortId(run.id)}: ${error.message}`),
      );
    const part = failures.length ? `${chosen.length - failures.length} of ` : "";
    const total = `${verb} ${part}${count(chosen.length, "run")}.`;
    announce([total, ...failures, ...warnings].join("\n"), failures.length ? "bad" : warnings.length ? "warn" : "good");
  };
  return html`
    <${Action}
      act=${each(over.toSorted(byAge), retry, "Retried")}
      disabled=${!over.length}
      confirm="Retry ${count(over.length, "run")}"
      warning=${[EACH, covered.length > 0 && COVERED, ended.some((run) => run.may_still_run) && TWICE]
        .filter(Boolean)
        .join(" ")}
    >Retry<//>
    <${Action}
      act=${each(open, cancel, "Cancelled")}
      disabled=${!open.length}
      confirm="Cancel ${count(open.length, "run")}"
      warning="This ends each selected run that is still open, with its processes and its children."
    >Cancel<//>
  `;
}
