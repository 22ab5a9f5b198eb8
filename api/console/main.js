// Signs in, loads the plugins, and draws the page.

import { api, forgetSignIn, hasSignIn, news, signIn } from "./api.js";
import { Frame } from "./frame.js";
import { pause } from "./hooks.js";
import { identity, may } from "./identity.js";
import { loadPlugins } from "./plugins.js";
import { applyTheme } from "./theme.js";
import { html, render } from "./ui.js";
import { SignIn, Unreachable } from "./views/sign-in.js";

const show = (page) => render(page, document.getElementById("app"));
const linkCode = () => /^#(link_[\w-]+)$/.exec(location.hash)?.[1];

/** Tries until the service gives an answer, be it a refusal. */
async function patiently(work) {
  for (; ; await pause(1000)) {
    try {
      return await work();
    } catch (error) {
      if (error.lasting) throw error;
      show(html`<${Unreachable} error=${error} />`);
    }
  }
}

let failures;

async function enter(refusal) {
  if (!hasSignIn()) return show(html`<${SignIn} error=${refusal} />`);
  try {
    Object.assign(identity, await patiently(() => api("GET", "/identity")));
    failures ??= await patiently(loadPlugins);
  } catch (error) {
    if (error.status === 401) forgetSignIn();
    return show(html`<${SignIn} error=${refusal ?? error} />`);
  }
  if (!may("read") && location.hash.length <= 2) history.replaceState(null, "", "#/approvals");
  show(html`<${Frame} key=${JSON.stringify(identity)} failures=${failures} />`);
}

async function start() {
  const code = linkCode();
  if (!code) return enter();
  history.replaceState(null, "", "#/");
  return patiently(() => signIn(code)).then(() => enter(), enter);
}

applyTheme();
let entering = start();
news.addEventListener("signed-out", () => show(html`<${SignIn} />`));
news.addEventListener("other-sign-in", () => (entering = entering.then(() => enter())));
addEventListener("hashchange", () => linkCode() && location.reload());
