import { Problem, api } from "../api.js";
import { compact, number } from "../format.js";
import { useQuery } from "../hooks.js";
import { may } from "../identity.js";
import { Action } from "../parts/action.js";
import { Card, Empty, Heading, Listing, Loaded } from "../parts/basics.js";
import { Form } from "../parts/form.js";
import { go, link } from "../router.js";
import { html } from "../ui.js";

const pathOf = (name) => `/limits/${encodeURIComponent(name)}`;
const money = (amount) => `$${amount.toFixed(2)}`;
const usedOf = (used, bound, show) => (bound === null ? "–" : `${show(used)} / ${show(bound)}`);

const COLUMNS = {
  Limit: [
    "main",
    ({ name }) => html`<a class="whole" href=${may("admin") ? link("limit-form", name) : null}>${name}</a>`,
  ],
  Running: [
    "tight figure",
    (each) => (each.concurrency ? usedOf(each.running, each.concurrency, number) : each.running),
  ],
  Waiting: ["tight figure", (each) => number(each.waiting)],
  Rate: ["tight extra figure", (each) => each.rate ?? "–"],
  Tokens: ["tight extra figure", (each) => usedOf(each.tokens_used, each.tokens, compact)],
  Spend: ["tight extra figure", (each) => usedOf(each.spent, each.spend, money)],
};

export function Limits() {
  const empty = html`<${Empty} title="No limits">A limit bounds the runs that name it, across all workers.<//>`;
  return html`
    <${Heading} title="Limits">
      ${may("admin") && html`<a class="button primary" href=${link("limit-form")}>New limit</a>`}
    <//>
    <${Card}><${Listing} query=${useQuery("/limits")} columns=${COLUMNS} empty=${empty} /><//>
  `;
}

const NAME = { name: "name", label: "Name", required: true, wide: true, about: /^A limit/ };
const BOUNDS = [
  {
    name: "concurrency",
    label: "Concurrency",
    type: "number",
    hint: "How many run at once.",
    about: /^Give at least one/,
  },
  { name: "rate", label: "Rate", hint: "How many start, like 10/m." },
  { name: "tokens", label: "Tokens", type: "number", hint: "Of models, in all." },
  { name: "spend", label: "Spend", type: "number", hint: "In US dollars, in all." },
];

function Editor({ limit, limits }) {
  async function submit({ name, ...bounds }) {
    if (!limit && limits.some((each) => each.name === name))
      throw new Problem(409, "A limit of this name exists. Open it from the list to change it.");
    await api("PUT", pathOf(name), bounds);
    go(link("limits"));
  }
  const name = {
    ...NAME,
    fixed: Boolean(limit),
    hint: !limit && "With a `*`, as in `repo:*`, it holds for each name that matches.",
  };
  return html`<${Form}
    id="limit ${limit?.name ?? ""}"
    fields=${[name, ...BOUNDS]}
    initial=${limit}
    submit=${submit}
    label=${limit ? "Save" : "Create"}
    back=${link("limits")}
  />`;
}

export function LimitForm({ id }) {
  const limits = useQuery("/limits");
  const limit = limits.data?.items.find(({ name }) => name === id);
  const remove = () => api("DELETE", pathOf(id)).then(() => go(link("limits")));
  const warning = "What the limit has counted is forgotten, and the runs that wait for it go ahead.";
  return html`
    <${Heading} title=${id || "New limit"} above=${html`<a href=${link("limits")}>Limits</a>`}>
      ${limit && html`<${Action} act=${remove} confirm="Really delete?" warning=${warning}>Delete<//>`}
    <//>
    <${Loaded} query=${limits}>
      ${({ items }) =>
        id && !limit
          ? html`<${Empty} title="There is no such limit" />`
          : html`<${Editor} limit=${limit} limits=${items} />`}
    <//>
  `;
}
