// The next times of a schedule, on the clock of its zone.

import { moment } from "../format.js";
import { html } from "../ui.js";
import { Empty, Time } from "./basics.js";

export function Coming({ times, tz }) {
  const weekday = (time) => new Date(time).toLocaleDateString([], { weekday: "short", timeZone: tz });
  const row = (time) => html`<li>
    <span class="grow">${weekday(time)}, ${moment(time, tz)}</span>
    <span class="muted"><${Time} at=${time} /></span>
  </li>`;
  return times.length ? html`<ul class="coming">${times.map(row)}</ul>` : html`<${Empty} title="Nothing is due" />`;
}
