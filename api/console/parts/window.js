// A window on stored output. Only so many bytes are ever fetched or shown, so a gigabyte is as quick as a line.

import { chunks, withQuery } from "../api.js";
import { pause, useTask } from "../hooks.js";
import { useRef, useState } from "../ui.js";

export const WINDOW = 64 * 1024;
const SLACK = 2048;

/** The start of the next line, or of the next character where lines are long. Adjacent windows agree on it. */
function boundary(bytes, at) {
  const end = bytes.subarray(at, at + SLACK).indexOf(10);
  if (end >= 0) return at + end + 1;
  while ((bytes[at] & 0xc0) === 0x80) at++;
  return at;
}

function joined(head, tail) {
  const both = new Uint8Array(head.length + tail.length);
  both.set(head);
  both.set(tail, head.length);
  return both;
}

function shown(bytes, start, length = Infinity) {
  const [from, to] = [start && boundary(bytes, 0), bytes.length > length ? boundary(bytes, length) : bytes.length];
  return { text: new TextDecoder().decode(bytes.subarray(from, to), { stream: true }), start, end: start + to };
}

/** The first `most` bytes of an answer. */
export async function firstBytes(path, most, options) {
  let bytes = new Uint8Array();
  for await (const chunk of chunks(path, options)) {
    if ((bytes = joined(bytes, chunk)).length >= most) break;
  }
  return bytes.subarray(0, most);
}

/** A source is `{size, live}` and either `{path, query}`, a job's output, or `{spill}`. */
async function readPage(source, start, signal) {
  const headers = source.spill && { Range: `bytes=${start}-${start + WINDOW + SLACK}` };
  const path = source.spill ? `/spills/${source.spill}` : withQuery(source.path, { ...source.query, offset: start });
  return shown(await firstBytes(path, WINDOW + SLACK, { signal, headers }), start, WINDOW);
}

/** Follows a job, a window's worth at a time: whatever comes faster than that is skipped, not downloaded. */
async function follow(latest, signal, show) {
  let [bytes, end] = [new Uint8Array(), 0];
  for (let behind = true; behind && !signal.aborted; await pause(300)) {
    const { path, query, size } = latest.current;
    if (size - end > WINDOW) [bytes, end] = [new Uint8Array(), size - WINDOW];
    const limit = end + 2 * WINDOW;
    show(shown(bytes, end - bytes.length), bytes.length === 0);
    behind = false;
    for await (const chunk of chunks(withQuery(path, { ...query, offset: end, follow: true }), { signal })) {
      [bytes, end] = [joined(bytes, chunk).slice(-WINDOW), end + chunk.length];
      show(shown(bytes, end - bytes.length));
      if ((behind = end > limit)) break;
      await pause(50);
    }
  }
}

/** `{data: {text, start, end}, error}` of the window that begins at byte `at`, or with null of the last one. */
export function useWindow(source, at) {
  const [state, setState] = useState({});
  const latest = useRef();
  latest.current = source;
  const following = at === null && source.live;
  const start = following ? null : (at ?? Math.max(0, source.size - WINDOW));
  useTask(
    async (signal) => {
      const show = (data, ifNone) => signal.aborted || setState((last) => ({ data: (ifNone && last.data) || data }));
      while (!signal.aborted) {
        try {
          if (following) return await follow(latest, signal, show);
          return show(source.size ? await readPage(source, start, signal) : shown(new Uint8Array(), 0));
        } catch (error) {
          if (!signal.aborted) setState((last) => ({ ...last, error }));
          if (error.lasting) return;
          await pause(2000);
        }
      }
    },
    [start, start !== null && Math.min(source.size, start + WINDOW)],
  );
  return state;
}
