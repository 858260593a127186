// The texts of a request, with the words that pushed most shaded by how hard and which way.

import { byId, element, rounded } from "./dom.js";

export function showWords(words, row, [positive, negative]) {
  byId("wording").hidden = !words.length;
  const largest = Math.max(...words.map(({ weight }) => Math.abs(weight)));
  const names = Object.keys(row).filter((name) => words.some(({ feature }) => feature === name));
  byId("passages").replaceChildren(...names.map((name) => {
    const shaded = shade(row[name], words.filter(({ feature }) => feature === name), largest);
    return element("p", { dir: "auto" }, ...(Object.keys(row).length > 1 ? [element("b", {}, name)] : []), ...shaded);
  }));
  byId("shades").replaceChildren(element("mark", {}, `for ${positive}`), " ", element("mark", { className: "against" }, `for ${negative}`));
}

function shade(text, words, largest) {
  const characters = [...text]; // The service counts an emoji as one, and a string's own indices as two.
  const places = words.flatMap(({ word, weight, starts }) => starts.map((start) => ({ start, stop: start + [...word].length, weight })));
  const pieces = [];
  let done = 0;
  for (const { start, stop, weight } of places.sort((one, other) => one.start - other.start)) {
    const mark = element("mark", { className: weight < 0 ? "against" : "", title: rounded(weight) }, characters.slice(start, stop).join(""));
    mark.style.setProperty("--strength", 0.06 + (0.44 * Math.abs(weight)) / largest);
    pieces.push(characters.slice(done, start).join(""), mark);
    done = stop;
  }
  return [...pieces, characters.slice(done).join("")];
}
