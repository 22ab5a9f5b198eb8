// Buttons that change something, and the confirmation of those that may do harm.

import { useAction, useEvent } from "../hooks.js";
import { html, useLayoutEffect, useRef, useState } from "../ui.js";
import { announce } from "./notice.js";

const SETTLE = 500;

/** It takes no press that was meant for something else: not the second of a double click, and none just after it has
 * appeared, been pressed, or changed its label or its `place`. Without `press`, it submits its form. */
export function Button({ press, kind = "", disabled, busy, place, children }) {
  const [presses, setPresses] = useState(0);
  const [settled, setSettled] = useState(null);
  const shape = `${presses} ${place} ${children}`;
  useLayoutEffect(() => {
    const timer = setTimeout(() => setSettled(shape), SETTLE);
    return () => clearTimeout(timer);
  }, [shape]);
  const inert = Boolean(busy) || settled !== shape;
  function pressed(event) {
    if (!press && !event.detail) return; // Enter, in one of its form's fields
    if (inert || event.detail > 1) return event.preventDefault();
    setPresses(presses + 1);
    press?.();
  }
  return html`<button
    type=${press ? "button" : "submit"}
    class=${kind}
    disabled=${disabled}
    aria-disabled=${inert || null}
    aria-busy=${busy || null}
    onClick=${pressed}
  >
    ${children}
  </button>`;
}

const questions = new EventTarget();
const agreed = (question) =>
  new Promise((answer) => questions.dispatchEvent(new CustomEvent("asked", { detail: { ...question, answer } })));

/** It belongs to the page, so it holds whatever becomes of the button that asked. */
export function Confirmation() {
  const [question, setQuestion] = useState(null);
  const dialog = useRef();
  useEvent(questions, "asked", ({ detail }) => setQuestion(detail));
  useLayoutEffect(() => void dialog.current?.showModal(), [question]);
  if (!question) return null;
  function close(yes) {
    dialog.current?.close();
    setQuestion(null);
    question.answer(yes);
  }
  return html`<dialog ref=${dialog} class="card" aria-labelledby="warning" onClose=${() => close(false)}>
    <p id="warning">${question.warning}</p>
    <div class="row">
      <button onClick=${() => close(false)}>Go back</button>
      <${Button} kind="danger" press=${() => close(true)}>${question.confirm}<//>
    </div>
  </dialog>`;
}

/** A button that runs `act`, and announces its failure. With `confirm`, the label of a second button, it first shows
 * `warning` and waits for that one. What it then does is what it offered when it was pressed. */
export function Action({ act, confirm, warning, ...button }) {
  const action = useAction(async () => {
    announce();
    try {
      if (!confirm || (await agreed({ confirm, warning }))) await act();
    } catch (error) {
      announce(error.message);
    }
  });
  return html`<${Button} ...${button} press=${action.run} busy=${action.busy} />`;
}
