// Where a row stands, and why it gets its label, in words that agree with its numbers.

import { phrase } from "./dom.js";
import { chance, rounded } from "./numbers.js";

const TOLERANCE = 0.001; // The solver's. A row that lies on the margin is only this close to it, as a share of the margin.
const LIKELY = 0.8; // An answer with this probability is no close call, wherever it lies.

export const marginOf = (prediction) => Math.abs(prediction.distance_to_boundary) - prediction.distance_to_margin;

export const isOnMargin = (prediction) => Math.abs(prediction.distance_to_margin) < TOLERANCE * marginOf(prediction);

export function standing(model, prediction) {
  const { score, probability = 0, runner_up: rival } = prediction;
  const hasRival = rival !== undefined;
  if (hasRival && score < 0) return phrase`A close call: no class won more of its pairs, but it lost the one against ${rival}.`;
  if (marginOf(prediction) <= 0) return hasRival ? phrase`There is no margin between it and ${rival}, its closest rival.` : "This model has no margin.";
  // With a threshold the label does not change at the boundary, so being near that is no close call.
  const inside = model.threshold || probability >= LIKELY ? "Inside the margin" : "A close call: inside the margin";
  const place = isOnMargin(prediction) ? "On the margin" : prediction.distance_to_margin < 0 ? inside : "Clear of the margin";
  return hasRival ? phrase`${place} against ${rival}, its closest rival.` : `${place}.`;
}

// Only where the label need not be the likeliest class.
export function rule(model, { label, probability, probabilities }) {
  if (model.threshold) {
    const [least, score] = [chance(model.threshold_probability), rounded(model.threshold)];
    return phrase`The model has a threshold. It answers ${model.classes[0]} when that has a probability of ${least} or more, which is a score of ${score}.`;
  }
  const isOutdone = probabilities ? probabilities[0].probability > probability + 0.0005 : probability < 0.4995;
  return isOutdone ? phrase`Another class is likelier, but the weights given in training favour ${label}.` : "";
}
