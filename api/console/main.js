// Signs in, loads the plugins, and draws the page.

import { api, hasSignIn, news, signIn } from "./api.js";
import { Frame } from "./frame.js";
import { identity, may } from "./identity.js";
import { loadPlugins } from "./plugins.js";
import { applyTheme } from "./theme.js";
import { html, render } from "./ui.js";
import { SignIn } from "./views/sign-in.js";

const show = (page) => render(page, document.getElementById("app"));
const linkCode = () => /^#(link_[\w-]+)$/.exec(location.hash)?.[1];

async function start() {
  const code = linkCode();
  if (code) {
    history.replaceState(null, "", "#/");
    await signIn(code).catch((error) => hasSignIn() || Promise.reject(error));
  }
  if (!hasSignIn()) return show(html`<${SignIn} />`);
  Object.assign(identity, await api("GET", "/identity"));
  if (!may("read") && location.hash.length <= 2) history.replaceState(null, "", "#/approvals");
  show(html`<${Frame} failures=${await loadPlugins()} />`);
}

applyTheme();
news.addEventListener("signed-out", () => show(html`<${SignIn} />`));
addEventListener("hashchange", () => linkCode() && location.reload());
start().catch((error) => show(html`<${SignIn} error=${error} />`));
