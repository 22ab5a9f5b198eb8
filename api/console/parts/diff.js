// Diffs by lines: of two texts, as a tool wrote one, and of each file in a patch.

import { count, number, plain } from "../format.js";
import { html, useMemo, useState } from "../ui.js";

const MAX_COMPARISONS = 4_000_000;
const LINES_AT_A_TIME = 1000;
const TAGS = { "+": "ins", "-": "del" };

const signed = (sign) => (text) => ({ sign, text });

/** By the longest common subsequence. Blocks too large for that are shown as removed and added. */
function aligned(old, fresh) {
  if (old.length * fresh.length > MAX_COMPARISONS) return [...old.map(signed("-")), ...fresh.map(signed("+"))];
  const common = Array.from({ length: old.length + 1 }, () => new Uint16Array(fresh.length + 1));
  for (let i = old.length - 1; i >= 0; i--)
    for (let j = fresh.length - 1; j >= 0; j--)
      common[i][j] = old[i] === fresh[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
  const lines = [];
  for (let i = 0, j = 0; i < old.length || j < fresh.length;) {
    if (old[i] === fresh[j]) lines.push({ sign: " ", text: old[(j++, i++)] });
    else if (j === fresh.length || (i < old.length && common[i + 1][j] >= common[i][j + 1]))
      lines.push({ sign: "-", text: old[i++] });
    else lines.push({ sign: "+", text: fresh[j++] });
  }
  return lines;
}

function compared(before, after) {
  const [old, fresh] = [before, after].map((text) => (text ? text.split("\n") : []));
  if (old.at(-1) === "" && fresh.at(-1) === "") [old, fresh].forEach((lines) => lines.pop());
  return aligned(old, fresh);
}

function Line({ line: { sign, text, number } }) {
  if (sign === "@") return html`<div class="hunk">${plain(text)}</div>`;
  return html`<${TAGS[sign] ?? "div"} data-line=${number}><b>${sign}</b><span>${plain(text)}</span><//>`;
}

function Lines({ lines, kind = "" }) {
  const [shown, setShown] = useState(LINES_AT_A_TIME);
  const left = lines.length - shown;
  const more = () => setShown(shown + LINES_AT_A_TIME);
  return html`<div class="diff ${kind}">
    ${lines.slice(0, shown).map((line) => html`<${Line} line=${line} />`)}
    ${left > 0 && html`<button onClick=${more}>Show more: ${count(left, "line")} left</button>`}
  </div>`;
}

export const TextDiff = ({ before, after }) =>
  html`<${Lines} lines=${useMemo(() => compared(before, after), [before, after])} />`;

const HEADING = /^--- .*\n\+\+\+ .*\n(?=@@ )/m;

export const isUnifiedDiff = (text) => HEADING.test(text);

/** Every line of the text is shown, whether or not it belongs to a hunk. */
export function UnifiedDiff({ text }) {
  const line = (each, index, all) => {
    const heads = [index - 1, index].some((first) => isUnifiedDiff(all.slice(first, first + 3).join("\n")));
    return heads || !/^[-+ ]/.test(each) ? { sign: "@", text: each } : { sign: each[0], text: each.slice(1) };
  };
  return html`<${Lines} lines=${useMemo(() => text.replace(/\n$/, "").split("\n").map(line), [text])} />`;
}

/** Git quotes a name that is not plain ASCII as C would, byte by byte. */
function unquoted(name) {
  if (!name.startsWith('"')) return name;
  const escapes = { a: "\x07", b: "\b", t: "\t", n: "\n", v: "\v", f: "\f", r: "\r" };
  const bytes = name
    .slice(1, -1)
    .replace(/\\([0-7]{3}|.)/g, (_, code) =>
      code[1] ? String.fromCharCode(parseInt(code, 8)) : (escapes[code] ?? code),
    );
  return new TextDecoder().decode(Uint8Array.from(bytes, (byte) => byte.charCodeAt(0)));
}

const MODES = { 100644: "not executable", 100755: "executable", 120000: "symbolic link" };

function readHeader(file, line) {
  const [, field, value] =
    /^(new file mode|deleted file|new mode|rename from|rename to|GIT binary) (.*)/.exec(line) ?? [];
  if (field === "new file mode") file.notes.push("new", ...(value === "100644" ? [] : [MODES[value] ?? value]));
  else if (field === "deleted file") file.notes.push("deleted");
  else if (field === "new mode") file.notes.push(`now ${MODES[value] ?? value}`);
  else if (field === "rename from") file.notes.push(`was ${unquoted(value)}`);
  else if (field === "rename to") file.name = unquoted(value);
  else if (field === "GIT binary") file.notes.push("binary");
}

function filesOf(patch) {
  const files = [];
  let file, old, fresh;
  for (const line of patch.split("\n")) {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(line);
    if (line.startsWith("diff --git ")) {
      // Both names are the same here, unless later lines tell of a renaming.
      const names = line.slice("diff --git ".length);
      const name = unquoted(names.slice(Math.ceil(names.length / 2))).slice("b/".length);
      files.push((file = { name, notes: [], lines: [] }));
    } else if (!file || !line) continue;
    else if (hunk) {
      [old, fresh] = [Number(hunk[1]), Number(hunk[2])];
      file.lines.push({ sign: "@", text: line });
    } else if (!file.lines.length) readHeader(file, line);
    else if (line[0] === "\\") file.lines.push({ sign: "@", text: line.slice(2) });
    else {
      file.lines.push({ sign: line[0], text: line.slice(1), number: line[0] === "-" ? old : fresh });
      [old, fresh] = [old + (line[0] !== "+"), fresh + (line[0] !== "-")];
    }
  }
  return files;
}

function Tally({ lines }) {
  const total = (sign) => number(lines.filter((line) => line.sign === sign).length);
  return html`<span class="tally">
    <span class="good">+${total("+")}</span> <span class="bad">−${total("-")}</span>
  </span>`;
}

function File({ file: { name, notes, lines }, opened }) {
  const [open, setOpen] = useState(opened);
  return html`<details class="file" open=${open} onToggle=${(event) => setOpen(event.target.open)}>
    <summary>
      <span class="grow">
        <span class="mono">${plain(name)}</span> <small class="muted">${plain(notes.join(", "))}</small>
      </span>
      ${lines.length > 0 && html`<${Tally} lines=${lines} />`}
    </summary>
    ${open && lines.length > 0 && html`<${Lines} lines=${lines} kind="numbered" />`}
  </details>`;
}

/** Every file is listed. Those that fit `LINES_AT_A_TIME` together are open. */
export function Patch({ text }) {
  const files = useMemo(() => filesOf(text), [text]);
  const all = files.flatMap((file) => file.lines);
  let room = LINES_AT_A_TIME;
  const fits = ({ lines }) => lines.length <= room && (room -= lines.length) >= 0;
  return html`<div class="patch">
    <p class="muted">${count(files.length, "file")} changed <${Tally} lines=${all} /></p>
    ${files.map((file, index) => html`<${File} key="${index} ${file.name}" file=${file} opened=${fits(file)} />`)}
  </div>`;
}
