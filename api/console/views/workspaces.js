import { api, withQuery } from "../api.js";
import { useQuery } from "../hooks.js";
import { may } from "../identity.js";
import { Action } from "../parts/action.js";
import { Card, Empty, Heading, Listing, Time } from "../parts/basics.js";
import { announce } from "../parts/notice.js";
import { link } from "../router.js";
import { html } from "../ui.js";

function Controls({ workspace: { name, volume, workers }, place }) {
  const path = `/workspaces/${encodeURIComponent(name)}`;
  const remove = () => api("DELETE", path).then(() => announce(`${name} is removed.`, "good"));
  const released = `${name} is released. Its next run starts in an empty folder.`;
  const release = () => api("POST", `${path}/release`).then(() => announce(released, "good"));
  return html`<div class="row">
    <${Action}
      act=${release}
      place=${place}
      disabled=${workers.length > 0}
      confirm="Really release?"
      warning="The runs of ${name} then start in an empty folder. If ${volume} comes back, the old one is set aside."
    >Release<//>
    <${Action}
      act=${remove}
      place=${place}
      confirm="Really remove?"
      warning="This deletes ${name}, with all of its files."
    >Remove<//>
  </div>`;
}

function whereabouts({ name, volume, workers: [first, ...others] }) {
  const more = others.length > 0 && ` and ${others.length} more`;
  const mounted = first
    ? html`with <a href=${link("workers", first)}>${first}</a>${more}`
    : html`<span class="trouble warn">which has no live worker</span>`;
  return html`<strong>${name}</strong>
    <p class="muted">On the volume <span class="mono">${volume}</span>, ${mounted}</p>`;
}

export function Workspaces({ query: { cursor = "" } }) {
  const workspaces = useQuery(withQuery("/workspaces", { cursor }));
  const controls = (each) =>
    html`<${Controls} key=${each.name} workspace=${each} place=${workspaces.data.items.indexOf(each)} />`;
  const columns = {
    Workspace: ["main", whereabouts],
    "Last used": ["tight extra figure muted", (each) => html`<${Time} at=${each.last_used_at} />`],
    ...(may("admin") && { "": ["tight act", controls] }),
  };
  const empty = html`<${Empty} title="No workspaces">A run makes one: <code>seams run --workspace NAME</code><//>`;
  return html`
    <${Heading} title="Workspaces" />
    <${Card}><${Listing} query=${workspaces} columns=${columns} cursor=${cursor} empty=${empty} /><//>
  `;
}
