// How a tool's call and its result are shown. A call's view leaves out no argument, since approvals use it too.

import { plain } from "../format.js";
import { link } from "../router.js";
import { Slot, addBuiltin } from "../slots.js";
import { html } from "../ui.js";
import { coloured } from "./ansi.js";
import { Ref } from "./basics.js";
import { TextDiff, UnifiedDiff, isUnifiedDiff } from "./diff.js";
import { spillId } from "./log.js";
import { Markdown } from "./markdown.js";

const asText = (value) => plain(typeof value === "string" ? value : JSON.stringify(value, null, 2));

const shown = (value) =>
  typeof value === "string" && isUnifiedDiff(value) ? html`<${UnifiedDiff} text=${value} />` : asText(value);

function Arguments({ args }) {
  const given = Object.entries(args).filter(([, value]) => value !== null);
  const rows = given.map(([name, value]) => html`<dt>${plain(name)}</dt><dd>${shown(value)}</dd>`);
  return rows.length > 0 && html`<dl class="arguments">${rows}</dl>`;
}

/** A view that shows one argument as code, above the others. */
const leading =
  (name, kind = "") =>
  ({ args: { [name]: code = "", ...rest } }) =>
    html`<pre class="code ${kind}">${asText(code)}</pre><${Arguments} args=${rest} />`;

const Edit = ({ args: { old = "", new: replacement = "", ...rest } }) => html`
  <${Arguments} args=${rest} />
  <${TextDiff} before=${asText(old)} after=${asText(replacement)} />
`;

const CALLS = {
  bash: leading("command", "prompt"),
  pwsh: leading("command", "prompt"),
  write: leading("content"),
  edit: Edit,
};
for (const [key, view] of Object.entries(CALLS)) addBuiltin("tool.call", { key, view });

const Printed = ({ result }) =>
  html`<pre class="terminal preview" tabindex="0"><span>${coloured(result.text)}</span></pre>`;
const startedJob = ({ args, result }) => args.background && /^Started the job (run_\w+)\./.exec(result.text)?.[1];

addBuiltin("tool.result", {
  when: ({ result }) => result.locators.length > 0,
  view: ({ result }) => html`
    <${Printed} result=${result} />
    <p class="row">
      <span class="muted grow">The model saw this preview.</span>
      ${result.locators.map(
        (each) => html`<a class="button" href=${link("spills", spillId(each))}>Open all output</a>`,
      )}
    </p>
  `,
});
addBuiltin("tool.result", {
  when: startedJob,
  view: (props) => html`
    <${Printed} result=${props.result} />
    <p>The job <${Ref} page="runs" id=${startedJob(props)} /> has its output.</p>
  `,
});
addBuiltin("tool.result", {
  when: ({ tool, result }) => tool === "subagent" && !result.is_error,
  view: ({ result }) => html`<${Markdown} text=${result.text} />`,
});
addBuiltin("tool.result", {
  when: ({ result: { text, locators } }) => !locators.length && /^(.*\n)?--- /.test(text) && isUnifiedDiff(text),
  view: ({ result }) => html`<${UnifiedDiff} text=${result.text} />`,
});

export const ToolCall = (props) =>
  html`<${Slot} name="tool.call" by=${props.tool} props=${props} fallback=${Arguments} />`;
export const ToolResult = (props) => html`<${Slot} name="tool.result" props=${props} fallback=${Printed} />`;

/** A call in one line: the argument that says most. */
export function gist(args) {
  const value = args.command ?? args.pattern ?? args.path ?? Object.values(args)[0] ?? "";
  return asText(value).slice(0, 200);
}
