// What has come of a schedule's occurrences: in brief, and one by one with its pauses.

import { withQuery } from "../api.js";
import { causeOf, isOver, moment, plain, reasonOf, took } from "../format.js";
import { useQuery } from "../hooks.js";
import { link } from "../router.js";
import { html } from "../ui.js";
import { Empty, Listing, State, toneOf } from "./basics.js";
import { Icon } from "./icons.js";
import { Cause } from "./items.js";

const inWords = (run) => (reasonOf(run) ? `${run.state} (${reasonOf(run)})` : run.state);

function result(run) {
  const [tone, words] = [toneOf(run.state), inWords(run)];
  return html`<span class="state ${tone}" role="img" title=${words} aria-label=${words}>
    <${Icon} name=${tone} />
  </span>`;
}

/** The oldest comes first. */
export const Results = ({ recent }) => html`<span class="row results">${recent.toReversed().map(result)}</span>`;

/** A skip does not hide the failure before it. */
const endedAmong = (recent) => recent.filter((each) => isOver(each) && each.state !== "skipped");

export function Health({ schedule: { state, error, recent } }) {
  const failing = state === "active" && endedAmong(recent)[0]?.state === "failed";
  return html`<${State} state=${error ? "failed" : failing ? "failing" : state} />`;
}

/** What is wrong with its last runs, if anything is. */
export function Trouble({ recent }) {
  const ended = endedAmong(recent);
  const failures = ended.findIndex((each) => each.state !== "failed");
  const inARow = failures < 0 ? ended.length : failures;
  const stuck = recent.find((each) => each.reason === "no-worker");
  const worst = inARow ? ended[0] : (stuck ?? (recent[0]?.state === "skipped" && recent[0]));
  if (!worst) return null;
  const which = inARow > 1 ? `The last ${inARow} runs` : inARow ? "The last run" : stuck ? "A run is" : "The last was";
  return html`<p class="trouble ${inARow ? "bad" : "warn"}">
    ${which} ${inWords(worst)}${worst.cause ? `: ${plain(worst.cause)}` : ""}
  </p>`;
}

/** Those that fall within a page of runs, as rows like theirs. */
function pausesAmong({ items, cursor: older }, { pauses, state }, isFirst) {
  const [newest, oldest] = [items[0], items.at(-1)].map((run) => new Date(run?.created_at));
  const row = ({ paused_at: at, resumed_at: until }, index) => {
    const lasts = !index && state === "paused";
    const error = until || !lasts ? "Nothing ran until it was resumed." : "Nothing runs until it is resumed.";
    return { state: "paused", created_at: at, due_at: at, missed_until: until, error };
  };
  // One that began between two pages is shown on the later of them.
  const onThisPage = ({ created_at: at }) => (isFirst || new Date(at) <= newest) && (!older || new Date(at) > oldest);
  return pauses.map(row).filter(onThisPage);
}

function columnsIn(tz) {
  const due = (run) => [run.due_at, run.missed_until].filter(Boolean).map((time) => moment(time, tz));
  const when = (run) => [...new Set(due(run))].join(" to ");
  return {
    State: ["tight status", (run) => html`<${State} state=${run.state} reason=${reasonOf(run)} />`],
    Due: [
      "main",
      (run) => html`
        <a class="whole" href=${run.id && link("runs", run.id)}>${when(run)}</a>
        <${Cause} of=${causeOf(run) || (run.cancelled_by && `Cancelled by ${run.cancelled_by}.`) || reasonOf(run)} />
      `,
    ],
    Worker: ["tight extra muted", (run) => run.worker],
    Took: ["tight figure", took],
  };
}

export function History({ schedule, cursor }) {
  const { data, error } = useQuery(withQuery("/runs", { schedule_id: schedule.id, cursor }));
  const newestFirst = (one, other) => new Date(other.created_at) - new Date(one.created_at);
  const page = data && { ...data, items: [...data.items, ...pausesAmong(data, schedule, !cursor)].sort(newestFirst) };
  const empty = html`<${Empty} title="It has not run yet" />`;
  const columns = columnsIn(schedule.tz);
  return html`<${Listing} query=${{ data: page, error }} columns=${columns} cursor=${cursor} empty=${empty} />`;
}
