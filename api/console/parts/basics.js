// The small pieces that every view is made of.

import { moment, relative, shortId } from "../format.js";
import { changed, link, refine } from "../router.js";
import { html, useEffect, useLayoutEffect, useRef } from "../ui.js";
import { Icon } from "./icons.js";

const TONES = {
  good: ["succeeded", "active", "allowed", "available", "delivered"],
  bad: ["failed", "failing", "denied"],
  busy: ["running"],
  warn: ["waiting", "pending", "paused", "draining"],
  next: ["queued"],
};
export const toneOf = (state) => Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "idle";

export const State = ({ state, reason }) =>
  html`<span class="state ${toneOf(state)}">
    <${Icon} name=${toneOf(state)} /><span>${state}</span>${reason && html`<small>${reason}</small>`}
  </span>`;

export const Time = ({ at }) => at && html`<time datetime=${at} title=${moment(at)}>${relative(at)}</time>`;
export const Ref = ({ page, id }) => html`<a class="mono" href=${link(page, id)}>${shortId(id)}</a>`;
export const Tags = ({ tags }) => html`<span class="tags">${tags.map((tag) => html`<span>${tag}</span>`)}</span>`;
export const Failure = ({ error }) => error && html`<p class="notice bad" role="alert">${error.message}</p>`;

/** A sentence from the API, which puts commands between backticks. */
export const Sentence = ({ text }) =>
  text.split("`").map((part, index) => (index % 2 ? html`<code>${part}</code>` : part));

export const Empty = ({ title, children }) =>
  html`<div class="empty"><strong>${title}</strong><p>${children}</p></div>`;

export function Heading({ title, above, beside, children }) {
  useEffect(() => void (document.title = `${title.slice(0, 60)} · Seams`), [title]);
  return html`<header class="heading">
    <div class="grow">
      ${above && html`<div class="crumbs">${above}</div>`}
      <div class="row"><h1 class="clip" title=${title}>${title}</h1>${beside}</div>
    </div>
    <div class="row wrap">${children}</div>
  </header>`;
}

export const Card = ({ title, aside, children }) =>
  html`<section class="card">${title && html`<header><h2>${title}</h2>${aside}</header>`}${children}</section>`;

/** A query's data, given to the one child; before that a placeholder, or what went wrong. */
export function Loaded({ query: { data, error }, children }) {
  if (data) return html`<${Failure} error=${error} />${children(data)}`;
  if (!error) return html`<div class="loading" role="status" aria-label="Loading"></div>`;
  const title = { 403: "Not allowed", 404: "Not found", 410: "Expired" }[error.status] ?? "This cannot be shown";
  return html`<div role="alert"><${Empty} title=${title}><${Sentence} text=${error.message} /><//></div>`;
}

/** Names and values, less those that are empty. */
export const Facts = ({ of }) =>
  html`<dl class="facts">
    ${Object.entries(of)
      .map(([name, value]) => (value || value === 0) && html`<div><dt>${name}</dt><dd>${value}</dd></div>`)
      .filter(Boolean)}
  </dl>`;

/** `columns` maps a heading to `[class, cell]`, and perhaps to what is drawn in the heading's place. On a phone, those
 * of the class `extra` are left out. */
export const Table = ({ columns, rows }) =>
  html`<table class="list">
    <thead>
      <tr>
        ${Object.entries(columns).map(
          ([name, [kind, , head = name]]) => html`<th class=${kind} scope="col">${head}</th>`,
        )}
      </tr>
    </thead>
    <tbody>
      ${rows.map(
        (row, index) => html`<tr key=${row.id ?? index}>
          ${Object.values(columns).map(([kind, cell]) => html`<td class=${kind}>${cell(row)}</td>`)}
        </tr>`,
      )}
    </tbody>
  </table>`;

const FURTHER_BACK = html`<${Empty} title="Nothing among these">There may be older matches.<//>`;

/** A query's page as a table, or `empty`. With `cursor`, which is this page's or "", it links to the next. */
export const Listing = ({ query, columns, empty, cursor }) =>
  html`<${Loaded} query=${query}>
    ${(page) => html`
      ${page.items.length > 0 && html`<${Table} columns=${columns} rows=${page.items} />`}
      ${!page.items.length && (page.cursor ? FURTHER_BACK : empty)}
      ${cursor !== undefined && html`<${Pager} cursor=${cursor} next=${page.cursor} />`}
    `}
  <//>`;

export const Pager = ({ cursor, next }) =>
  Boolean(cursor || next) &&
  html`<nav class="pager" aria-label="Paging">
    ${cursor && html`<a class="button" href=${changed({})}>Newest</a>`}
    ${next && html`<a class="button" href=${changed({ cursor: next })}>Older</a>`}
  </nav>`;

/** Links that set one parameter of the view. `options` are pairs of a value and its label. */
export const Choice = ({ name, label, value, options, resets }) =>
  html`<nav class="choice" aria-label=${label}>
    ${options.map(
      ([each, text]) =>
        html`<a href=${changed({ ...resets, [name]: each })} aria-current=${each === value || null}>${text}</a>`,
    )}
  </nav>`;

/** A field that sets the parameter `name` once typing pauses. */
export function Search({ name = "q", value = "", label, placeholder = label, resets }) {
  const [field, timer] = [useRef(), useRef()];
  useEffect(() => () => clearTimeout(timer.current), []);
  useLayoutEffect(() => {
    if (field.current.value.trim() !== value) field.current.value = value;
  }, [value]);
  function typed() {
    clearTimeout(timer.current);
    timer.current = setTimeout(() => refine({ ...resets, [name]: field.current.value.trim() }), 250);
  }
  return html`<input ref=${field} type="search" placeholder=${placeholder} aria-label=${label} onInput=${typed} />`;
}
