// Where the console is: `#/runs/ID?stream=stderr`.

import { withQuery } from "./api.js";
import { useEvent } from "./hooks.js";
import { useState } from "./ui.js";

export const link = (page, id, query = {}) => withQuery(`#/${page}${id ? `/${encodeURIComponent(id)}` : ""}`, query);

function here() {
  const [, page = "", id = "", query] = /^#\/([^/?]*)\/?([^?]*)\??(.*)/.exec(location.hash) ?? [];
  const decoded = new URLSearchParams(`id=${id}`).get("id");
  return { page: page || "overview", id: decoded, query: Object.fromEntries(new URLSearchParams(query)) };
}

/** This view's link, with some of its parameters changed. */
export function changed(parameters) {
  const { page, id, query } = here();
  return link(page, id, { ...query, cursor: null, ...parameters });
}

export const go = (to) => location.assign(to);
export const refine = (parameters) => location.replace(changed(parameters));

export function useRoute() {
  const [, setHash] = useState(location.hash);
  useEvent(window, "hashchange", () => setHash(location.hash));
  return here();
}
