import { api, withQuery } from "../api.js";
import { compact, dollars } from "../format.js";
import { useQuery } from "../hooks.js";
import { may } from "../identity.js";
import { Card, Empty, Heading, Listing, Search, Tags, Time } from "../parts/basics.js";
import { Composer } from "../parts/composer.js";
import { go, link } from "../router.js";
import { html, useState } from "../ui.js";

const marks = (session) => [
  session.turn_id && "in a turn",
  session.parent_id && "subagent",
  session.forked_from && "fork",
];

const SESSIONS = {
  Session: [
    "main",
    (each) => html`<div class="row">
      <a class="whole clip" href=${link("sessions", each.id)}>${each.title ?? "No messages yet"}</a>
      <${Tags} tags=${marks(each).filter(Boolean)} />
    </div>`,
  ],
  Agent: ["tight extra muted", (each) => each.agent],
  Tokens: ["tight extra figure", ({ total_usage: usage }) => compact(usage.input_tokens + usage.output_tokens)],
  Cost: ["tight extra figure", ({ total_usage: usage }) => dollars(usage.cost)],
  Active: ["tight figure muted", (each) => html`<${Time} at=${each.updated_at} />`],
};

const hitsOf = (q) => ({
  Match: [
    "main",
    (hit) => html`<a class="whole" href=${link("sessions", hit.session_id, { at: hit.seq, q })}>${hit.snippet}</a>`,
  ],
  In: ["tight extra muted", (hit) => hit.type.replace("-", " ")],
  When: ["tight figure muted", (hit) => html`<${Time} at=${hit.time} />`],
});

function NewSession() {
  const workers = useQuery("/workers?brief=true", 10_000).data?.items ?? [];
  const agents = new Set(["default", ...workers.flatMap((worker) => worker.agents.map(({ name }) => name))]);
  const [agent, setAgent] = useState("default");
  const send = async ({ text, images }) =>
    go(link("sessions", (await api("POST", "/turns", { text, images, agent })).session_id));
  const modes = [["queue", "Start a session"]];
  return html`<${Composer} place="new" send=${send} modes=${modes} placeholder="Give an agent a task">
    <select aria-label="Agent" value=${agent} onChange=${(event) => setAgent(event.target.value)}>
      ${[...agents].map((name) => html`<option>${name}</option>`)}
    </select>
  <//>`;
}

export function Sessions({ query: { q, cursor = "" } }) {
  const path = q ? withQuery("/sessions/search", { q, cursor }) : withQuery("/sessions", { order: "active", cursor });
  const found = useQuery(path, q ? 0 : 2000);
  const empty = q
    ? html`<${Empty} title="Nothing that was said matches" />`
    : html`<${Empty} title="No sessions yet">Try <code>seams ask 'What is in this folder?'</code><//>`;
  return html`
    <${Heading} title="Sessions"><${Search} value=${q} label="Search what was said" /><//>
    ${may("submit") && !q && html`<${NewSession} />`}
    <${Card}><${Listing} query=${found} columns=${q ? hitsOf(q) : SESSIONS} cursor=${cursor} empty=${empty} /><//>
  `;
}
