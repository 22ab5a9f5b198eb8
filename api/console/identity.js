// Who is signed in. The API enforces scopes; the console only leaves out the buttons that would be refused.

export const identity = { name: "", scopes: [] };

export function may(scope) {
  const has = (each) => identity.scopes.includes(each);
  return has(scope) || has("admin") || (has("submit") && (scope === "read" || scope.startsWith("start:")));
}
