// The points at which the page can be added to. The console's own views and renderers come in the same way.

import { html, useErrorBoundary } from "./ui.js";

const KINDS = {
  single: (entries) => entries.slice(0, 1),
  list: (entries) => entries,
  keyed: (entries, key) => entries.filter((entry) => entry.key === key).slice(0, 1),
  chain: (entries, _, props) => [entries.find((entry) => !entry.when || entry.when(props))].filter(Boolean),
};

const SLOTS = {
  brand: "single",
  "overview.panel": "list",
  "run.panel": "list",
  "session.panel": "list",
  page: "keyed",
  "tool.call": "keyed",
  "tool.result": "chain",
};

const BUILTIN_PRIORITY = -1000;
const added = new Map(Object.keys(SLOTS).map((name) => [name, []]));

/** The higher `priority` goes first, and then what was added first. */
export function add(name, entry) {
  if (!added.has(name)) throw new Error(`There is no slot ${name}. The slots are ${[...added.keys()].join(", ")}.`);
  if (typeof entry.view !== "function") throw new Error(`An entry of ${name} needs a view, which is a component.`);
  if (SLOTS[name] === "keyed" && !entry.key) throw new Error(`An entry of ${name} needs a key.`);
  added.get(name).push({ priority: 0, ...entry });
  added.get(name).sort((one, other) => other.priority - one.priority);
}

export const addBuiltin = (name, entry) => add(name, { priority: BUILTIN_PRIORITY, ...entry });
export const entriesOf = (name) => added.get(name);

function Guard({ name, children }) {
  const [error] = useErrorBoundary((error) => console.error(error));
  return error ? html`<p class="notice bad" role="alert">This part (${name}) broke: ${error.message}</p>` : children;
}

function Chosen({ name, by, props, fallback }) {
  const chosen = KINDS[SLOTS[name]](entriesOf(name), by, props);
  if (!chosen.length) return fallback && html`<${fallback} ...${props} />`;
  return chosen.map(({ view }) => html`<${Guard} name=${name}><${view} ...${props} /><//>`);
}

/** `by` is the key of a keyed slot, and `fallback` the view for when nothing applies. */
export const Slot = (slot) => html`<${Guard} name=${slot.name}><${Chosen} ...${slot} /><//>`;
