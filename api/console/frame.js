// What surrounds every view: the navigation, and who is signed in.

import { signOut } from "./api.js";
import { useEvent, useQuery } from "./hooks.js";
import { identity, may } from "./identity.js";
import { onKey } from "./keys.js";
import { useListPosition } from "./list-position.js";
import { Confirmation } from "./parts/action.js";
import { Empty, Heading } from "./parts/basics.js";
import { Icon } from "./parts/icons.js";
import { Notice } from "./parts/notice.js";
import { link, useRoute } from "./router.js";
import { Slot, addBuiltin, entriesOf } from "./slots.js";
import { toggleTheme } from "./theme.js";
import { html, useLayoutEffect, useRef } from "./ui.js";
import { Approvals } from "./views/approvals.js";
import { JobForm } from "./views/job-form.js";
import { LimitForm, Limits } from "./views/limits.js";
import { Overview } from "./views/overview.js";
import { Run } from "./views/run.js";
import { Runs } from "./views/runs.js";
import { ScheduleForm } from "./views/schedule-form.js";
import { Schedule, Schedules } from "./views/schedules.js";
import { Session } from "./views/session.js";
import { Sessions } from "./views/sessions.js";
import { Spill } from "./views/spill.js";
import { TokenForm, Tokens } from "./views/tokens.js";
import { Workers } from "./views/workers.js";
import { Workflow, Workflows } from "./views/workflows.js";
import { Workspaces } from "./views/workspaces.js";

const either = (All, One) => (route) => html`<${route.id ? One : All} ...${route} />`;

/** A page is listed and shown for those with its `scope`, by default "read". One without a title is `under` another.
 * A `minor` one is listed apart, since a phone has no room for more tabs. */
const PAGES = [
  { key: "overview", title: "Overview", shortcut: "o", view: Overview },
  { key: "runs", title: "Runs", shortcut: "r", view: either(Runs, Run) },
  { key: "workflows", title: "Workflows", shortcut: "f", view: either(Workflows, Workflow) },
  { key: "sessions", title: "Sessions", shortcut: "s", view: either(Sessions, Session) },
  { key: "schedules", title: "Schedules", shortcut: "c", view: either(Schedules, Schedule) },
  { key: "workers", title: "Workers", shortcut: "w", view: Workers },
  { key: "approvals", title: "Approvals", shortcut: "a", view: Approvals, scope: null },
  { key: "workspaces", title: "Workspaces", shortcut: "p", view: Workspaces, minor: true },
  { key: "limits", title: "Limits", shortcut: "l", view: Limits, minor: true },
  { key: "tokens", title: "Tokens", shortcut: "t", view: Tokens, scope: "admin", minor: true },
  { key: "job-form", under: "runs", view: JobForm, scope: "submit" },
  { key: "schedule-form", under: "schedules", view: ScheduleForm, scope: "submit" },
  { key: "limit-form", under: "limits", view: LimitForm, scope: "admin" },
  { key: "token-form", under: "tokens", view: TokenForm, scope: "admin" },
  { key: "spills", view: Spill },
];
const allowed = ({ scope = "read" }) => !scope || may(scope);

const NotAllowed = ({ scope = "read" }) => html`
  <${Heading} title="Not allowed" />
  <div class="card" role="alert">
    <${Empty} title="This page needs the scope ${scope}">
      The token ${identity.name} has only ${identity.scopes.join(", ")}. An admin can make another.
    <//>
  </div>
`;

const guarded = (page) => (route) =>
  allowed(page) ? html`<${page.view} ...${route} />` : html`<${NotAllowed} scope=${page.scope} />`;

for (const page of PAGES) addBuiltin("page", { ...page, view: guarded(page) });
addBuiltin("brand", { view: () => html`<strong>Seams</strong>` });

const Nowhere = () => html`
  <${Heading} title="Not found" />
  <div class="card"><${Empty} title="There is no such page"><a href=${link("overview")}>Go to the overview</a><//></div>
`;

function Navigation({ page }) {
  const pending = useQuery((may("read") || may("approve")) && "/approvals?limit=99", 3000).data;
  const builtinFirst = [...PAGES, ...entriesOf("page")].filter((each) => each.title);
  const titles = new Map(builtinFirst.map((each) => [each.key, each.title]));
  const builtin = (key) => PAGES.find((each) => each.key === key) ?? {};
  const shown = [...titles].filter(([key]) => allowed(builtin(key)));
  const current = builtin(page).under ?? page;
  const entry = ([key, title]) => html`<a href=${link(key)} aria-current=${key === current ? "page" : null}>
    <${Icon} name=${key} /><span>${title}</span>
    ${key === "approvals" && pending?.items.length > 0 && html`<b>${pending.items.length}${pending.cursor && "+"}</b>`}
  </a>`;
  return html`
    <nav class="pages" aria-label="Pages">${shown.filter(([key]) => !builtin(key).minor).map(entry)}</nav>
    <nav class="minor" aria-label="Settings">${shown.filter(([key]) => builtin(key).minor).map(entry)}</nav>
  `;
}

export function Frame({ failures }) {
  const route = useRoute();
  const main = useRef();
  const place = `${route.page}/${route.id}`;
  useEvent(document, "keydown", onKey);
  useLayoutEffect(() => main.current.focus({ preventScroll: true }), [place]);
  useListPosition(`${place}/${route.query.cursor}`);
  return html`<div class="frame">
    <aside>
      <button class="skip" onClick=${() => main.current.focus()}>Skip to the content</button>
      <a class="brand" href=${link("overview")}><img src="/console/icon.svg" alt="" /><${Slot} name="brand" /></a>
      <${Navigation} page=${route.page} />
      <footer>
        <span class="grow clip" title=${`Scopes: ${identity.scopes.join(", ")}`}>${identity.name}</span>
        <button class="quiet" aria-label="Switch theme" title="Switch theme" onClick=${toggleTheme}>
          <${Icon} name="theme" />
        </button>
        <button class="quiet" aria-label="Sign out" title="Sign out" onClick=${signOut}>
          <${Icon} name="leave" />
        </button>
      </footer>
    </aside>
    <main ref=${main} tabindex="-1">
      ${failures.map((failure) => html`<p class="notice bad" role="alert">${failure}</p>`)}
      <${Slot} key=${place} name="page" by=${route.page} props=${route} fallback=${Nowhere} />
      <${Notice} key="notice ${place}" />
      <${Confirmation} key="confirmation ${place}" />
    </main>
  </div>`;
}
