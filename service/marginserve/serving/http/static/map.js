// For a model of two numbers: the plane coloured by class, to be clicked on.

import { classOf, keyed } from "./classes.js";
import { byId, element, isolated } from "./dom.js";
import { thresholdDistance } from "./gauge.js";
import { within } from "./numbers.js";

const LINE = [15, 23, 42, 220];
const [PALE, FULL] = [36, 100]; // Opacities, of 255.
const canvas = document.querySelector("canvas");
let axes = null;

export const hasMap = ({ features }) => features?.length === 2 && features.every(({ type }) => type === "number");

export function showMap(model, map, onPick) {
  byId("map").hidden = !map;
  axes = map && [map.x, map.y].map((values) => ({ low: values[0], span: values.at(-1) - values[0] }));
  if (!map) return;
  const [[left, right], [bottom, top]] = axes.map(({ low, span }) => [low, low + span].map((end) => element("span", {}, within(end, span))));
  byId("map-x").replaceChildren(left, right);
  byId("map-y").replaceChildren(top, bottom);
  byId("map-x-name").replaceChildren(isolated(model.features[0].name), "→");
  byId("map-y-name").replaceChildren("↑", isolated(model.features[1].name));
  const classes = model.classes.map((label) => classOf(model, label));
  byId("legend").replaceChildren(...classes.map(keyed));
  const { hasLine, hasBand } = paint(map, classes.map(({ colour }) => channels(colour)), thresholdDistance(model));
  byId("map-caption").textContent = [
    `The map of version ${model.version}. Click to predict a point.`,
    hasLine ? `The line is the ${model.threshold ? "threshold" : "boundary"}.` : "",
    hasBand ? "The pale part is inside the margin." : "",
  ].join(" ");
  canvas.onclick = ({ offsetX, offsetY }) => {
    const shares = [offsetX / canvas.clientWidth, 1 - offsetY / canvas.clientHeight];
    onPick(axes.map(({ low, span }, at) => within(low + span * shares[at], span)));
  };
}

export function markPoint(model, row) {
  if (!axes) return;
  const [x, y] = axes.map(({ low, span }, at) => ((row[model.features[at].name] ?? NaN) - low) / span);
  const isOnMap = [x, y].every((share) => share >= -0.01 && share <= 1.01);
  byId("point").hidden = !isOnMap;
  byId("off-map").hidden = isOnMap;
  Object.assign(byId("point").style, { left: `${100 * x}%`, top: `${100 * (1 - y)}%` });
}

// A canvas gives any colour back as #rrggbb.
function channels(colour) {
  const { fillStyle } = Object.assign(canvas.getContext("2d"), { fillStyle: colour });
  return fillStyle.match(/\w\w/g).map((digits) => parseInt(digits, 16));
}

// Gives what can be seen in the picture, for its caption.
function paint(map, colours, threshold) {
  const { width, height } = canvas;
  const context = canvas.getContext("2d");
  const image = context.createImageData(width, height);
  const winners = new Uint8Array(width * height);
  let [lined, pale] = [0, 0];
  for (let at = 0; at < width * height; at++) {
    const [winner, toMargin] = sample(map, threshold, (at % width) / width, 1 - (Math.floor(at / width) + 1) / height);
    winners[at] = winner;
    const isEdge = (at % width > 1 && winners[at - 2] !== winner) || (at >= 2 * width && winners[at - 2 * width] !== winner);
    image.data.set(isEdge ? LINE : [...colours[winner], toMargin < 0 ? PALE : FULL], 4 * at);
    if (isEdge) lined++;
    else if (toMargin < 0) pale++;
  }
  context.putImageData(image, 0, 0);
  return { hasLine: lined > 0, hasBand: pale > lined / 2 };
}

// Between the grid's points, the class that lies deepest on its own side wins.
function sample(map, threshold, x, y) {
  const side = map.x.length;
  const [column, row] = [x * (side - 1), y * (side - 1)];
  const [right, up, first] = [column % 1, row % 1, Math.floor(row) * side + Math.floor(column)];
  const corners = [[first, (1 - right) * (1 - up)], [first + 1, right * (1 - up)], [first + side, (1 - right) * up], [first + side + 1, right * up]];
  const depths = [];
  let winner = map.class_index[first];
  let toMargin = 0;
  for (const [at, weight] of corners) {
    const label = map.class_index[at];
    depths[label] = (depths[label] ?? 0) + weight * Math.abs(map.distance_to_boundary[at] - threshold);
    if (depths[label] > depths[winner]) winner = label;
    toMargin += weight * map.distance_to_margin[at];
  }
  return [winner, toMargin];
}
