// The box in which a message is written. Enter sends it, and Shift+Enter begins a line.

import { hasSignIn, news } from "../api.js";
import { useAction, useEvent } from "../hooks.js";
import { identity } from "../identity.js";
import { html, useRef, useState } from "../ui.js";
import { Button } from "./action.js";
import { Failure } from "./basics.js";
import { Icon } from "./icons.js";
import { Attachment, IMAGE_TYPES, attachmentOf } from "./images.js";

const DRAFT = "seams.draft.";
const drafts = new Map();

news.addEventListener("signed-out", () => {
  if (hasSignIn()) return; // it has only lapsed, and its holder is about to sign in again
  drafts.clear();
  for (const key of Object.keys(localStorage)) if (key.startsWith(DRAFT)) localStorage.removeItem(key);
});

/** `{text, images}` of what has not been sent. The text outlasts the tab, and the images last until a reload. */
function useDraft(place) {
  const key = `${DRAFT}${identity.name}.${place}`;
  const current = () => drafts.get(key) ?? { text: localStorage.getItem(key) ?? "", images: [] };
  const [draft, setDraft] = useState(current);
  function change(changes) {
    const next = { ...current(), ...changes(current()) };
    drafts.set(key, next);
    setDraft(next);
    localStorage.removeItem(key);
    try {
      if (next.text) localStorage.setItem(key, next.text);
    } catch {
      // The storage is full, and the draft lasts until a reload.
    }
  }
  return [draft, change];
}

/** `modes` are pairs of a mode and its button's label. The last is the one that Enter takes. `send` gets the fields of
 * the message, and `place` names its draft. */
export function Composer({ place, send, modes, placeholder, children }) {
  const [{ text, images }, change] = useDraft(place);
  const chooser = useRef();
  const without = (gone) => (now) => ({ images: now.images.filter((each) => !gone.includes(each)) });
  const sending = useAction(async (mode) => {
    await send({ text: text.trim(), mode, images: images.map(({ name, data }) => ({ name, data })) });
    change((now) => ({ text: now.text === text ? "" : now.text, ...without(images)(now) }));
  });
  const attaching = useAction(async (files) => {
    const outcomes = await Promise.allSettled(files.map(attachmentOf));
    change((now) => ({ images: [...now.images, ...outcomes.flatMap(({ value }) => value ?? [])] }));
    const refusals = outcomes.flatMap(({ reason }) => reason?.message ?? []);
    if (refusals.length) throw new Error(refusals.join(" "));
  });
  const ready = Boolean(text.trim()) && !sending.busy && !attaching.busy;
  function pressed(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (ready) sending.run(modes.at(-1)[0]);
  }
  function given(event) {
    const { files, types } = event.clipboardData ?? event.dataTransfer;
    // Cells copied from a spreadsheet come as text and as a picture of it.
    if (!files.length || (event.clipboardData && types.includes("text/plain"))) return;
    event.preventDefault();
    attaching.run([...files]);
  }
  // Anywhere on the page, since a browser opens a file that is dropped where nothing takes it.
  useEvent(window, "dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
  useEvent(window, "drop", given);
  useEvent(window, "paste", given);
  const choose = () => chooser.current.click();
  function chosen({ target }) {
    attaching.run([...target.files]);
    target.value = "";
  }
  const kindOf = (mode) => (mode === modes.at(-1)[0] ? "primary" : "");
  const button = ([mode, label]) =>
    html`<${Button} kind=${kindOf(mode)} disabled=${!ready} press=${() => sending.run(mode)}>${label}<//>`;
  const attachment = (image) => html`<${Attachment} image=${image} remove=${() => change(without([image]))} />`;
  return html`<div class="card composer">
    ${images.length > 0 && html`<ul class="attachments row wrap">${images.map(attachment)}</ul>`}
    <textarea
      rows="2"
      aria-label="Message"
      placeholder=${images.length ? "Say what to do with it" : placeholder}
      value=${text}
      onInput=${({ target }) => change(() => ({ text: target.value }))}
      onKeyDown=${pressed}
    />
    <div class="row wrap">
      <input ref=${chooser} type="file" accept=${IMAGE_TYPES.join()} multiple hidden onChange=${chosen} />
      <div class="grow row">
        <button class="quiet" aria-label="Attach an image" title="Attach an image" onClick=${choose}>
          <${Icon} name="image" />
        </button>
        ${children}
      </div>
      <div class="row modes">${modes.map(button)}</div>
    </div>
    <${Failure} error=${sending.error ?? attaching.error} />
  </div>`;
}
