// A row's distance from the boundary, beside the margin and the threshold.

import { keyed, tint } from "./classes.js";
import { byId } from "./dom.js";
import { marginOf } from "./standing.js";

export const thresholdDistance = (model) => (model.threshold && model.weight_norm ? model.threshold / model.weight_norm : 0);

export function showGauge(model, prediction, [positive, negative]) {
  const [distance, margin, threshold] = [prediction.distance_to_boundary, marginOf(prediction), thresholdDistance(model)];
  const reach = Math.max(3 * margin, 1.25 * Math.abs(distance), 1.5 * Math.abs(threshold), margin > 0 ? 0 : fullPush(prediction)) || 1;
  const place = (value) => `${50 + (50 * value) / reach}%`;
  const hasBand = margin / reach > 0.01;
  byId("gauge").style.background = `linear-gradient(90deg, ${tint(negative.colour, 0.4)} ${place(threshold)}, ${tint(positive.colour, 0.4)} 0)`;
  byId("band").hidden = !hasBand;
  byId("band").style.width = `${(100 * margin) / reach}%`;
  byId("cut").style.left = place(threshold);
  byId("marker").style.left = place(distance);
  byId("negative").replaceChildren(keyed(negative));
  byId("positive").replaceChildren(keyed(positive));
  const lines = threshold ? "The thick line is the threshold, and the thin one the boundary." : "The line is the boundary.";
  byId("gauge-caption").textContent = hasBand ? `${lines} The pale band is the margin.` : lines;
}

// With no margin to measure by, the scale is how far the row would lie if all its terms pushed one way.
function fullPush({ score, distance_to_boundary: distance, explanation }) {
  const terms = [explanation.base_value, ...Object.values(explanation.contributions)];
  return score ? (terms.reduce((sum, term) => sum + Math.abs(term), 0) * distance) / score : 0;
}
