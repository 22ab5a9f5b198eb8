// The entries of a chat.

import { dollars, duration, moment, plain, tokens, took } from "../format.js";
import { may } from "../identity.js";
import { link } from "../router.js";
import { html, useState } from "../ui.js";
import { Action } from "./action.js";
import { Decision } from "./approval.js";
import { Sentence, State, toneOf } from "./basics.js";
import { Icon } from "./icons.js";
import { Images } from "./images.js";
import { Markdown } from "./markdown.js";
import { ToolCall, ToolResult, gist } from "./tools.js";

const SPEAKERS = {
  agent: "Parent agent",
  schedule: "Schedule",
  job: "Job",
  context: "Context",
  correction: "Correction",
};

const UNREAD = {
  steering: "Unread. The agent reads it at its next step.",
  queued: "Unread. It waits for its turn.",
  dropped: "Unread. Its turn ended first.",
};

const Aside = ({ label, text, match }) =>
  html`<details class="aside" open=${match}><summary>${label}</summary><p class="verbatim">${text}</p></details>`;

function Said({ text, source = "user", time, note, images, match, children }) {
  if (source === "context" || source === "job")
    return html`<${Aside} label=${`${SPEAKERS[source]}: ${text.split("\n", 1)[0]}`} text=${text} match=${match} />`;
  const caption = [SPEAKERS[source], note].filter(Boolean).join(" · ");
  return html`<div class="said ${note ? "unread" : ""}" title=${time && moment(time)}>
    ${caption && html`<small>${caption}</small>`}
    <p class="verbatim">${text}</p>
    <${Images} of=${images} />
    ${children}
  </div>`;
}

export const Unread = ({ state, withdraw, resend, ...message }) =>
  html`<${Said} ...${message} note=${UNREAD[state] ?? "Unread."}>
    ${
      may("submit") &&
      html`<div class="row">
        ${resend && html`<${Action} kind="quiet" act=${resend}>Send again<//>`}
        ${withdraw && html`<${Action} kind="quiet" act=${withdraw}>Withdraw<//>`}
      </div>`
    }
  <//>`;

function Dropped({ seqs: [seq], chat: { send, withdrawal }, ...message }) {
  const images = (message.images ?? []).map(({ locator, name }) => ({ locator, name }));
  const resend = () => send({ text: message.text, mode: "queue", images });
  return html`<${Unread} ...${message} state="dropped" resend=${resend} withdraw=${withdrawal(`evt_${seq}`)} />`;
}

/** A plugin's own tool of that name asks for an ordinary approval, with another prompt. */
const isQuestion = ({ tool, args, asked }) => tool === "ask_user" && asked && asked.prompt === args.question;

function Question({ args, asked, decided, result }) {
  const asking = !decided && !result;
  const answer = decided?.answer ?? decided?.reason;
  const outcome = decided?.allowed
    ? html`<p class="verbatim"><small class="muted">Answered by ${decided.by}: </small>${answer}</p>`
    : html`<p class="muted">${result?.text ?? `Declined by ${decided?.by}`}</p>`;
  return html`<div class="card question stack ${asking ? "asking" : ""}">
    <strong class="verbatim">${plain(asked.prompt)}</strong>
    ${asking ? html`<${Decision} id=${asked.approval_id} question=${asked.prompt} choices=${args.choices} />` : outcome}
  </div>`;
}

function Call({ tool, args, asked, decided, started, finished, result, match }) {
  const [chosen, setChosen] = useState(null);
  const asking = Boolean(asked && !decided && !result);
  const open =
    asking || (chosen ?? Boolean(match || result?.is_error || result?.locators.length || result?.images?.length));
  const state = result
    ? result.is_error
      ? "failed"
      : "succeeded"
    : asking
      ? "waiting"
      : started
        ? "running"
        : tool === "check" && decided // a turn's check has an approval, and neither a start nor a result
          ? decided.allowed
            ? "succeeded"
            : "failed"
          : "queued";
  return html`<div class="card call ${asking ? "asking" : ""}">
    <button class="row" aria-expanded=${open} onClick=${() => setChosen(!open)}>
      <span class="state ${toneOf(state)}" role="img" aria-label=${state}><${Icon} name=${toneOf(state)} /></span>
      <strong>${tool}</strong><span class="grow clip mono muted">${!open && gist(args)}</span>
      ${decided && html`<small class="muted">${decided.allowed ? "approved" : "denied"} by ${decided.by}</small>`}
      ${
        started &&
        finished &&
        html`<small class="muted">${duration((new Date(finished) - new Date(started)) / 1000)}</small>`
      }
    </button>
    ${
      open &&
      html`<div class="stack">
      <${ToolCall} tool=${tool} args=${args} />
      ${asking && html`<p>${plain(asked.prompt)}</p><${Decision} id=${asked.approval_id} />`}
      ${result && html`<${ToolResult} tool=${tool} args=${args} result=${result} /><${Images} of=${result.images} />`}
    </div>`
    }
  </div>`;
}

const expense = (turn) =>
  [took(turn), tokens(turn.usage), turn.usage.cost > 0 && dollars(turn.usage.cost)].filter(Boolean).join(" · ");

/** A cancelled turn's error only tells of dropped messages, which the chat shows itself. */
export const End = ({ state, reason, error, run, turn }) => html`
  ${error && state !== "cancelled" && html`<p class="notice bad"><${Sentence} text=${error} /></p>`}
  <a class="end" href=${link("runs", run)}>
    <${State} state=${state} reason=${reason} />
    ${turn?.finished_at && html`<span>${expense(turn)}</span>`}
  </a>
`;

const VIEWS = {
  said: Said,
  dropped: Dropped,
  text: Markdown,
  cut: () => html`<p class="cut">This answer was cut short.</p>`,
  reasoning: ({ text }) => html`<${Aside} label="Reasoning" text=${text} />`,
  summary: ({ text }) => html`<${Aside} label="What came before was summarised" text=${text} />`,
  call: (entry) => html`<${isQuestion(entry) ? Question : Call} ...${entry} />`,
  end: End,
};

/** `chat` has the latest `turns`, the event `at` which a search matched, `send`, and the `withdrawal` of a message. */
export const chatOf = (entries, chat) =>
  entries.map(({ key, ...entry }) => {
    const [match, turn] = [entry.seqs.includes(chat.at), chat.turns.find(({ id }) => id === entry.run)];
    return html`<div key=${key} class="entry ${match ? "match" : ""}">
      <${VIEWS[entry.kind]} ...${entry} match=${match} turn=${turn} chat=${chat} />
    </div>`;
  });
