import { open } from "../api.js";
import { bytes } from "../format.js";
import { useTask } from "../hooks.js";
import { Heading, Loaded } from "../parts/basics.js";
import { Log } from "../parts/log.js";
import { html, useState } from "../ui.js";

async function sizeOf(spill) {
  try {
    const response = await open(`/spills/${spill}`, { headers: { Range: "bytes=0-0" } });
    return Number(response.headers.get("Content-Range").split("/")[1]);
  } catch (error) {
    if (error.status === 416) return 0;
    throw error;
  }
}

export function Spill({ id, query }) {
  const spill = encodeURIComponent(id);
  const [source, setSource] = useState({});
  useTask(
    () =>
      sizeOf(spill).then(
        (size) => setSource({ data: { spill, size } }),
        (error) => setSource({ error }),
      ),
    [spill],
  );
  return html`
    <${Heading} title="Stored output" above=${html`<span class="mono">spill://${id}</span>`}>
      <button onClick=${() => history.back()}>Back</button>
    <//>
    <${Loaded} query=${source}>
      ${(source) => html`<${Log} source=${source} query=${{ at: "0", ...query }} name=${`${id}.log`}>
        <span class="muted">${bytes(source.size)}</span>
      <//>`}
    <//>
  `;
}
