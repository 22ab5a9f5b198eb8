// A form. It says which field is wrong, beside that field, and keeps what was typed until it has been accepted.
//
// A field is `{name, label}`, where `name` is its place in the request, like "job.timeout". It may also have:
//   type         a key of `TYPES`; by default "line"
//   options      pairs of a value and its label, to choose from
//   required, fixed, placeholder, hint
//   wide, more   it takes a whole row; it is folded away under "More options"
//   when(typed)  whether it applies, given the texts of all fields by their names
//   about        a pattern for those of the API's messages that concern it, but do not begin with its name
//   local        it only steers the form, and is not sent
//   view         a component to draw in place of an input. It is given the `values` and the `changes` so far.

import { useAction } from "../hooks.js";
import { html, useLayoutEffect, useRef, useState } from "../ui.js";
import { Button } from "./action.js";
import { Sentence } from "./basics.js";
import { TYPES } from "./field-types.js";

/** By form. In memory alone, since a field may hold a secret. */
const drafts = new Map();

const typeOf = (field) => TYPES[field.type ?? "line"];
const valueAt = (object, name) => name.split(".").reduce((inner, part) => inner?.[part], object);

function put(object, name, value) {
  const parts = name.split(".");
  const last = parts.pop();
  parts.reduce((inner, part) => (inner[part] ??= {}), object)[last] = value;
}

function textOf(field, initial) {
  const value = valueAt(initial, field.name);
  return value == null ? (field.options?.[0][0] ?? "") : typeOf(field).show(value);
}

/** `values` of the fields that are filled in; `changes` from `initial`, as a JSON merge patch; and what is `wrong`. */
function read(fields, typed, initial) {
  const [values, changes, wrong] = [{}, {}, {}];
  for (const field of fields.filter((each) => !each.local && !each.view)) {
    const [text, before] = [typed[field.name], valueAt(initial, field.name)];
    try {
      if (field.required && !text.trim()) throw new Error("Fill this in.");
      const value = text.trim() ? typeOf(field).read(text, before) : null;
      if (text.trim()) put(values, field.name, value);
      if (text === textOf(field, initial)) continue;
      const dropped = field.type === "pairs" && value && Object.keys(before ?? {}).map((name) => [name, null]);
      put(changes, field.name, dropped ? { ...Object.fromEntries(dropped), ...value } : value);
    } catch (error) {
      wrong[field.name] = error.message;
    }
  }
  return { values, changes, wrong };
}

/** The API's message, shared out among the fields that it names. The rest is under "". */
function blame(fields, message) {
  const wrong = {};
  for (const part of message.split(/; (?=[\w.]+(?:, [^:]*)?: )/)) {
    // A check of a whole object puts the object's name before the field's: "job: ref: it needs a repo".
    const spellings = (name) => [name, name.replace(".", ": "), name.split(".").pop()];
    const begins = ({ name }) =>
      spellings(name).find((each) => [": ", ", ", "."].some((mark) => part.startsWith(each + mark)));
    const field =
      fields.find((each) => begins(each) === each.name) ??
      fields.find(begins) ??
      fields.find((each) => each.about?.test(part));
    const text = field && begins(field) ? part.slice(begins(field).length).replace(/^[:,.] ?/, "") : part;
    wrong[field?.name ?? ""] = [wrong[field?.name ?? ""], text].filter(Boolean).join("; ");
  }
  return wrong;
}

function Field({ field, text, wrong, change }) {
  const { rows, mono, input } = typeOf(field);
  const id = `field-${field.name}`;
  const shared = {
    id,
    name: field.name,
    value: text,
    class: mono ? "mono" : null,
    disabled: field.fixed,
    placeholder: field.placeholder,
    autocomplete: "off",
    autocapitalize: field.type === "prose" ? null : "off",
    spellcheck: field.type === "prose",
    "aria-required": field.required || null,
    "aria-invalid": wrong ? "true" : null,
    "aria-describedby": `${id}-note`,
    onInput: (event) => change(event.target.value),
  };
  const option = ([value, label]) => html`<option value=${value}>${label}</option>`;
  return html`<div class="field ${field.wide ? "wide" : ""}">
    <label for=${id}>${field.label}</label>
    ${
      field.options
        ? html`<select ...${shared}>${field.options.map(option)}</select>`
        : rows
          ? html`<textarea ...${shared} rows=${rows} />`
          : html`<input ...${shared} type=${input ?? "text"} />`
    }
    <small id="${id}-note" class=${wrong ? "wrong bad" : "muted"} role=${wrong ? "alert" : null}>
      <${Sentence} text=${wrong ? `${field.label}: ${wrong}` : field.hint || ""} />
    </small>
  </div>`;
}

/** `id` names the draft, and `initial` is what the fields begin as. `submit(values, changes)` does the work, under a
 * button with `label`. `back` is where to go instead. */
export function Form({ id, fields, initial = {}, submit, label, back }) {
  const [edits, setEdits] = useState(drafts.get(id) ?? {});
  const [wrong, setWrong] = useState({});
  const [refusals, setRefusals] = useState(0);
  const element = useRef();
  // What someone else changes meanwhile must not look like a change of this person's.
  const [before] = useState(initial);
  const typed = { ...Object.fromEntries(fields.map((field) => [field.name, textOf(field, before)])), ...edits };
  const shown = fields.filter((field) => field.when?.(typed) ?? true);
  const now = read(shown, typed, before);

  function keep(edits) {
    drafts.set(id, edits);
    setEdits(edits);
  }
  function refuse(wrong) {
    setWrong(wrong);
    setRefusals((count) => count + 1);
  }
  const sending = useAction(async (event) => {
    event.preventDefault();
    if (Object.keys(now.wrong).length) return refuse(now.wrong);
    try {
      setWrong({});
      await submit(now.values, now.changes);
      keep({});
    } catch (error) {
      refuse(error.lasting ? blame(shown, error.message) : { "": error.message });
    }
  });
  useLayoutEffect(() => {
    const invalid = [...element.current.querySelectorAll("[aria-invalid]")];
    for (const each of invalid) each.closest("details")?.setAttribute("open", "");
    invalid[0]?.focus();
  }, [refusals]);

  function draw(field) {
    const { name, view } = field;
    if (view) return html`<${view} key=${name} ...${field} values=${now.values} changes=${now.changes} />`;
    function change(text) {
      keep({ ...edits, [name]: text });
      setWrong({ ...wrong, [name]: null });
    }
    return html`<${Field} key=${name} field=${field} text=${typed[name]} wrong=${wrong[name]} change=${change} />`;
  }
  const [first, more] = [shown.filter((field) => !field.more), shown.filter((field) => field.more)];
  const [unfolded] = useState(more.some((field) => !field.options && typed[field.name]));
  return html`<form ref=${element} class="card form" novalidate onSubmit=${sending.run}>
    ${first.length > 0 && html`<div class="fields">${first.map(draw)}</div>`}
    ${
      more.length > 0 &&
      html`<details open=${unfolded}>
        <summary>More options</summary>
        <div class="fields">${more.map(draw)}</div>
      </details>`
    }
    ${wrong[""] && html`<p class="notice bad" role="alert"><${Sentence} text=${wrong[""]} /></p>`}
    <div class="row">
      <${Button} kind="primary" busy=${sending.busy}>${label}<//>
      ${back && html`<a class="button" href=${back} onClick=${() => keep({})}>Discard</a>`}
    </div>
  </form>`;
}
