import { api, ask } from "../api.js";
import { dollars, title, tokens } from "../format.js";
import { useQuery } from "../hooks.js";
import { may } from "../identity.js";
import { Action } from "../parts/action.js";
import { approvalCards } from "../parts/approval.js";
import { Card, Choice, Empty, Facts, Failure, Heading, Loaded, Ref, Sentence, State } from "../parts/basics.js";
import { SessionChanges } from "../parts/changes.js";
import { End, Unread, chatOf } from "../parts/chat.js";
import { Composer } from "../parts/composer.js";
import { Markdown } from "../parts/markdown.js";
import { useReadingPlace } from "../parts/reading-place.js";
import { RunState } from "../parts/run-list.js";
import { useTranscript } from "../parts/transcript.js";
import { go, link } from "../router.js";
import { Slot } from "../slots.js";
import { html, useMemo, useRef } from "../ui.js";

const WHEN_BUSY = [
  ["interrupt", "Interrupt"],
  ["queue", "Queue"],
  ["steer", "Steer"],
];
const HELD_UP = ["no-worker", "limit", "budget", "retry"];
const TABS = [
  ["", "Chat"],
  ["changes", "Changes"],
];

function About({ session, owned }) {
  const ref = (id) => id && html`<${Ref} page="sessions" id=${id} />`;
  const total = session.total_usage ?? session.usage;
  const ofSubagents = total.cost - session.usage.cost;
  const facts = {
    Agent: session.agent,
    Cost: dollars(total.cost),
    "Of that, subagents": ofSubagents > 0 && dollars(ofSubagents),
    Tokens: tokens(total),
    Folder: session.cwd ?? (session.workspace !== session.id && session.workspace),
    Parent: ref(session.parent_id),
    "Fork of": ref(session.forked_from),
  };
  const child = (run) => html`<li>
    <a href=${run.session_id ? link("sessions", run.session_id) : link("runs", run.id)}>
      <span class="clip ${run.command ? "mono" : ""}">${title(run)}</span>
      <span class="row">
        <${RunState} run=${run} /><span class="muted">${run.usage && dollars(run.usage.cost)}</span>
      </span>
    </a>
  </li>`;
  const all = owned?.cursor && html`<a href=${link("runs", null, { owner_id: session.id })}>All</a>`;
  return html`<div class="about stack">
    <${Card}><div class="pad"><${Facts} of=${facts} /></div><//>
    ${
      owned?.items.length > 0 &&
      html`<${Card} title="Jobs and subagents" aside=${all}><ul class="children">${owned.items.map(child)}</ul><//>`
    }
    <${Slot} name="session.panel" props=${{ session }} />
  </div>`;
}

const useWhy = (id) => useQuery(id && `/runs/${id}/why`, 1000).data;

/** What keeps a turn from its answer, other than its own work. */
function Holdup({ why, children }) {
  if (!why?.run.model_trouble && !(why?.run.state === "waiting" && HELD_UP.includes(why.run.reason))) return null;
  return html`<p class="notice warn holdup" role="status">${children}<${Sentence} text=${why.summary} /></p>`;
}

const SubagentHoldup = ({ run }) =>
  html`<${Holdup} why=${useWhy(run.id)}>The subagent <${Ref} page="sessions" id=${run.session_id} />${": "}<//>`;

/** The messages that are `waiting` to be read, and the `withdrawal` of each that is among the `ids`. */
function useUnread(session, entries) {
  const [path, length] = [`/sessions/${session.id}/unread`, useRef()];
  length.current = Math.max(session.seq, entries.at(-1)?.seqs[0] ?? 0);
  const read = async () => ({ seq: length.current, ...(await ask("GET", path)) });
  const { items = [], seq } = useQuery(path, 1000, read).data ?? {};
  // The log is live, and the list is not: what has come into the log since the last look must not be shown twice.
  const logged = entries.filter(({ kind, seqs }) => seqs[0] > seq && (kind === "said" || kind === "dropped"));
  const isLogged = ({ id, state, text }) =>
    logged.some((entry) => (state === "queued" ? entry.run === id : entry.text === text));
  return {
    waiting: items.filter((each) => each.state !== "dropped" && !isLogged(each)),
    ids: items.map((each) => each.id).join(),
    withdrawal: (id) => items.some((each) => each.id === id) && (() => api("DELETE", `${path}/${id}`)),
  };
}

function Chat({ session, owned, at, words }) {
  const { entries, draft, error, whole, earlier, later } = useTranscript(session, at);
  const turns = useQuery(`/runs?session_id=${session.id}&kind=turn&limit=20`).data?.items ?? [];
  const approvals = useQuery(session.turn_id && `/approvals?session_id=${session.id}`).data?.items ?? [];
  const { waiting, ids, withdrawal } = useUnread(session, entries);
  const why = useWhy(session.turn_id);
  const turn = why?.run;
  // The trouble of a subagent that the turn waits for is told as the turn's own.
  const troubled = (owned?.items ?? []).filter(
    (run) => run.model_trouble && !turn?.model_trouble?.cause.includes(run.session_id),
  );
  const { stick, hold } = useReadingPlace({ match: Boolean(at), words, live: whole && !later });

  async function send(message) {
    if (!later) stick();
    // If the answer is lost, the session is busy by the second try, and Send has become Steer.
    await api("POST", `/sessions/${session.id}/messages`, message, { intent: [message.text, message.images] });
    if (later) go(link("sessions", session.id));
  }
  const stop = () => api("POST", `/runs/${session.turn_id}/cancel`);
  // A turn that fails before it begins leaves nothing in the log.
  const [last] = turns;
  const neverBegan =
    last?.state === "failed" &&
    (!session.seq || new Date(last.created_at) > new Date(session.updated_at)) &&
    !entries.some(({ run }) => run === last.id);
  // Drawing a thousand entries takes long, and the page is drawn for each poll and each piece of an answer.
  const past = useMemo(
    () => chatOf(entries, { turns, at, send, withdrawal }),
    [entries, JSON.stringify(turns.map(({ id, state, usage }) => [id, state, usage])), ids, Boolean(later)],
  );
  const present = html`
    ${draft.reasoning && !draft.text && html`<p class="verbatim muted">${draft.reasoning}</p>`}
    ${draft.text && html`<div class="draft"><${Markdown} text=${draft.text} /></div>`}
    ${approvalCards(approvals.filter((each) => each.session_id !== session.id))}
    <${Holdup} why=${why} />
    ${troubled.map((run) => html`<${SubagentHoldup} key=${run.id} run=${run} />`)}
    ${waiting.map((each) => html`<${Unread} key=${each.id} ...${each} withdraw=${withdrawal(each.id)} />`)}
    ${neverBegan && html`<${Unread} text=${last.text} state="dropped" /><${End} ...${last} run=${last.id} />`}
  `;
  const onwards = html`<div class="row">
    <button class="grow" onClick=${later}>Show later</button>
    <a class="button" href=${link("sessions", session.id)}>Go to the end</a>
  </div>`;
  return html`<div class="chat">
    ${earlier && html`<${Action} act=${() => earlier(hold)}>Show earlier<//>`}
    ${!session.seq && !session.turn_id && !waiting.length && !neverBegan && html`<${Empty} title="No messages yet" />`}
    ${past} ${later ? onwards : present}
    <${Failure} error=${error} />
    ${
      may("submit") &&
      html`<${Composer}
        key="composer"
        place=${session.id}
        send=${send}
        modes=${session.turn_id ? WHEN_BUSY : [["queue", "Send"]]}
        placeholder=${session.turn_id ? "Steer the agent while it works" : "Send a message"}
      >
        ${turn && html`<a href=${link("runs", turn.id)}><${State} state=${turn.state} reason=${turn.reason} /></a>`}
        ${turn?.started_at && html`<${Action} kind="quiet" act=${stop}>Stop<//>`}
      <//>`
    }
  </div>`;
}

function Page({ session, query: { show = "", at, q } }) {
  const owned = useQuery(`/runs?owner_id=${session.id}&limit=20`).data;
  const crumbs = html`<a href=${link("sessions")}>Sessions</a><span class="mono">${session.id}</span>`;
  const hasOwnFolder = session.workspace?.startsWith("ses_");
  const match = Number(at) > 0 && Number(at) <= session.seq ? Math.floor(at) : 0;
  return html`
    <${Heading} title=${session.title ?? "New session"} above=${crumbs}>
      ${hasOwnFolder && html`<${Choice} name="show" label="View" value=${show} options=${TABS} />`}
    <//>
    <div class="session">
      <${About} session=${session} owned=${owned} />
      ${
        show === "changes"
          ? html`<div class="chat"><${SessionChanges} session=${session} /></div>`
          : html`<${Chat} key=${match} session=${session} owned=${owned} at=${match} words=${q} />`
      }
    </div>
  `;
}

export function Session({ id, query }) {
  const session = useQuery(`/sessions/${encodeURIComponent(id)}`, 1000);
  return html`<${Loaded} query=${session}>${(session) => html`<${Page} session=${session} query=${query} />`}<//>`;
}
