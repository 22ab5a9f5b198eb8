// The public API, as the person who is signed in.

import { digest, forgetKey, keyOf } from "./idempotency.js";
import { parseAnswer } from "./json.js";

const PREFIX = "/api/v1";
const PROOF = "seams.proof";

/** It fires "changed" after each write, "signed-out", and "other-sign-in" when another tab has signed in or out. */
export const news = new EventTarget();

addEventListener("storage", ({ key }) => (key ?? PROOF) === PROOF && news.dispatchEvent(new Event("other-sign-in")));

export class Problem extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
    /** Asking again would not help. */
    this.lasting = status >= 400 && status < 500;
  }
}

export const hasSignIn = () => Boolean(localStorage.getItem(PROOF));

export function forgetSignIn() {
  localStorage.removeItem(PROOF);
  news.dispatchEvent(new Event("signed-out"));
}

/** `path` with those of the parameters that have a value. */
export function withQuery(path, query) {
  const pairs = Object.entries(query).flatMap(([name, value]) => [value].flat().map((each) => [name, each]));
  const text = String(new URLSearchParams(pairs.filter(([, value]) => value || value === 0)));
  return text ? `${path}?${text}` : path;
}

export const downloadUrl = (path, query = {}) =>
  withQuery(PREFIX + path, { ...query, proof: localStorage.getItem(PROOF) });

function unreachable() {
  throw new Problem(0, "The service cannot be reached.");
}

export async function open(path, { headers, ...options } = {}) {
  const proof = localStorage.getItem(PROOF) ?? "";
  const init = { ...options, cache: "no-store", headers: { "Seams-Proof": proof, ...headers } };
  const response = await fetch(PREFIX + path, init).catch(unreachable);
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  if (response.status === 401 && !headers?.Authorization) {
    if (proof !== (localStorage.getItem(PROOF) ?? "")) return open(path, { headers, ...options });
    // The proof stays: another tab may have got its cookie, and be storing its own proof at this moment.
    news.dispatchEvent(new Event("signed-out"));
  }
  throw new Problem(response.status, problem.detail ?? `The service answered with status ${response.status}.`);
}

/** A request and its JSON, with no key and no news. For what only reads. */
export async function ask(method, path, body, options) {
  const text = await (await open(path, { method, body: JSON.stringify(body), ...options })).text().catch(unreachable);
  return text ? parseAnswer(text) : null;
}

/** A write that got no answer is done only once, however often it is sent again. It counts as the same write if its
 * body is the same, or else its `intent`, for a body of which a part may differ the second time. */
export async function api(method, path, body, { intent } = {}) {
  if (method === "GET") return ask(method, path);
  const request = JSON.stringify([method, path, intent ?? body]);
  const headers = { "Idempotency-Key": keyOf(request), ...(intent && { "Idempotency-Fingerprint": digest(request) }) };
  try {
    const answer = await ask(method, path, body ?? undefined, { headers });
    forgetKey(request);
    return answer;
  } catch (error) {
    if (error.lasting) forgetKey(request);
    else if (!path.startsWith("/plugins/"))
      error.message += " This may have been done. If you send it again, it is still done only once.";
    throw error;
  } finally {
    news.dispatchEvent(new Event("changed"));
  }
}

export async function signIn(secret) {
  if (!/^[ -~]+$/.test(secret)) throw new Problem(401, "That holds characters that no token has. Copy it again.");
  const response = await open("/sign-in", { method: "POST", headers: { Authorization: `Bearer ${secret}` } });
  localStorage.setItem(PROOF, (await response.json()).proof);
}

export async function signOut() {
  await open("/sign-in", { method: "DELETE" }).finally(forgetSignIn);
}

export async function* chunks(path, options) {
  const reader = (await open(path, options)).body.getReader();
  try {
    for (let read; !(read = await reader.read()).done;) yield read.value;
  } finally {
    reader.cancel().catch(() => {});
  }
}

/** Server-sent events, in the batches in which they arrive. EventSource could not send the proof. */
export async function* eventBatches(path, signal) {
  const decoder = new TextDecoder();
  let rest = "";
  for await (const chunk of chunks(path, { signal, headers: { Accept: "text/event-stream" } })) {
    const messages = (rest + decoder.decode(chunk, { stream: true })).split("\n\n");
    rest = messages.pop();
    const found = messages.map((message) => /event: (.*)\ndata: ([^]*)/.exec(message)).filter(Boolean);
    yield found.map(([, type, data]) => ({ type, data: JSON.parse(data) }));
  }
}
