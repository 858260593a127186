// For a model of two numbers: the plane coloured by class, to be clicked on.

import { byId, element, rounded } from "./dom.js";

const COLOURS = [[37, 99, 235], [234, 88, 12], [5, 150, 105], [192, 38, 211], [202, 138, 4], [8, 145, 178], [220, 38, 38], [101, 163, 13]];
const INK = [15, 23, 42];
const canvas = document.querySelector("canvas");
let axes = null;

export function showMap(model, map, onPick) {
  byId("map").hidden = !map;
  axes = map && [map.x, map.y].map((values) => ({ low: values[0], span: values.at(-1) - values[0] }));
  if (!map) return;
  ["map-x", "map-y"].forEach((id, at) => {
    const { low, span } = axes[at];
    const texts = [tidy(low, span), model.features[at].name, tidy(low + span, span)];
    byId(id).replaceChildren(...texts.map((text) => element("span", {}, text)));
  });
  byId("legend").replaceChildren(...model.classes.map((label, at) => {
    const key = element("i", { className: "key" });
    key.style.background = `rgb(${COLOURS[at % COLOURS.length]})`;
    return element("span", {}, key, String(label));
  }));
  paint(map);
  canvas.onclick = ({ offsetX, offsetY }) => {
    const shares = [offsetX / canvas.clientWidth, 1 - offsetY / canvas.clientHeight];
    onPick(axes.map(({ low, span }, at) => tidy(low + span * shares[at], span)));
  };
}

export function markPoint(values) {
  if (!axes) return;
  const [x, y] = axes.map(({ low, span }, at) => (values[at] - low) / span);
  Object.assign(byId("point").style, { left: `${100 * x}%`, top: `${100 * (1 - y)}%` });
}

// As many decimals as tell two pixels apart.
const tidy = (value, span) => (span < 1e-15 ? rounded(value) : value.toFixed(Math.max(0, Math.ceil(2 - Math.log10(span)))));

function paint(map) {
  const { width, height } = canvas;
  const context = canvas.getContext("2d");
  const image = context.createImageData(width, height);
  const classes = new Uint8Array(width * height);
  for (let at = 0; at < width * height; at++) {
    const [winner, toMargin] = sample(map, (at % width) / width, 1 - (Math.floor(at / width) + 1) / height);
    classes[at] = winner;
    const isEdge = (at % width > 1 && classes[at - 2] !== winner) || (at >= 2 * width && classes[at - 2 * width] !== winner);
    image.data.set(isEdge ? [...INK, 220] : [...COLOURS[winner % COLOURS.length], toMargin < 0 ? 32 : 84], 4 * at);
  }
  context.putImageData(image, 0, 0);
}

// Between the grid's points, the class that lies deepest on its own side wins.
function sample(map, x, y) {
  const side = map.x.length;
  const [column, row] = [x * (side - 1), y * (side - 1)];
  const [right, up, first] = [column % 1, row % 1, Math.floor(row) * side + Math.floor(column)];
  const corners = [[first, (1 - right) * (1 - up)], [first + 1, right * (1 - up)], [first + side, (1 - right) * up], [first + side + 1, right * up]];
  const depths = [];
  let winner = map.class_index[first];
  let toMargin = 0;
  for (const [at, weight] of corners) {
    const label = map.class_index[at];
    depths[label] = (depths[label] ?? 0) + weight * Math.abs(map.distance_to_boundary[at]);
    if (depths[label] > depths[winner]) winner = label;
    toMargin += weight * map.distance_to_margin[at];
  }
  return [winner, toMargin];
}
