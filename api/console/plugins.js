// Loading the scripts of plugins. Each exports by default a function, which is given all that it may rely on.

import { api } from "./api.js";
import { useAction, useQuery } from "./hooks.js";
import { may } from "./identity.js";
import { Markdown } from "./parts/markdown.js";
import { link } from "./router.js";
import { add } from "./slots.js";
import { html, useEffect, useState } from "./ui.js";

const KIT = { add, api, html, link, may, Markdown, useAction, useEffect, useQuery, useState };

/** Returns what went wrong. A broken plugin costs only its own part of the page. */
export async function loadPlugins() {
  const failures = [];
  for (const path of (await api("GET", "/console/scripts")).items) {
    try {
      await (await import(path)).default(KIT);
    } catch (error) {
      failures.push(`The script ${path} failed: ${error.message}`);
    }
  }
  return failures;
}
