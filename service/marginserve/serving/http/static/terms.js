// What each feature adds to the score, and which class it pushes towards.

import { keyed } from "./classes.js";
import { byId, element, isolated } from "./dom.js";
import { rounded } from "./numbers.js";

const MAX_TERMS = 8;
const MAX_EDITED = 8;
let showsAll = false;

// The largest terms are shown, and so are those of the features that were edited last.
export function showTerms(model, explanation, sides, edited) {
  const all = Object.entries(explanation.contributions).sort((one, other) => Math.abs(other[1]) - Math.abs(one[1]));
  const recent = [...edited].slice(-MAX_EDITED);
  const minor = new Set(all.slice(MAX_TERMS).filter(([name]) => !recent.includes(name)));
  const hidden = showsAll || minor.size < 2 ? new Set() : minor;
  const terms = all.filter((term) => !hidden.has(term)).map(([name, value]) => [model.sparse ? `index ${name}` : isolated(name), value]);
  const others = [...hidden].reduce((sum, [, value]) => sum + value, 0);
  if (hidden.size) terms.push([element("em", {}, `${hidden.size} other features`), others]);
  terms.push([element("em", {}, "base value"), explanation.base_value]);
  const largest = Math.max(...terms.map(([, value]) => Math.abs(value))) || 1;
  byId("terms").replaceChildren(...terms.map(([name, value]) => termRow(name, value, largest, sides[value < 0 ? 1 : 0])));
  byId("directions").replaceChildren(element("span", {}, "← towards ", keyed(sides[1])), element("span", {}, "→ towards ", keyed(sides[0])));
  Object.assign(byId("all-terms"), {
    hidden: minor.size < 2,
    ariaExpanded: showsAll,
    textContent: showsAll ? "Show fewer" : `Show all ${all.length} features`,
    onclick() {
      showsAll = !showsAll;
      showTerms(model, explanation, sides, edited);
    },
  });
}

function termRow(name, value, largest, towards) {
  const width = (50 * Math.abs(value)) / largest;
  const style = { width: `${width}%`, marginLeft: `${value < 0 ? 50 - width : 50}%`, background: towards.colour };
  const bar = element("div", { className: "bar", role: "img", title: value ? `towards ${towards.label}` : "neither way", style });
  return element("tr", {}, element("th", { scope: "row" }, name), element("td", {}, rounded(value)), element("td", {}, bar));
}
