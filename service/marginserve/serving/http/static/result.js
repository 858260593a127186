// One prediction: its label, where it lies, what made its score, and the request as a command.

import { byId, element, rounded } from "./dom.js";
import { showWords } from "./words.js";

const MAX_TERMS = 10;

export function showPrediction(model, prediction, row) {
  byId("label").textContent = prediction.label;
  byId("warnings").textContent = (prediction.warnings ?? []).join(". ");
  for (const field of ["score", "distance_to_boundary", "distance_to_margin"]) byId(field).textContent = rounded(prediction[field]);
  byId("chance").hidden = !("probability" in prediction);
  byId("probability").textContent = `${(100 * prediction.probability).toFixed(1)}%`;
  const sides = "sign" in prediction ? model.classes : [prediction.label, prediction.runner_up];
  [byId("positive").textContent, byId("negative").textContent] = sides;
  showGauge(prediction);
  showWords(prediction.explanation.words ?? [], row, sides);
  showTerms(prediction.explanation);
}

function showGauge({ distance_to_boundary: distance, distance_to_margin: toMargin }) {
  const margin = Math.abs(distance) - toMargin;
  const reach = Math.max(3 * margin, 1.25 * Math.abs(distance)) || 1;
  byId("band").style.width = `${(100 * margin) / reach}%`;
  byId("marker").style.left = `${50 + (50 * distance) / reach}%`;
  byId("standing").textContent =
    margin <= 0 ? "This model has no margin." : toMargin < 0 ? "Inside the margin: a close call." : "Clear of the margin.";
}

function showTerms({ base_value, contributions }) {
  const all = Object.entries(contributions);
  all.sort((one, other) => Math.abs(other[1]) - Math.abs(one[1]));
  const rest = all.slice(MAX_TERMS).reduce((sum, [, value]) => sum + value, 0);
  const terms = [...all.slice(0, MAX_TERMS), ...(rest ? [["all the others", rest]] : []), ["base value", base_value]];
  const largest = Math.max(...terms.map(([, value]) => Math.abs(value))) || 1;
  byId("terms").replaceChildren(...terms.map(([name, value]) => {
    const bar = element("div", { className: value < 0 ? "bar against" : "bar" });
    const width = (50 * Math.abs(value)) / largest;
    Object.assign(bar.style, { width: `${width}%`, marginLeft: `${value < 0 ? 50 - width : 50}%` });
    return element("tr", {}, element("th", { scope: "row" }, name), element("td", {}, rounded(value)), element("td", {}, bar));
  }));
}

export function showCommand(body, needsKey) {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const key = needsKey ? ' -H "X-API-Key: $KEY"' : "";
  byId("curl").textContent = `curl${key} ${quoted(new URL("predict", location.href).href)} \\\n  -d ${quoted(JSON.stringify(body))}`;
}
