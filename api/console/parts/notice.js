// What came of an action. It belongs to the page, since the button or the card that was pressed may be gone by then.

import { useEvent } from "../hooks.js";
import { html, useState } from "../ui.js";
import { Sentence } from "./basics.js";

const notices = new EventTarget();

/** It stays until it is dismissed, another action begins or the page changes. Without a text, it clears the last. */
export const announce = (text, tone = "bad") =>
  notices.dispatchEvent(new CustomEvent("notice", { detail: text ? { text, tone } : null }));

export function Notice() {
  const [notice, setNotice] = useState(null);
  useEvent(notices, "notice", ({ detail }) => setNotice(detail));
  if (!notice) return null;
  return html`<div class="notice outcome ${notice.tone}" role="alert">
    <p class="grow verbatim"><${Sentence} text=${notice.text} /></p>
    <button class="quiet" onClick=${() => announce()}>Dismiss</button>
  </div>`;
}
