// A terminal's output as coloured text. Colours and carriage returns are followed, and every other escape is dropped.

import { html } from "../ui.js";
import { GROUND, TEXT, indexed, readable } from "./colours.js";

const ESCAPE = /\x1b(?:\[([0-?]*)[ -/]*([@-~])|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~]?)/g;
const SET = {
  1: { fontWeight: "bold" },
  2: { opacity: 0.7 },
  3: { fontStyle: "italic" },
  4: { textDecoration: "underline" },
  22: { fontWeight: "", opacity: "" },
  23: { fontStyle: "" },
  24: { textDecoration: "" },
  39: { color: null },
  49: { background: null },
};

function restyled(before, parameters) {
  const codes = parameters.split(/[;:]/).map(Number);
  let style = { ...before };
  while (codes.length) {
    const code = codes.shift();
    const [tens, units] = [Math.floor(code / 10), code % 10];
    const side = { 3: "color", 9: "color", 4: "background", 10: "background" }[tens];
    if (!code) style = {};
    else if (SET[code]) Object.assign(style, SET[code]);
    else if (code === 40) style.background = GROUND;
    else if (side && units < 8) style[side] = indexed(units);
    else if (side) style[side] = codes.shift() === 5 ? indexed(codes.shift()) : codes.splice(0, 3);
  }
  return style;
}

function css({ color, background, ...rest }) {
  const text = readable(color ?? TEXT, background ?? GROUND);
  return { ...rest, color: `rgb(${text})`, background: background ? `rgb(${background})` : "" };
}

/** A progress bar draws itself again after each carriage return, so only the last drawing counts. */
const lastDrawn = (line) => line.split("\r").findLast((part) => part.replace(ESCAPE, "")) ?? line.replaceAll("\r", "");

export function coloured(output) {
  const text = output.includes("\r") ? output.split("\n").map(lastDrawn).join("\n") : output;
  const nodes = [];
  let [style, from] = [{}, 0];
  function flush(to) {
    const part = text.slice(from, to);
    if (part) nodes.push(Object.keys(style).length ? html`<span style=${css(style)}>${part}</span>` : part);
  }
  for (const found of text.matchAll(ESCAPE)) {
    flush(found.index);
    from = found.index + found[0].length;
    if (found[2] === "m") style = restyled(style, found[1]);
  }
  flush(text.length);
  return nodes;
}
