import { withQuery } from "../api.js";
import { useQuery } from "../hooks.js";
import { approvalCards } from "../parts/approval.js";
import { Card, Empty, Heading, Loaded, Pager } from "../parts/basics.js";
import { html } from "../ui.js";

const none = html`<${Card}>
  <${Empty} title="Nothing needs you">An agent's call, or a workflow's gate, that waits for a person appears here.<//>
<//>`;

export function Approvals({ query: { cursor } }) {
  return html`
    <${Heading} title="Approvals" />
    <${Loaded} query=${useQuery(withQuery("/approvals", { cursor }))}>
      ${(page) =>
        html`${page.items.length ? approvalCards(page.items) : none}<${Pager} cursor=${cursor} next=${page.cursor} />`}
    <//>
  `;
}
