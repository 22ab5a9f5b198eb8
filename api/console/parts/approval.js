// A question for a person, and the means to answer it.

import { api } from "../api.js";
import { plain } from "../format.js";
import { useAction } from "../hooks.js";
import { may } from "../identity.js";
import { html, useEffect, useState } from "../ui.js";
import { Failure, Ref, Time } from "./basics.js";
import { Icon } from "./icons.js";
import { ToolCall } from "./tools.js";

const SETTLE = 600;

export function Decision({ id, position }) {
  const [reason, setReason] = useState("");
  const decide = useAction((decision) => api("POST", `/approvals/${id}`, { decision, reason: reason || null }));
  // A question that has only just appeared, or moved, may be under a finger that was aimed at something else.
  const [fresh, setFresh] = useState(true);
  useEffect(() => {
    setFresh(true);
    const timer = setTimeout(() => setFresh(false), SETTLE);
    return () => clearTimeout(timer);
  }, [position]);
  if (!may("approve")) return html`<p class="muted">Answering needs a token with the scope approve.</p>`;
  return html`
    <div class="decision">
      <input
        aria-label="Reason"
        placeholder="Reason (optional)"
        value=${reason}
        onInput=${(event) => setReason(event.target.value)}
      />
      <button disabled=${fresh || decide.busy} onClick=${() => decide.run("deny")}>Deny</button>
      <button class="primary" disabled=${fresh || decide.busy} onClick=${() => decide.run("allow")}>Approve</button>
    </div>
    <${Failure} error=${decide.error} />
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
