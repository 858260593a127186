// The texts of a request, with the words that pushed most shaded by how hard and which way.

import { tint } from "./classes.js";
import { byId, element, isolated, phrase } from "./dom.js";
import { rounded } from "./numbers.js";

export function showWords(words, row, sides) {
  byId("wording").hidden = !words.length;
  const largest = Math.max(...words.map(({ weight }) => Math.abs(weight)));
  const names = Object.keys(row).filter((name) => words.some(({ feature }) => feature === name));
  byId("passages").replaceChildren(...names.flatMap((name) => {
    const shaded = shade(row[name], words.filter(({ feature }) => feature === name), largest, sides);
    const passage = element("p", { dir: "auto" }, ...shaded);
    return Object.keys(row).length > 1 ? [element("b", {}, isolated(name)), passage] : [passage];
  }));
  byId("shades").replaceChildren(mark(phrase`towards ${sides[0].label}`, 0.5, sides), mark(phrase`towards ${sides[1].label}`, -0.5, sides));
}

function shade(text, words, largest, sides) {
  const characters = [...text]; // The service counts an emoji as one, and a string's own indices as two.
  const places = words.flatMap(({ word, weight, starts }) => starts.map((start) => ({ start, stop: start + [...word].length, weight })));
  const pieces = [];
  let done = 0;
  for (const { start, stop, weight } of places.sort((one, other) => one.start - other.start)) {
    const word = mark(characters.slice(start, stop).join(""), weight / largest, sides);
    pieces.push(characters.slice(done, start).join(""), Object.assign(word, { title: rounded(weight) }));
    done = stop;
  }
  return [...pieces, characters.slice(done).join("")];
}

// `push` is from -1 to 1.
function mark(content, push, [positive, negative]) {
  const background = tint((push < 0 ? negative : positive).colour, 0.08 + 0.4 * Math.abs(push));
  return element("mark", { className: push < 0 ? "against" : "", style: { background } }, content);
}
