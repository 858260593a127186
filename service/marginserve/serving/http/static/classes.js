// A class's one colour, on the map, the gauge, the bars and the words. The report uses the same.

import { element, isolated } from "./dom.js";

const COLOURS = ["#2563eb", "#ea580c", "#059669", "#c026d3", "#ca8a04", "#0891b2", "#dc2626", "#65a30d", "#7c3aed", "#64748b"];
const GOLDEN_ANGLE = 137.5; // Hues that are this far apart take longest to come round again.

export function classOf(model, label) {
  const at = model.classes.indexOf(label);
  return { label, colour: COLOURS[at] ?? `hsl(${(at * GOLDEN_ANGLE) % 360} 65% ${at % 2 ? 55 : 28}%)` };
}

// The two classes that a score is between: first the one that a higher score speaks for.
export function sidesOf(model, prediction) {
  const labels = "runner_up" in prediction ? [prediction.label, prediction.runner_up] : model.classes;
  return labels.map((label) => classOf(model, label));
}

export function keyed({ label, colour }) {
  return element("span", { className: "keyed" }, element("i", { style: { background: colour } }), isolated(label));
}

export const tint = (colour, strength) => `color-mix(in srgb, ${colour} ${100 * strength}%, white)`;
