// A question for a person, and the means to answer it.

import { api } from "../api.js";
import { plain } from "../format.js";
import { identity, may } from "../identity.js";
import { html, useState } from "../ui.js";
import { Action } from "./action.js";
import { Ref, Time } from "./basics.js";
import { Icon } from "./icons.js";
import { ToolCall } from "./tools.js";

/** Someone else may have been first, with either answer. */
async function decide(id, answer) {
  const { state, decided_by: by } = await api("POST", `/approvals/${id}`, answer).catch(async (error) => {
    const found = error.status === 409 && (await api("GET", `/approvals/${id}`));
    throw found.decided_by ? overtaken(found.state, found.decided_by) : error;
  });
  if (by !== identity.name) throw overtaken(state, by);
}

const overtaken = (state, by) => new Error(`It was already ${state}, by ${by}. Your answer changed nothing.`);

export function Decision({ id, position }) {
  const [reason, setReason] = useState("");
  const answer = (decision) => () => decide(id, { decision, reason: reason || null });
  if (!may("approve")) return html`<p class="muted">Answering needs a token with the scope approve.</p>`;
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
  ${[run.output, run.diff].filter(Boolean).map((text) => html`<pre class="code">${plain(text)}</pre>`)}
  ${run.remark && html`<p class="muted">${plain(run.remark)}</p>`}
`;

function Approval({ approval, position }) {
  const { id, tool, session_id: session, expires_at: expiry } = approval;
  return html`<article class="card approval">
    <div class="row wrap">
      <span class="state warn"><${Icon} name="approvals" /></span>
      <strong class="grow">${plain(approval.prompt)}</strong>
      <span class="muted">
        ${tool && html`<code>${tool}</code> in `}
        <${Ref} page=${session ? "sessions" : "runs"} id=${session ?? approval.run_id} />
        ${" · "}<${Time} at=${approval.created_at} />${expiry && html` · lapses <${Time} at=${expiry} />`}
      </span>
    </div>
    ${tool && html`<${ToolCall} tool=${tool} args=${approval.arguments ?? {}} />`}
    ${(approval.show ?? []).map((run) => html`<${Shown} key=${run.run_id} run=${run} />`)}
    <${Decision} id=${id} position=${position} />
  </article>`;
}

export const approvalCards = (approvals = []) =>
  approvals.map((each, position) => html`<${Approval} key=${each.id} approval=${each} position=${position} />`);
