// A stretch of a session's log as the entries of a chat, kept up to date.

import { ask, eventBatches } from "../api.js";
import { pause, useTask } from "../hooks.js";
import { useMemo, useState } from "../ui.js";

const AT_A_TIME = 500;
const BEFORE_A_MATCH = 100;
const NO_DRAFT = { text: "", reasoning: "" };
const ENDS_A_DRAFT = ["assistant-message", "assistant-interrupted", "turn-ended"];

function parsed(text) {
  try {
    const value = JSON.parse(text || "{}");
    if (value?.constructor === Object) return value;
  } catch {
    // cut off, or never JSON
  }
  return { arguments: text };
}

/** All that is logged about a call is gathered in its entry, whose `seqs` name those events. An entry's key stays when
 * earlier events are added. Events of an unknown type are left out. */
function entriesOf(events) {
  const [entries, calls, withdrawn] = [[], new Map(), new Set()];
  for (const { seq, type, time, run_id: run, data } of events) {
    const first = entries.length;
    const push = (kind, fields) =>
      entries[entries.push({ key: `${seq}.${entries.length - first}`, seqs: [seq], kind, time, run, ...fields }) - 1];
    const call = (fields) => {
      if (!calls.has(data.call_id)) calls.set(data.call_id, push("call", { tool: data.tool ?? "", args: {} }));
      Object.assign(calls.get(data.call_id), fields).seqs.push(seq);
    };
    const block = ({ type, text, id, name, arguments: raw }) =>
      type === "tool-call"
        ? calls.set(id, push("call", { tool: name, args: parsed(raw) }))
        : text && push(type, { text });
    if (type === "user-message") push("said", data);
    else if (type === "message-dropped") push("dropped", data);
    else if (type === "message-withdrawn") withdrawn.add(data.dropped);
    else if (type === "assistant-message") data.blocks.forEach(block);
    else if (type === "assistant-interrupted") push("text", data);
    else if (type === "approval-requested") call({ asked: data, args: data.arguments });
    else if (type === "approval-decided") call({ decided: data });
    else if (type === "tool-started") call({ started: time, args: data.arguments });
    else if (type === "tool-result") call({ result: { locators: [], ...data }, finished: time });
    else if (type === "compacted") push("summary", { text: data.summary });
    else if (type === "turn-ended") push("end", data);
    if (type === "assistant-interrupted" || data.finish === "length") push("cut");
  }
  return entries.filter(({ seqs }) => !withdrawn.has(seqs[0]));
}

function drafted(draft, { type, data }) {
  if (type !== "delta") return ENDS_A_DRAFT.includes(type) ? NO_DRAFT : draft;
  if (data.kind === "restart") return NO_DRAFT;
  return { ...draft, [data.kind]: (data.before ?? draft[data.kind]) + data.text };
}

/** A page may end early, where its events are large. */
async function eventsBetween(id, after, last) {
  const { items } = await ask("GET", `/sessions/${id}/events?after=${after}&limit=${last - after}`);
  const reached = items.at(-1)?.seq ?? last;
  return reached < last ? [...items, ...(await eventsBetween(id, reached, last))] : items;
}

/** `{entries, draft, error}` of the last events, or of those around the event `at`. The draft is the answer that is
 * streaming. `earlier` and `later` add more, if there is more. It is `whole` once the log's end has come. */
export function useTranscript(session, at) {
  const { id, seq: length } = session;
  const bounded = (last) => (last < length ? last : Infinity);
  const [after, setAfter] = useState(Math.max(0, Math.min(length - AT_A_TIME, at ? at - BEFORE_A_MATCH : length)));
  const [until, setUntil] = useState(bounded(after + AT_A_TIME));
  const [events] = useState([]);
  const [lengthAtFirst] = useState(length);
  const [{ draft, error }, setState] = useState({ draft: NO_DRAFT });
  const reached = () => events.at(-1)?.seq ?? after;
  useTask(
    async (signal) => {
      for (; !signal.aborted && reached() < until; await pause(1000)) {
        try {
          let draft = NO_DRAFT;
          for await (const batch of eventBatches(`/sessions/${id}/events?after=${reached()}`, signal)) {
            const logged = batch.filter(({ type }) => type !== "delta").map(({ data }) => data);
            events.push(...logged.filter(({ seq }) => seq > reached() && seq <= until));
            setState({ draft: (draft = until === Infinity ? batch.reduce(drafted, draft) : NO_DRAFT) });
            if (reached() >= until) return;
          }
        } catch (error) {
          if (!signal.aborted) setState({ draft: NO_DRAFT, error });
          if (error.lasting) return;
        }
      }
    },
    [until],
  );
  async function earlier(beforeShowing) {
    const from = Math.max(0, after - AT_A_TIME);
    const found = await eventsBetween(id, from, after);
    beforeShowing();
    events.unshift(...found);
    setAfter(from);
  }
  return {
    entries: useMemo(() => entriesOf(events), [events.length]),
    draft,
    error,
    whole: reached() >= lengthAtFirst,
    earlier: after > 0 && earlier,
    later: until < Infinity && (() => setUntil(bounded(until + AT_A_TIME))),
  };
}
