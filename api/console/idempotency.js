// Idempotency keys. A request keeps its key until it is answered, so that sending it again makes nothing new.

const KEPT = 10 * 60_000;

/** FNV-1a. A request may hold secrets, so only this is stored. `crypto.subtle` exists only under TLS. */
export function digest(text) {
  let hash = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  return `${text.length}.${hash >>> 0}`;
}

const placeOf = (request) => `seams.key.${digest(request)}`;

export function keyOf(request) {
  const last = JSON.parse(sessionStorage.getItem(placeOf(request)));
  const key = last?.until > Date.now() ? last.key : crypto.getRandomValues(new Uint32Array(4)).join("-");
  sessionStorage.setItem(placeOf(request), JSON.stringify({ key, until: Date.now() + KEPT }));
  return key;
}

export const forgetKey = (request) => sessionStorage.removeItem(placeOf(request));
