import { signIn } from "../api.js";
import { useAction } from "../hooks.js";
import { Sentence } from "../parts/basics.js";
import { html } from "../ui.js";

export function SignIn({ error }) {
  const attempt = useAction(async (event) => {
    event.preventDefault();
    await signIn(event.target.elements.token.value.trim());
    location.reload();
  });
  const problem = attempt.error ?? error;
  return html`<main class="sign-in">
    <form class="card stack" onSubmit=${attempt.run}>
      <img src="/console/icon.svg" alt="" />
      <h1>Sign in to Seams</h1>
      <label class="stack">
        Token<input name="token" type="password" autocomplete="current-password" required autofocus />
      </label>
      ${problem && html`<p class="notice bad" role="alert"><${Sentence} text=${problem.message} /></p>`}
      <button class="primary" disabled=${attempt.busy}>Sign in</button>
      <p class="muted">Or open the link that <code>seams console</code> prints.</p>
    </form>
  </main>`;
}

export const Unreachable = ({ error }) => html`<main class="sign-in">
  <div class="card stack" role="alert">
    <img src="/console/icon.svg" alt="" />
    <h1>Seams is unavailable</h1>
    <p class="notice warn"><${Sentence} text=${error.message} /></p>
    <p class="muted">This page tries again by itself.</p>
  </div>
</main>`;
