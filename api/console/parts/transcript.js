// A session's log as the entries of a chat, kept up to date.

import { eventBatches } from "../api.js";
import { pause, useTask } from "../hooks.js";
import { useMemo, useState } from "../ui.js";

const NO_DRAFT = { text: "", reasoning: "" };

function parsed(text) {
  try {
    const value = JSON.parse(text || "{}");
    if (value?.constructor === Object) return value;
  } catch {
    // cut off, or never JSON
  }
  return { arguments: text };
}

/** All that is logged about a call is gathered in its entry. Events of an unknown type are left out. */
function entriesOf(events) {
  const [entries, calls] = [[], new Map()];
  for (const { seq, type, time, run_id: run, data } of events) {
    const push = (kind, fields) =>
      entries[entries.push({ key: `${seq}.${entries.length}`, seq, kind, time, run, ...fields }) - 1];
    const call = (fields) => {
      if (!calls.has(data.call_id)) calls.set(data.call_id, push("call", { tool: data.tool ?? "", args: {} }));
      Object.assign(calls.get(data.call_id), fields);
    };
    const block = ({ type, text, id, name, arguments: raw }) =>
      type === "tool-call"
        ? calls.set(id, push("call", { tool: name, args: parsed(raw) }))
        : text && push(type, { text });
    if (type === "user-message") push("said", data);
    else if (type === "message-dropped") push("said", { ...data, note: "Dropped unread, since the turn ended" });
    else if (type === "assistant-message") data.blocks.forEach(block);
    else if (type === "assistant-interrupted") push("text", data);
    else if (type === "approval-requested") call({ asked: data, args: data.arguments });
    else if (type === "approval-decided") call({ decided: data });
    else if (type === "tool-started") call({ started: time, args: data.arguments });
    else if (type === "tool-result") call({ result: { locators: [], ...data }, finished: time });
    else if (type === "compacted") push("summary", { text: data.summary });
    else if (type === "turn-ended") push("end", data);
  }
  return entries;
}

function drafted(draft, { type, data }) {
  if (type !== "delta" || data.kind === "restart") return NO_DRAFT;
  return { ...draft, [data.kind]: draft[data.kind] + data.text };
}

/** `{entries, draft, error}` of the events after `after`. The draft is the answer that is streaming. */
export function useTranscript(id, after) {
  const events = useMemo(() => [], [id, after]);
  const [{ draft, error }, setState] = useState({ draft: NO_DRAFT });
  useTask(
    async (signal) => {
      for (; !signal.aborted; await pause(1000)) {
        try {
          let draft = NO_DRAFT;
          for await (const batch of eventBatches(
            `/sessions/${id}/events?after=${events.at(-1)?.seq ?? after}`,
            signal,
          )) {
            events.push(...batch.filter(({ type }) => type !== "delta").map(({ data }) => data));
            setState({ draft: (draft = batch.reduce(drafted, draft)) });
          }
        } catch (error) {
          if (!signal.aborted) setState({ draft: NO_DRAFT, error });
          if (error.lasting) return;
        }
      }
    },
    [events],
  );
  return { entries: useMemo(() => entriesOf(events), [events, events.length]), draft, error };
}
