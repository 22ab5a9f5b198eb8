// A question for a person, and the means to answer it.

import { api } from "../api.js";
import { plain } from "../format.js";
import { useAction } from "../hooks.js";
import { identity, may } from "../identity.js";
import { html, useState } from "../ui.js";
import { Action, Button } from "./action.js";
import { Ref, Time } from "./basics.js";
import { Patch } from "./diff.js";
import { Icon } from "./icons.js";
import { announce } from "./notice.js";
import { ToolCall } from "./tools.js";
import { GateSummary } from "./workflow-summary.js";

/** Someone else may have been first, with either answer. */
async function decide(id, answer) {
  const { state, decided_by: by } = await api("POST", `/approvals/${id}`, answer).catch(async (error) => {
    const found = error.status === 409 && (await api("GET", `/approvals/${id}`));
    throw found.decided_by ? overtaken(found.state, found.decided_by) : error;
  });
  if (by !== identity.name) throw overtaken(state, by);
}

const overtaken = (state, by) => new Error(`It was already ${state}, by ${by}. Your answer changed nothing.`);

/** The choices are the agent's suggestions. Any other answer will do too. */
function Answer({ id, position, choices }) {
  const [text, setText] = useState("");
  const answer = (given) => () => decide(id, { decision: "allow", answer: given });
  const choice = (each) => html`<${Action} place=${position} act=${answer(each)}>${plain(each)}<//>`;
  const written = useAction(async (event) => {
    event.preventDefault();
    announce();
    await answer(text.trim())().catch((error) => announce(error.message));
  });
  return html`
    ${choices.length > 0 && html`<div class="choices" role="group" aria-label="Choices">${choices.map(choice)}</div>`}
    <form class="decision" onSubmit=${written.run}>
      <input
        aria-label="Your answer"
        placeholder=${choices.length ? "Or answer in your own words" : "Your answer"}
        value=${text}
        onInput=${(event) => setText(event.target.value)}
      />
      <${Action} place=${position} act=${() => decide(id, { decision: "deny" })}>Decline<//>
      <${Button} place=${position} kind="primary" busy=${written.busy} disabled=${!text.trim()}>Answer<//>
    </form>
  `;
}

export function Decision({ id, position, question, choices }) {
  const [reason, setReason] = useState("");
  const answer = (decision) => () => decide(id, { decision, reason: reason || null });
  if (!may("approve")) {
    const offered = choices?.length > 0 && `The choices: ${plain(choices.join(" · "))}. `;
    return html`<p class="muted">${offered}Answering needs a token with the scope approve.</p>`;
  }
  if (question) return html`<${Answer} id=${id} position=${position} choices=${choices ?? []} />`;
  return html`
    <div class="decision">
      <input
        aria-label="Reason"
        placeholder="Reason (optional)"
        value=${reason}
        onInput=${(event) => setReason(event.target.value)}
      />
      <${Action} place=${position} act=${answer("deny")}>Deny<//>
      <${Action} place=${position} act=${answer("allow")} kind="primary">Approve<//>
    </div>
  `;
}

const Shown = ({ run }) => html`
  <p><strong>${plain(run.name ?? "")}</strong> <${Ref} page="runs" id=${run.run_id} /> ${run.state}</p>
  ${run.output && html`<pre class="code">${plain(run.output)}</pre>`}
  ${run.diff && html`<${Patch} text=${run.diff} />`}
  ${run.diff === "" && html`<p class="muted">It changed no file.</p>`}
  ${run.remark && html`<p class="muted">${plain(run.remark)}</p>`}
`;

function Approval({ approval, position, brief, folded }) {
  const [open, setOpen] = useState(!folded);
  const { id, question, choices, session_id: session, expires_at: expiry } = approval;
  const tool = !question && approval.tool;
  const request = html`
    ${tool && html`<${ToolCall} tool=${tool} args=${approval.arguments ?? {}} />`}
    ${(approval.show ?? []).map((run) => html`<${Shown} key=${run.run_id} run=${run} />`)}
    ${!session && !brief && html`<${GateSummary} id=${approval.run_id} />`}
    <${Decision} id=${id} position=${position} question=${question} choices=${choices} />
  `;
  return html`<article class="card approval">
    <div class="row wrap">
      <span class="state warn"><${Icon} name="approvals" /></span>
      <strong class="grow verbatim">${plain(approval.prompt)}</strong>
      <span class="muted">
        ${tool && html`<code>${tool}</code> in `}
        <${Ref} page=${session ? "sessions" : "runs"} id=${session ?? approval.run_id} />
        ${" · "}<${Time} at=${approval.created_at} />${expiry && html` · lapses <${Time} at=${expiry} />`}
      </span>
      ${folded && html`<button aria-expanded=${open} onClick=${() => setOpen(!open)}>${open ? "Hide" : "Review"}</button>`}
    </div>
    ${open && request}
  </article>`;
}

/** `brief` is for a page that shows the workflow of a gate itself. One that is `folded` takes a line, and is
 * answered only once it has been opened. */
export const approvalCards = (approvals = [], options = {}) =>
  approvals.map(
    (each, position) => html`<${Approval} key=${each.id} approval=${each} position=${position} ...${options} />`,
  );
