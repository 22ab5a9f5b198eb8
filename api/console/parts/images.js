// Images: those that a model was shown, from the spill store, and those that are about to be sent.

import { downloadUrl } from "../api.js";
import { html, useLayoutEffect, useRef } from "../ui.js";
import { spillId } from "./log.js";

export const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MAX_BYTES = 3.75 * 2 ** 20;
const THUMBNAIL = 96;

const picture = ({ locator, name }) =>
  html`<img src=${downloadUrl(`/spills/${spillId(locator)}`)} alt=${name} title=${name} loading="lazy" />`;

export const Images = ({ of = [] }) => of.length > 0 && html`<div class="images">${of.map(picture)}</div>`;

/** `{name, data, thumbnail}` of a file that someone has chosen, pasted or dropped. */
export async function attachmentOf(file) {
  const refuse = (why) => Promise.reject(new Error(`${file.name} ${why}`));
  if (!IMAGE_TYPES.includes(file.type)) return refuse("is not a PNG, JPEG, GIF or WebP image.");
  if (file.size > MAX_BYTES) return refuse("is over 3.75 MiB, the limit of an image. Crop it, or scale it down.");
  const thumbnail = await createImageBitmap(file, { resizeHeight: THUMBNAIL }).catch(() => refuse("is damaged."));
  const data = await new Promise((resolve, reject) => {
    const reader = new FileReader();
    [reader.onload, reader.onerror] = [() => resolve(reader.result), () => reject(reader.error)];
    reader.readAsDataURL(file);
  });
  return { name: file.name.slice(-200), data, thumbnail };
}

/** On a canvas, since the page's policy lets an `img` load from the API alone. */
export function Attachment({ image: { name, thumbnail }, remove }) {
  const canvas = useRef();
  useLayoutEffect(() => canvas.current.getContext("2d").drawImage(thumbnail, 0, 0), [thumbnail]);
  return html`<li class="row">
    <canvas ref=${canvas} width=${thumbnail.width} height=${thumbnail.height} />
    <span class="clip">${name}</span>
    <button class="quiet" aria-label="Remove ${name}" onClick=${remove}>×</button>
  </li>`;
}
