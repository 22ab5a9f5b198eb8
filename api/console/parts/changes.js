// What a run or a session changed in its folder. A diff is work for the API, so it is fetched only when someone asks.

import { chunks, downloadUrl } from "../api.js";
import { isOver } from "../format.js";
import { useQuery } from "../hooks.js";
import { html, useState } from "../ui.js";
import { Action } from "./action.js";
import { Card, Loaded } from "./basics.js";
import { Patch } from "./diff.js";

const MAX_READ = 8 * 2 ** 20;

async function beginningOf(path, signal) {
  const decoder = new TextDecoder();
  let text = "";
  for await (const chunk of chunks(path, { signal })) {
    text += decoder.decode(chunk, { stream: true });
    if (text.length > MAX_READ) return { text, cut: true };
  }
  return { text };
}

function Files({ patch: { text, cut }, path, id }) {
  if (!text) return html`<p class="muted">It changed no file.</p>`;
  return html`
    ${cut && html`<p class="notice warn">This is only the beginning. The download has all of it.</p>`}
    <${Patch} text=${text} />
    <p><a href=${downloadUrl(path)} download="${id}.patch">Download the patch</a></p>
  `;
}

export function Changes({ run }) {
  const [patch, setPatch] = useState(null);
  if (!(run.kind === "turn" ? run.started_at : run.commit && isOver(run))) return null;
  const path = `/runs/${run.id}/diff`;
  const show = async () => setPatch(await beginningOf(path));
  return html`<${Card} title="Changes">
    <div class="pad stack">
      ${patch && html`<${Files} patch=${patch} path=${path} id=${run.id} />`}
      ${(!patch || !isOver(run)) && html`<div><${Action} act=${show}>Show the changes<//></div>`}
    </div>
  <//>`;
}

export function SessionChanges({ session: { id, turn_id: turn } }) {
  const path = `/sessions/${id}/diff`;
  return html`<${Card} title="Changes since the folder began">
    <div class="pad stack">
      <${Loaded} query=${useQuery(path, turn ? 15_000 : 0, beginningOf)}>
        ${(patch) => html`<${Files} patch=${patch} path=${path} id=${id} />`}
      <//>
    </div>
  <//>`;
}
