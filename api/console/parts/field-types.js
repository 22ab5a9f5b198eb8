// How a value of the API is shown in a form's field, and read back. `read` throws what is wrong with the text.

import { commandLine } from "../format.js";
import { asText, isSpelled, parseExactly } from "../json.js";

function number(text) {
  if (!/^-?(\d+\.?\d*|\.\d+)$/.test(text.trim())) throw new Error("Write a number, like 2 or 0.5.");
  return Number(text);
}

function json(text) {
  try {
    return parseExactly(text);
  } catch {
    throw new Error('Write it as JSON, like 3, true, "text" or ["a", "b"].');
  }
}

/** A number or a boolean. What would be spelled otherwise as one, like `1.10` or `007`, stays text, as in a file. */
function scalar(text) {
  if (!/^(true|false|-?(0|[1-9]\d*)(\.\d+)?)$/.test(text.trim())) return text;
  const value = parseExactly(text);
  return isSpelled(value) && !/^-?[1-9]\d*$/.test(text.trim()) ? text.trim() : value;
}

/** In the largest unit that leaves nothing over. */
const exactly = (units) => (amount) => {
  const [unit, size] = Object.entries(units).find(([, size]) => amount % size === 0) ?? ["", 1];
  return `${amount / size}${unit}`;
};

/** A name alone stands for a value that is never shown, and is `undefined`. Only one of `before` may be written so. */
function pairs(text, before) {
  function pair(line) {
    const [, name, value] = /^\s*([^=]*?)\s*(?:=(.*))?$/s.exec(line);
    if (!name || (value === undefined && !(name in (before ?? {}) && before[name] === undefined)))
      throw new Error("Write each on a line of its own, as NAME=value.");
    return [name, value];
  }
  return Object.fromEntries(
    text
      .split("\n")
      .filter((line) => line.trim())
      .map(pair),
  );
}

const pairLines = (mapping) =>
  Object.entries(mapping)
    .map(([name, value]) => (value === undefined ? name : `${name}=${value}`))
    .join("\n");

const trimmed = (text) => text.trim();

export const TYPES = {
  line: { show: String, read: trimmed },
  verbatim: { show: asText, read: String },
  scalar: { show: asText, read: scalar },
  prose: { show: String, read: String, rows: 3 },
  command: { show: commandLine, read: String, rows: 3, mono: true },
  number: { show: String, read: number },
  json: { show: JSON.stringify, read: json, mono: true },
  duration: { show: exactly({ d: 86400, h: 3600, m: 60, s: 1 }), read: trimmed },
  memory: { show: exactly({ T: 2 ** 40, G: 2 ** 30, M: 2 ** 20, K: 2 ** 10 }), read: trimmed },
  list: { show: (items) => items.join(", "), read: (text) => text.split(",").map(trimmed).filter(Boolean) },
  pairs: { show: pairLines, read: pairs, rows: 2, mono: true },
  time: { show: String, read: String, input: "datetime-local" },
};
