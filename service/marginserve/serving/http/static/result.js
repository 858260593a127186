// One prediction: its label, its numbers, and the parts that explain it.

import { classOf, keyed, sidesOf } from "./classes.js";
import { byId, element, phrase } from "./dom.js";
import { showGauge } from "./gauge.js";
import { chance, rounded } from "./numbers.js";
import { isOnMargin, marginOf, rule, standing } from "./standing.js";
import { showTerms } from "./terms.js";
import { showWords } from "./words.js";

const LONG_LABEL = 24; // Characters.

export function showPrediction(model, prediction, row, edited) {
  const { label, probability, explanation } = prediction;
  const sides = sidesOf(model, prediction);
  byId("label").replaceChildren(keyed(classOf(model, label)));
  byId("label").classList.toggle("long", String(label).length > LONG_LABEL);
  byId("brief").replaceChildren(keyed(classOf(model, label)), element("span", {}, model.calibrated ? chance(probability) : ""));
  byId("standing").replaceChildren(standing(model, prediction));
  byId("rule").replaceChildren(rule(model, prediction));
  byId("warnings").replaceChildren(...(prediction.warnings ?? []).map(warningItem));
  showNumbers(model, prediction);
  showGauge(model, prediction, sides);
  showChances(model, prediction.probabilities ?? []);
  showWords(explanation.words ?? [], row, sides);
  showTerms(model, explanation, sides, edited);
}

// A warning is a feature's name, a colon and a sentence.
function warningItem(warning) {
  const colon = warning.lastIndexOf(": ");
  return element("li", {}, phrase`${warning.slice(0, colon)}: ${warning.slice(colon + 2)}.`);
}

function showNumbers(model, prediction) {
  byId("chance").hidden = !model.calibrated;
  byId("probability").textContent = model.calibrated ? chance(prediction.probability) : "";
  byId("score").textContent = rounded(prediction.score);
  byId("to-boundary").textContent = rounded(prediction.distance_to_boundary);
  // Beyond the rival's side of the margin, a distance to it would read as a safe one.
  byId("margin").hidden = marginOf(prediction) <= 0 || ("runner_up" in prediction && prediction.score < 0);
  byId("to-margin").textContent = isOnMargin(prediction) ? "≈ 0" : rounded(prediction.distance_to_margin);
}

function showChances(model, chances) {
  byId("likeliest").hidden = !chances.length;
  byId("chances").replaceChildren(...chances.map(({ label, probability }) => {
    const own = classOf(model, label);
    const bar = element("div", { className: "bar", style: { width: `${100 * probability}%`, background: own.colour } });
    return element("tr", {}, element("th", { scope: "row" }, keyed(own)), element("td", {}, chance(probability)), element("td", {}, bar));
  }));
}
