// Making elements. Names come from users' files, so they only ever become text nodes.

export const byId = (id) => document.getElementById(id);

export function element(tag, { style, ...properties } = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  Object.assign(made.style, style);
  made.append(...children);
  return made;
}

// Without this, a name in a right-to-left script changes places with its neighbours.
export const isolated = (text) => element("bdi", {}, String(text));

// A tag for a sentence, which isolates each value in it.
export function phrase(words, ...values) {
  return element("span", {}, words[0], ...values.flatMap((value, at) => [isolated(value), words[at + 1]]));
}

export const joined = (nodes, separator) => nodes.flatMap((node, at) => (at ? [separator, node] : [node]));

// A live region is read aloud each time that it is written, so the same words are not written twice.
export function say(id, words) {
  const made = element("span", {}, words ?? "");
  if (made.textContent !== byId(id).textContent) byId(id).replaceChildren(...(words ? [made] : []));
}
