// What a run changed in its folder. A diff is work for the API, so it is fetched only when someone asks.

import { chunks, downloadUrl } from "../api.js";
import { isOver, plain } from "../format.js";
import { html, useState } from "../ui.js";
import { Action } from "./action.js";
import { Card } from "./basics.js";

const MAX_SHOWN = 256 * 1024;

async function beginningOf(path) {
  const decoder = new TextDecoder();
  let text = "";
  for await (const chunk of chunks(path)) {
    text += decoder.decode(chunk, { stream: true });
    if (text.length > MAX_SHOWN) break;
  }
  return text;
}

const Patch = ({ text, path, name }) => html`
  <pre class="code">${plain(text.slice(0, MAX_SHOWN))}</pre>
  <p>
    ${text.length > MAX_SHOWN && "This is only the beginning. "}
    <a href=${downloadUrl(path)} download=${name}>Download the patch</a>
  </p>
`;

export function Changes({ run }) {
  const [text, setText] = useState(null);
  if (!(run.kind === "turn" ? run.started_at : run.commit && isOver(run))) return null;
  const path = `/runs/${run.id}/diff`;
  const show = async () => setText(await beginningOf(path));
  return html`<${Card} title="Changes">
    <div class="pad stack">
      ${text && html`<${Patch} text=${text} path=${path} name=${`${run.id}.patch`} />`}
      ${text === "" && html`<p class="muted">It changed no file.</p>`}
      ${(text === null || !isOver(run)) && html`<div><${Action} act=${show}>Show the changes<//></div>`}
    </div>
  <//>`;
}
