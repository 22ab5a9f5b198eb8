// A model's Markdown as elements. HTML in it stays text, and an image becomes a link, so that nothing is fetched.

import { html, useMemo } from "../ui.js";
import { lexer } from "../vendor/marked.js";

// The lexer can take quadratic time.
const LONGEST = 50_000;
const ENTITIES = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#39;": "'", "&nbsp;": "\u00a0" };

const inside = (token) => token.tokens.map(node);
const wrapped = (tag) => (token) => html`<${tag}>${inside(token)}<//>`;
const cells = (tag, row) => row.map((cell) => html`<${tag} style=${{ textAlign: cell.align }}>${inside(cell)}<//>`);

function anchor({ href }, text) {
  if (!/^(https?:\/\/|mailto:)/i.test(href)) return text;
  return html`<a href=${href} title=${href} target="_blank" rel="noopener noreferrer">${text}</a>`;
}

const NODES = {
  space: () => null,
  def: () => null,
  br: () => html`<br />`,
  hr: () => html`<hr />`,
  paragraph: wrapped("p"),
  blockquote: wrapped("blockquote"),
  strong: wrapped("strong"),
  em: wrapped("em"),
  del: wrapped("del"),
  list_item: wrapped("li"),
  heading: (token) => wrapped(token.depth < 3 ? "h3" : "h4")(token),
  checkbox: ({ checked }) => (checked ? "☑ " : "☐ "),
  escape: ({ text }) => text,
  text: (token) => (token.tokens ? inside(token) : token.text.replace(/&#?\w+;/g, (found) => ENTITIES[found] ?? found)),
  html: ({ raw, block }) => (block ? html`<p class="verbatim">${raw.trim()}</p>` : raw),
  code: ({ text }) => html`<pre class="code" tabindex="0">${text}</pre>`,
  codespan: ({ text }) => html`<code>${text}</code>`,
  link: (token) => anchor(token, inside(token)),
  image: (token) => anchor(token, `[image: ${token.text}]`),
  list: ({ ordered, start, items }) =>
    html`<${ordered ? "ol" : "ul"} start=${ordered ? start : null}>${items.map(node)}<//>`,
  table: ({ header, rows }) => html`<table>
    <thead><tr>${cells("th", header)}</tr></thead>
    <tbody>${rows.map((row) => html`<tr>${cells("td", row)}</tr>`)}</tbody>
  </table>`,
};

const node = (token) => (NODES[token.type] ? NODES[token.type](token) : token.raw);

function nodes(text) {
  try {
    if (text.length <= LONGEST) return lexer(text).map(node);
  } catch {
    // nested too deeply
  }
  return html`<p class="verbatim">${text}</p>`;
}

export const Markdown = ({ text }) => useMemo(() => html`<div class="markdown">${nodes(text)}</div>`, [text]);
