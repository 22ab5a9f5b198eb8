// The box in which a message is written. Enter sends it, and Shift+Enter begins a line.

import { useAction } from "../hooks.js";
import { html, useState } from "../ui.js";
import { Button } from "./action.js";
import { Failure } from "./basics.js";

/** `modes` are pairs of a mode and its button's label. The last is the one that Enter takes. */
export function Composer({ send, modes, placeholder, children }) {
  const [text, setText] = useState("");
  const sending = useAction(async (mode) => {
    await send(text.trim(), mode);
    setText((now) => (now === text ? "" : now));
  });
  const ready = Boolean(text.trim()) && !sending.busy;
  function pressed(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (ready) sending.run(modes.at(-1)[0]);
  }
  const kindOf = (mode) => (mode === modes.at(-1)[0] ? "primary" : "");
  const button = ([mode, label]) =>
    html`<${Button} kind=${kindOf(mode)} disabled=${!ready} press=${() => sending.run(mode)}>${label}<//>`;
  return html`<div class="card composer">
    <textarea
      rows="2"
      aria-label="Message"
      placeholder=${placeholder}
      value=${text}
      onInput=${(event) => setText(event.target.value)}
      onKeyDown=${pressed}
    />
    <div class="row wrap">
      <div class="grow row">${children}</div>
      <div class="row modes">${modes.map(button)}</div>
    </div>
    <${Failure} error=${sending.error} />
  </div>`;
}
