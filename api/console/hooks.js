// Keeping a view up to date, and acting from it.

import { ask, news } from "./api.js";
import { useEffect, useLayoutEffect, useRef, useState } from "./ui.js";

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** It listens from the moment that the view is drawn. A plain effect runs a frame later, and would miss events. */
export function useEvent(target, type, listener) {
  const latest = useRef();
  latest.current = listener;
  useLayoutEffect(() => {
    const heard = (event) => latest.current(event);
    target.addEventListener(type, heard);
    return () => target.removeEventListener(type, heard);
  }, [target, type]);
}

/** Runs `work(signal)` while the tab shows. A browser has six connections to a host, which hidden tabs would use up. */
export function useTask(work, dependencies) {
  const [hidden, setHidden] = useState(document.hidden);
  useEvent(document, "visibilitychange", () => setHidden(document.hidden));
  useEffect(() => {
    const task = new AbortController();
    if (!hidden) work(task.signal);
    return () => task.abort();
  }, [hidden, ...dependencies]);
}

/** `{data, error}` of a GET, asked again after each write and `every` so many milliseconds, which may be a function
 * of the data, or 0. An error keeps the last data. What is slow to answer is asked less often.
 * `read(path, signal)` may take the place of the plain GET. */
export function useQuery(path, every = 2000, read = (path) => ask("GET", path)) {
  const [state, setState] = useState({});
  const [writes, setWrites] = useState(0);
  useEvent(news, "changed", () => setWrites((count) => count + 1));
  useTask(
    async (signal) => {
      while (path && !signal.aborted) {
        const began = Date.now();
        const outcome = await read(path, signal).then(
          (data) => ({ data, error: null }),
          (error) => ({ error }),
        );
        if (!signal.aborted) setState((last) => ({ ...(last.path === path && last), path, ...outcome }));
        if (outcome.error?.lasting) return;
        const rest = outcome.error ? 2000 : typeof every === "function" ? every(outcome.data) : every;
        if (!rest) return;
        await pause(outcome.error ? rest : Math.max(rest, Math.min(30_000, 4 * (Date.now() - began))));
      }
    },
    [path, typeof every === "function" || every, writes],
  );
  return state.path === path ? state : {};
}

/** `{run, busy, error}` of something that a person asks for. While it is busy, `run` does nothing. */
export function useAction(action) {
  const [state, setState] = useState({});
  const busy = useRef(false);
  async function run(...given) {
    if (busy.current) return given[0]?.preventDefault?.();
    busy.current = true;
    setState({ busy: true });
    try {
      await action(...given);
      setState({});
    } catch (error) {
      setState({ error });
    }
    busy.current = false;
  }
  return { ...state, run };
}
