// The options of a job, a turn and a workflow, as the fields of a form.

import { asText, isMapping } from "../json.js";

const SANDBOXES = [
  ["", "The worker's own"],
  ...["read-only", "workspace-write", "full-access"].map((each) => [each, each]),
];

const COMMON = [
  { name: "name", label: "Name" },
  { name: "timeout", label: "Timeout", type: "duration", hint: "Like 90s or 1h30m." },
  { name: "tags", label: "Tags", type: "list", hint: "Separated by commas." },
  { name: "workspace", label: "Workspace", hint: "A folder that lasts between runs." },
  { name: "cwd", label: "Folder", hint: "Within the workspace, or absolute." },
  {
    name: "env",
    label: "Variables",
    type: "pairs",
    placeholder: "NAME=value",
    hint: "One a line. Values are never shown again, and a name alone keeps the value that it has.",
    wide: true,
    more: true,
  },
  {
    name: "labels",
    label: "Labels",
    type: "pairs",
    placeholder: "gpu=a100",
    hint: "What its worker must have, one a line.",
    wide: true,
    more: true,
  },
  { name: "secrets", label: "Secrets", type: "list", more: true },
  { name: "limits", label: "Limits", type: "list", about: /^There is no limit/, more: true },
  { name: "priority", label: "Priority", type: "number", placeholder: "0", more: true },
  { name: "volume", label: "Volume", about: /is on the volume/, more: true },
  { name: "repo", label: "Repository", more: true },
  { name: "ref", label: "Branch, tag or commit", more: true },
  { name: "sandbox", label: "Sandbox", options: SANDBOXES, more: true },
  { name: "save", label: "Files to keep", type: "list", placeholder: "out/**", more: true },
];

export const JOB = [
  { name: "command", label: "Command", type: "command", required: true, wide: true },
  ...COMMON,
  { name: "retries", label: "Retries", type: "number", placeholder: "0" },
  { name: "cpus", label: "Processors", type: "number", more: true },
  { name: "memory", label: "Memory", type: "memory", hint: "Like 512M or 8G.", more: true },
  { name: "gpus", label: "GPUs", type: "number", more: true },
  { name: "shell", label: "Shell", placeholder: "bash", more: true },
  { name: "after", label: "After the runs", type: "list", about: /^There is no run|^More than one run/, more: true },
];

export const TURN = [
  { name: "text", label: "Message", type: "prose", required: true, wide: true },
  { name: "agent", label: "Agent", placeholder: "default" },
  {
    name: "session_id",
    label: "Session",
    hint: "Without one, each run starts its own.",
    about: /^There is no session/,
  },
  ...COMMON,
];

function typeLike(usual) {
  if (usual === null || typeof usual === "string") return "verbatim";
  return Array.isArray(usual) || isMapping(usual) ? "json" : "scalar";
}

/** An input that is left empty keeps its default, whose type says how it is read. */
export const inputFields = (inputs) =>
  Object.entries(inputs).map(([input, usual]) => ({
    name: input,
    label: input,
    type: typeLike(usual),
    required: usual === null,
    placeholder: usual === null ? null : asText(usual),
  }));

/** Stored options as a form begins with them: each variable has its name, and no value. */
export const withVariables = (options, names) => ({
  ...options,
  env: Object.fromEntries(names.map((name) => [name, undefined])),
});
