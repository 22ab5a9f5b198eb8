// Line icons, on a grid of 16.

import { html } from "../ui.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 0 0 0-12.5";
const PATHS = {
  overview: "M1.5 8.5h3l2-5.5l3 10l2-4.5h3",
  runs: "M2.5 4l4 4l-4 4M8.5 12h5",
  workflows: "M1.5 6h4v4h-4zM10.5 2h4v4h-4zM10.5 10h4v4h-4zM5.5 8H8M10.5 4H8v8h2.5",
  sessions: "M2 2.5h12v9H7l-3 2.5v-2.5H2z",
  schedules: "M2.5 3.5h11v10h-11zM2.5 6.75h11M5.5 2v2.5M10.5 2v2.5",
  workers: "M2 2.5h12V7H2zM2 9h12v4.5H2zM4.5 4.75h.5M4.5 11.25h.5",
  approvals: "M8 1.5l5.5 2v4.5c0 3-2.3 5.3-5.5 6.5C4.8 13.3 2.5 11 2.5 8V3.5zM5.75 8l1.6 1.6l3-3.2",
  workspaces: "M1.75 3h4.5l1.5 2h6.5v8H1.75z",
  limits: "M2.6 12.5a6.25 6.25 0 1 1 10.8 0zM8 9.5l2.5-3.25",
  tokens: "M5 7.75a3.1 3.1 0 1 0 .01 0M7.3 8.7L13.5 2.5M11.25 4.75l2 2",
  theme: "M13.5 9.5a5.75 5.75 0 1 1-7-7a5 5 0 0 0 7 7",
  leave: "M6.5 2.5H3v11h3.5M7 8h7M11.5 5.5L14 8l-2.5 2.5",
  image: "M2 2.5h12v11H2zM2 11.5l3.5-3.5l3 3l2-2l3.5 3.5M10.5 5.75h.01",
  other: "M2.5 2.5h11v11h-11zM2.5 6h11",
  good: `${RING}M5.4 8.2l1.8 1.8l3.4-3.8`,
  bad: `${RING}M6 6l4 4M10 6l-4 4`,
  busy: "M8 1.75a6.25 6.25 0 1 1-6.25 6.25",
  warn: `${RING}M8 4.75V8l2 1.5`,
  next: `${RING}M5.5 8h.01M8 8h.01M10.5 8h.01`,
  idle: `${RING}M5.5 8h5`,
};
PATHS.job = PATHS.runs;
PATHS.turn = PATHS.sessions;
PATHS.workflow = PATHS.workflows;
PATHS.gate = PATHS.approvals;
PATHS.upload = "M8 10.5v-8M5 5.5l3-3 3 3M2.5 10.5v3h11v-3";

export const Icon = ({ name }) =>
  html`<svg class="icon icon-${name}" viewBox="0 0 16 16" aria-hidden="true">
    <path d=${PATHS[name] ?? PATHS.other} />
  </svg>`;
