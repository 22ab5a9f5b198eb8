// Stacked bars over time. Pointing at a bar, or moving to it by the arrow keys, puts its values in the legend.

import { compact, number } from "../format.js";
import { html, useState } from "../ui.js";
import { Card, toneOf } from "./basics.js";

const sum = (values) => values.reduce((total, value) => total + value, 0);

/** The least round, even number that is no less than `value`. */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return [10, 12, 16, 20, 30, 40, 60, 80, 100]
    .map((each) => (each * power) / 10)
    .find((each) => each >= value && each % 2 === 0);
}

function label(time, step) {
  const parts = { hour: "2-digit", minute: "2-digit", hourCycle: "h23", weekday: step > 1000 ? "short" : undefined };
  return new Date(time).toLocaleString([], parts);
}

/** A `level` is a depth, whose legend gives the peak. Otherwise the bars are counts, and it gives their sum. */
export function Chart({ title, stats: { points, step }, series, level }) {
  const [at, setAt] = useState(null);
  const top = ceiling(Math.max(...points.map((point) => sum(series.map((name) => point[name])))));
  const valuesOf = (name) => points.map((point) => point[name]);
  const shown = (name) => (at !== null ? points[at][name] : level ? Math.max(...valuesOf(name)) : sum(valuesOf(name)));
  const moveTo = (index) => setAt(Math.max(0, Math.min(points.length - 1, index)));

  function pointed(event) {
    const box = event.currentTarget.getBoundingClientRect();
    moveTo(Math.floor(((event.clientX - box.left) / box.width) * points.length));
  }
  function pressed({ key }) {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (by) moveTo((at ?? points.length) + by);
  }
  const bar = (point, index) => html`<div class=${index === at ? "at" : ""}>
    ${series
      .filter((name) => point[name])
      .map((name) => html`<i class=${toneOf(name)} style=${{ height: `${(100 * point[name]) / top}%` }} />`)}
  </div>`;

  const caption = at === null ? (level ? "peak" : "total") : label(points[at].time, step);
  return html`<${Card} title=${title} aside=${html`<span class="muted">${caption}</span>`}>
    <div class="chart">
      <ul class="legend" aria-live=${at === null ? "off" : "polite"}>
        ${series.map((name) => html`<li><i class=${toneOf(name)} /><b>${number(shown(name))}</b> ${name}</li>`)}
      </ul>
      <div class="scale" aria-hidden="true">
        ${[top, top / 2, 0].map((each) => html`<span>${compact(each)}</span>`)}
      </div>
      <div
        class="plot ${level ? "level" : ""}"
        role="img"
        tabindex="0"
        aria-label="${title}: the arrow keys read each bar"
        onPointerMove=${pointed}
        onPointerLeave=${() => setAt(null)}
        onKeyDown=${pressed}
        onBlur=${() => setAt(null)}
      >
        ${points.map(bar)}
      </div>
      <div class="times">
        <span>${label(points[0].time, step)}</span><span>${label(points[points.length >> 1].time, step)}</span>
        <span>now</span>
      </div>
    </div>
  <//>`;
}
