// The entries of a chat.

import { dollars, duration, moment, plain, tokens, took } from "../format.js";
import { link } from "../router.js";
import { html, useState } from "../ui.js";
import { Decision } from "./approval.js";
import { State, toneOf } from "./basics.js";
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

const Aside = ({ label, text }) =>
  html`<details class="aside"><summary>${label}</summary><p class="verbatim">${text}</p></details>`;

export function Said({ text, source = "user", time, note, images }) {
  if (source === "context" || source === "job")
    return html`<${Aside} label=${`${SPEAKERS[source]}: ${text.split("\n", 1)[0]}`} text=${text} />`;
  const caption = note ?? SPEAKERS[source];
  return html`<div class="said ${note ? "unread" : ""}" title=${time && moment(time)}>
    ${caption && html`<small>${caption}</small>`}
    <p class="verbatim">${text}</p>
    <${Images} of=${images} />
  </div>`;
}

function Call({ tool, args, asked, decided, started, finished, result }) {
  const [chosen, setChosen] = useState(null);
  const asking = Boolean(asked && !decided && !result);
  const open = asking || (chosen ?? Boolean(result?.is_error || result?.locators.length));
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

const End = ({ state, reason, error, run, turn }) => html`
  ${error && html`<p class="notice bad">${error}</p>`}
  <a class="end" href=${link("runs", run)}>
    <${State} state=${state} reason=${reason} />
    ${turn && html`<span>${took(turn)} · ${tokens(turn.usage)}${turn.usage.cost > 0 && ` · ${dollars(turn.usage.cost)}`}</span>`}
  </a>
`;

const VIEWS = {
  said: Said,
  text: Markdown,
  reasoning: ({ text }) => html`<${Aside} label="Reasoning" text=${text} />`,
  summary: ({ text }) => html`<${Aside} label="What came before was summarised" text=${text} />`,
  call: Call,
  end: End,
};

export const chatOf = (entries, turns) =>
  entries.map((entry) => html`<${VIEWS[entry.kind]} ...${entry} turn=${turns.find(({ id }) => id === entry.run)} />`);
