// Keeping a view up to date, and acting from it.

import { api, news } from "./api.js";
import { useEffect, useRef, useState } from "./ui.js";

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export function useEvent(target, type, listener) {
  const latest = useRef();
  latest.current = listener;
  useEffect(() => {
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
 * of the data, or 0. An error keeps the last data. */
export function useQuery(path, every = 2000) {
  const [state, setState] = useState({});
  const [writes, setWrites] = useState(0);
  useEvent(news, "changed", () => setWrites((count) => count + 1));
  useTask(
    async (signal) => {
      while (path && !signal.aborted) {
        const outcome = await api("GET", path).then(
          (data) => ({ data, error: null }),
          (error) => ({ error }),
        );
        if (!signal.aborted) setState((last) => ({ ...(last.path === path && last), path, ...outcome }));
        if (outcome.error?.lasting) return;
        const rest = outcome.error ? 2000 : typeof every === "function" ? every(outcome.data) : every;
        if (!rest) return;
        await pause(rest);
      }
    },
    [path, typeof every === "function" || every, writes],
  );
  return state.path === path ? state : {};
}

/** `{run, busy, error}` of something that a person asks for. */
export function useAction(action) {
  const [state, setState] = useState({});
  async function run(...given) {
    setState({ busy: true });
    try {
      await action(...given);
      setState({});
    } catch (error) {
      setState({ error });
    }
  }
  return { ...state, run };
}
