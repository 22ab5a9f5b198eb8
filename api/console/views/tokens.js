import { api, withQuery } from "../api.js";
import { useQuery } from "../hooks.js";
import { Action } from "../parts/action.js";
import { Card, Empty, Heading, Listing, Tags, Time } from "../parts/basics.js";
import { Form } from "../parts/form.js";
import { announce } from "../parts/notice.js";
import { link } from "../router.js";
import { html, useState } from "../ui.js";

const Revoke = ({ token: { id, name } }) => html`<${Action}
  kind="quiet"
  act=${() => api("DELETE", `/tokens/${id}`)}
  confirm="Really revoke?"
  warning="The token “${name}” stops working at once, and so does every sign-in that was made with it."
>Revoke<//>`;

const COLUMNS = {
  Token: [
    "main",
    (each) => html`<div class="row wrap"><strong>${each.name}</strong><${Tags} tags=${each.scopes} /></div>`,
  ],
  "Made by": ["tight extra muted", (each) => each.created_by],
  Created: ["tight extra figure muted", (each) => html`<${Time} at=${each.created_at} />`],
  Expires: ["tight figure muted", (each) => (each.expires_at ? html`<${Time} at=${each.expires_at} />` : "never")],
  "": ["tight control", (each) => html`<${Revoke} token=${each} />`],
};

export function Tokens({ query: { cursor = "" } }) {
  const tokens = useQuery(withQuery("/tokens", { cursor }), 5000);
  const empty = html`<${Empty} title="No tokens">Give each person and each program a token of its own.<//>`;
  return html`
    <${Heading} title="Tokens"><a class="button primary" href=${link("token-form")}>New token</a><//>
    <${Card}><${Listing} query=${tokens} columns=${COLUMNS} cursor=${cursor} empty=${empty} /><//>
  `;
}

const FIELDS = [
  { name: "name", label: "Name", required: true, hint: "Recorded as who submitted or approved.", about: /token named/ },
  { name: "expires_in", label: "Expires in", type: "duration", hint: "Like 90d. If empty, never." },
  {
    name: "scopes",
    label: "Scopes",
    type: "list",
    required: true,
    wide: true,
    hint: "One or more of `read`, `approve`, `submit`, `start:WORKFLOW` and `admin`, separated by commas.",
  },
];

function Made({ made: { name, token } }) {
  const copy = () => navigator.clipboard.writeText(token).then(() => announce("The token is copied.", "good"));
  return html`<div class="card form">
    ${
      token
        ? html`<p>This is the token <strong>${name}</strong>. Copy it now, since it is never shown again.</p>
            <pre class="code secret" aria-label="The new token">${token}</pre>`
        : html`<p class="notice warn">
            The token <strong>${name}</strong> was made, but lost on its way here. Revoke it, and make another.
          </p>`
    }
    <div class="row">
      ${token && navigator.clipboard && html`<${Action} kind="primary" act=${copy}>Copy<//>`}
      <a class="button" href=${link("tokens")}>Done</a>
    </div>
  </div>`;
}

export function TokenForm() {
  const [made, setMade] = useState(null);
  const submit = (values) => api("POST", "/tokens", values).then(setMade);
  return html`
    <${Heading} title="New token" above=${html`<a href=${link("tokens")}>Tokens</a>`} />
    ${
      made
        ? html`<${Made} made=${made} />`
        : html`<${Form} id="token" fields=${FIELDS} submit=${submit} label="Create" back=${link("tokens")} />`
    }
  `;
}
