// JSON whose numbers keep their spelling. A number of JavaScript's would make 1.1 of `1.10`, and round a long id.

/** The fields of the API's answers that hold users' own values. */
const THEIRS = ["inputs", "item", "output"];
const HOLDS_THEIRS = new RegExp(`"(${THEIRS.join("|")})":(?!null)`);

export const isSpelled = (value) => Boolean(JSON.isRawJSON?.(value));

/** `JSON.stringify` writes each number of the result as `text` has it. */
export const parseExactly = (text) =>
  JSON.parse(text, (_, value, { source } = {}) =>
    typeof value === "number" && source && source !== String(value) ? JSON.rawJSON(source) : value,
  );

function withPlainNumbers(value) {
  if (isSpelled(value)) return Number(value.rawJSON);
  if (value && typeof value === "object")
    for (const name of Object.keys(value)) if (!THEIRS.includes(name)) value[name] = withPlainNumbers(value[name]);
  return value;
}

export const parseAnswer = (text) =>
  HOLDS_THEIRS.test(text) ? withPlainNumbers(parseExactly(text)) : JSON.parse(text);

/** As a command gets it. */
export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

export const isMapping = (value) =>
  Boolean(value) && typeof value === "object" && !Array.isArray(value) && !isSpelled(value);
