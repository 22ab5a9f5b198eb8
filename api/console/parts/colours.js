// The colours of a terminal, each as `[red, green, blue]`, and keeping text readable on them.

const NAMED = ["8a8d9e", "ff7b82", "63d69a", "f0c866", "7fb2ff", "d79bff", "62d5e3", "f0f1f5"];
const LEAST_CONTRAST = 4.5;

const fromHex = (hex) => hex.match(/../g).map((pair) => parseInt(pair, 16));
/** As in the style sheets. */
export const [TEXT, GROUND] = ["d5d7e0", "14151b"].map(fromHex);

/** One of the 256 colours: 16 named, a cube of 216, and 24 greys. */
export function indexed(index) {
  if (index < 16) return fromHex(NAMED[index % 8]);
  if (index >= 232) return Array(3).fill(8 + (index - 232) * 10);
  return [36, 6, 1].map((unit) => Math.floor((index - 16) / unit) % 6).map((step) => step && 55 + step * 40);
}

/** Luminance and contrast are those of the Web Content Accessibility Guidelines. */
function luminance(colour) {
  const linear = (part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4);
  const [red, green, blue] = colour.map((part) => linear(Math.min(255, part) / 255));
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
}

function contrast(one, other) {
  const ratio = luminance(one) / luminance(other);
  return Math.max(ratio, 1 / ratio);
}

/** The text's colour, moved towards white or black only as far as it takes to be read on that ground. */
export function readable(text, ground) {
  const goal = contrast([255, 255, 255], ground) > contrast([0, 0, 0], ground) ? 255 : 0;
  const moved = (tenths) => text.map((part) => Math.round(part + ((goal - part) * tenths) / 10));
  let tenths = 0;
  while (tenths < 10 && contrast(moved(tenths), ground) < LEAST_CONTRAST) tenths++;
  return moved(tenths);
}
