import { api } from "../api.js";
import { dollars, isOver, title, tokens } from "../format.js";
import { useEvent, useQuery } from "../hooks.js";
import { may } from "../identity.js";
import { Action } from "../parts/action.js";
import { approvalCards } from "../parts/approval.js";
import { Card, Empty, Facts, Failure, Heading, Loaded, Ref, State } from "../parts/basics.js";
import { Said, chatOf } from "../parts/chat.js";
import { Composer } from "../parts/composer.js";
import { Markdown } from "../parts/markdown.js";
import { RunState } from "../parts/run-list.js";
import { useTranscript } from "../parts/transcript.js";
import { link } from "../router.js";
import { Slot } from "../slots.js";
import { html, useLayoutEffect, useRef, useState } from "../ui.js";

const EVENTS_AT_A_TIME = 500;
const WHEN_BUSY = [
  ["interrupt", "Interrupt"],
  ["queue", "Queue"],
  ["steer", "Steer"],
];

/** Keeps the end of the page in view, until the reader scrolls away from it. */
function useEndInView() {
  const [sticks, last] = [useRef(true), useRef(0)];
  useEvent(window, "scroll", () => {
    const atEnd = document.documentElement.scrollHeight - scrollY - innerHeight < 60;
    sticks.current = atEnd || (sticks.current && scrollY >= last.current);
    last.current = scrollY;
  });
  useEvent(
    window,
    "pointerdown",
    ({ target }) => target.closest(".call > button, summary") && (sticks.current = false),
  );
  useLayoutEffect(() => {
    if (sticks.current) scrollTo(0, document.documentElement.scrollHeight);
  });
  return () => (sticks.current = true);
}

function About({ session }) {
  const children = useQuery(`/runs?owner_id=${session.id}&limit=20`).data;
  const ref = (id) => id && html`<${Ref} page="sessions" id=${id} />`;
  const facts = {
    Agent: session.agent,
    [children?.items.some((run) => run.usage) ? "Own cost" : "Cost"]: dollars(session.usage.cost),
    Tokens: tokens(session.usage),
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
  const all = children?.cursor && html`<a href=${link("runs", null, { owner_id: session.id })}>All</a>`;
  return html`<div class="about stack">
    <${Card}><div class="pad"><${Facts} of=${facts} /></div><//>
    ${
      children?.items.length > 0 &&
      html`<${Card} title="Jobs and subagents" aside=${all}><ul class="children">${children.items.map(child)}</ul><//>`
    }
    <${Slot} name="session.panel" props=${{ session }} />
  </div>`;
}

function Chat({ session }) {
  const [after, setAfter] = useState(Math.max(0, session.seq - EVENTS_AT_A_TIME));
  const { entries, draft, error } = useTranscript(session.id, after);
  const turns = useQuery(`/runs?session_id=${session.id}&kind=turn&limit=20`, 1500).data?.items ?? [];
  const approvals = useQuery(session.turn_id && `/approvals?session_id=${session.id}`).data?.items ?? [];
  const [steering, setSteering] = useState([]);
  const stick = useEndInView();

  async function send(text, mode) {
    stick();
    const seq = entries.at(-1)?.seq ?? 0;
    // If the answer is lost, the session is busy by the second try, and Send has become Steer.
    const turn = await api("POST", `/sessions/${session.id}/messages`, { text, mode }, { intent: text });
    if (turn.id === session.turn_id) setSteering((sent) => [...sent, { text, seq }]);
  }
  const wasRead = (sent) =>
    entries.some(({ kind, seq, text }) => kind === "said" && seq > sent.seq && text === sent.text);
  const unread = session.turn_id ? steering.filter((sent) => !wasRead(sent)) : [];
  const queued = turns.filter(
    (turn) => !isOver(turn) && !turn.started_at && !entries.some(({ run }) => run === turn.id),
  );
  const turn = turns.find(({ id }) => id === session.turn_id);
  const crumbs = html`<a href=${link("sessions")}>Sessions</a><span class="mono">${session.id}</span>`;
  const stop = () => api("POST", `/runs/${session.turn_id}/cancel`);
  return html`
    <${Heading} title=${session.title ?? "New session"} above=${crumbs} />
    <div class="session">
      <${About} session=${session} />
      <div class="chat">
        ${
          after > 0 &&
          html`<button onClick=${() => setAfter(Math.max(0, after - EVENTS_AT_A_TIME))}>Show earlier</button>`
        }
        ${!session.seq && !turns.length && html`<${Empty} title="No messages yet" />`}
        ${chatOf(entries, turns)}
        ${draft.reasoning && !draft.text && html`<p class="verbatim muted">${draft.reasoning}</p>`}
        ${draft.text && html`<div class="draft"><${Markdown} text=${draft.text} /></div>`}
        ${approvalCards(approvals.filter((each) => each.session_id !== session.id))}
        ${unread.map(({ text }) => html`<${Said} text=${text} note="Steering: read at the next step" />`)}
        ${queued.toReversed().map(({ text }) => html`<${Said} text=${text} note="Not started yet" />`)}
        <${Failure} error=${error} />
        ${
          may("submit") &&
          html`<${Composer}
          key="composer"
          send=${send}
          modes=${session.turn_id ? WHEN_BUSY : [["queue", "Send"]]}
          placeholder=${session.turn_id ? "Steer the agent while it works" : "Send a message"}
        >
          ${turn && html`<a href=${link("runs", turn.id)}><${State} state=${turn.state} reason=${turn.reason} /></a>`}
          ${session.turn_id && html`<${Action} kind="quiet" act=${stop}>Stop<//>`}
        <//>`
        }
      </div>
    </div>
  `;
}

export function Session({ id }) {
  const session = useQuery(`/sessions/${encodeURIComponent(id)}`, 1000);
  return html`<${Loaded} query=${session}>${(session) => html`<${Chat} session=${session} />`}<//>`;
}
