// The images that a model was shown, from the spill store.

import { downloadUrl } from "../api.js";
import { html } from "../ui.js";
import { spillId } from "./log.js";

const picture = ({ locator, name }) =>
  html`<img src=${downloadUrl(`/spills/${spillId(locator)}`)} alt=${name} title=${name} loading="lazy" />`;

export const Images = ({ of = [] }) => of.length > 0 && html`<div class="images">${of.map(picture)}</div>`;
