// Values in words.

import { asText, isMapping } from "./json.js";

export const number = (value) => value.toLocaleString("en");
export const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
/** Nothing is counted for a model without prices, so zero may mean unknown. */
export const dollars = (cost) => (cost ? `$${cost.toFixed(cost < 0.1 ? 4 : 2)}` : "–");
export const shortId = (id) => id.slice(0, 12);

export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log2(size || 1) / 10));
  return power ? `${(size / 1024 ** power).toFixed(1)} ${" KMGT"[power]}iB` : `${size} B`;
}

/** The two largest units, or `units` of them. */
export function duration(seconds, units = 2) {
  if (seconds < 1) return `${Math.max(0, Math.round(seconds * 1000))}ms`;
  if (seconds < 10) return `${Number(seconds.toFixed(1))}s`;
  const amounts = [seconds / 86400, (seconds / 3600) % 24, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const parts = amounts.map((amount, index) => amount && amount + "dhms"[index]);
  const largest = parts.findIndex(Boolean);
  return parts
    .slice(largest, largest + units)
    .filter(Boolean)
    .join(" ");
}

export function relative(time) {
  const seconds = Math.round((new Date(time) - Date.now()) / 1000);
  if (!seconds) return "now";
  return seconds > 0 ? `in ${duration(seconds)}` : `${duration(-seconds, 1)} ago`;
}

/** By zone. Making a formatter costs far more than using it. */
const clocks = new Map();

export function moment(time, timeZone) {
  if (!clocks.has(timeZone))
    clocks.set(timeZone, new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "medium", timeZone }));
  return clocks.get(timeZone).format(new Date(time));
}

/** As a field for a date and a time holds it. Swedish writes dates as ISO 8601 does. */
export const wallTime = (time, timeZone) =>
  new Date(time).toLocaleString("sv", { timeZone }).replace(" ", "T").replace(/:00$/, "");

export const isOver = (run) => !["waiting", "queued", "running"].includes(run.state);

export const took = (run) =>
  run.started_at && duration((new Date(run.finished_at ?? Date.now()) - new Date(run.started_at)) / 1000);

const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`);
export const commandLine = (command) => (Array.isArray(command) ? command.map(quoted).join(" ") : command);

/** What a run does: its command, or its message. */
export const subject = (run) => (commandLine(run.command) ?? run.text ?? "").slice(0, 300);
const valuesOf = (item) => (isMapping(item) ? Object.values(item).map(asText).join(", ") : asText(item));
const itemOf = ({ item }) => (item == null ? "" : ` (${valuesOf(item)})`);
export const title = (run) => (run.name ?? (subject(run) || run.kind)) + itemOf(run);

export const reasonOf = (run) => (run.reason === "exit" && run.exit_code ? `exit ${run.exit_code}` : run.reason);

/** Why a run did not succeed: its error, or the last `lines` that it printed before it failed. */
export function causeOf(run, lines = 1) {
  const printed = run.state === "failed" ? run.stderr?.preview || run.stdout?.preview : "";
  return run.error ?? (printed ?? "").replace(/\x1b\[[\d;]*m/g, "").trim().split(/\r?\n/).slice(-lines).join("\n");
}

export const tokens = (usage) =>
  `${compact(usage.input_tokens)} in, ${compact(usage.output_tokens)} out${usage.estimated ? " (estimated)" : ""}`;

/** Characters that hide or reorder the text around them, spelled out: what a person approves must be what they read. */
export const plain = (text) =>
  String(text).replace(
    /(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu,
    (found) => `\\u{${found.codePointAt(0).toString(16)}}`,
  );
