// The form for one row, built from a model's features.

import { byId, element, isolated } from "./dom.js";
import { readValue } from "./values.js";

const drafts = new Map(); // For each model's name, the text of each field. It outlasts versions and visits to others.
let draft = null;
let fields = [];

export function buildForm(model) {
  const focused = fields.find(({ control }) => control === document.activeElement);
  const caret = focused?.control.selectionStart;
  if (!drafts.has(model.name)) drafts.set(model.name, { texts: new Map(), edited: new Set() });
  draft = drafts.get(model.name);
  fields = (model.features ?? [sparseRow(model)]).map(buildField);
  byId("fields").replaceChildren(...fields.map(({ box }) => box));
  const control = fields.find(({ feature }) => feature.name === focused?.feature.name)?.control;
  control?.focus({ preventScroll: true });
  control?.setSelectionRange?.(caret, caret);
}

function sparseRow({ sparse, example }) {
  const typical = Object.entries(example.features).map((pair) => pair.join(":")).join(" ");
  return { name: "the row", type: "sparse", typical, ...sparse };
}

function buildField(feature, at) {
  const text = draft.texts.get(feature.name) ?? String(feature.typical);
  const control = Object.assign(controlFor(feature, text), { id: `field-${at}`, value: text });
  const fault = element("p", { id: `fault-${at}`, className: "fault" });
  const label = element("label", { htmlFor: control.id }, feature.type === "sparse" ? sparseLabel(feature) : isolated(feature.name));
  const field = { feature, control, fault, box: element("div", { className: feature.type }, label, control, fault) };
  control.setAttribute("aria-describedby", fault.id);
  control.oninput = () => noteEdit(field);
  draft.texts.set(feature.name, text);
  return field;
}

const sparseLabel = ({ first_index: first, last_index: last }) => `Pairs of index:value, with indices from ${first} to ${last}. The rest are 0.`;

function controlFor(feature, text) {
  if (feature.type === "sparse") return element("textarea", { rows: 4, spellcheck: false, onkeydown: submitOnEnter });
  if (feature.type === "text") return element("textarea", { rows: 4, dir: "auto", placeholder: "Type or paste a text", onkeydown: submitOnEnter });
  if (feature.type === "number") return element("input", { autocomplete: "off", placeholder: feature.nullable ? "unknown" : "" });
  // What was chosen for another version stays on offer, even if this one does not know it.
  const values = new Set([...(feature.categories ?? ["false", "true"]), ...(feature.nullable ? [""] : []), text]);
  return element("select", {}, ...[...values].map((value) => element("option", { value, dir: "auto" }, value || "(unknown)")));
}

// As in a chat, Shift and Enter make a new line. An input method uses Enter to pick a word.
function submitOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}

function noteEdit(field) {
  const { feature, control } = field;
  draft.texts.set(feature.name, control.value);
  draft.edited.delete(feature.name); // It moves to the end.
  draft.edited.add(feature.name);
  if (!readValue(feature, control.value).fault) showFault(field, null);
}

export function setValues(texts) {
  fields.forEach((field, at) => {
    field.control.value = texts[at];
    noteEdit(field);
  });
}

// Shows each fault by its field. `faulty` names the first, and `isBlank` means that there are only empty texts.
export function readForm() {
  const read = fields.map(({ feature, control }) => ({ name: feature.name, ...readValue(feature, control.value) }));
  fields.forEach((field, at) => showFault(field, read[at].fault));
  const row = fields[0].feature.type === "sparse" ? read[0].value : Object.fromEntries(read.map(({ name, value }) => [name, value]));
  return { row, edited: draft.edited, faulty: read.find(({ fault }) => fault)?.name, isBlank: read.every(({ value }) => value === "") };
}

// For what only the service knows, such as the limit on a text's length. Gives the name of the first field at fault.
export function showRefusal(details) {
  const messages = new Map(details.map(({ path, message }) => [path, message]));
  const refused = fields.filter(({ feature }) => messages.has(`features.${feature.name}`));
  for (const field of refused) showFault(field, `This ${messages.get(`features.${field.feature.name}`)}.`);
  return refused[0]?.feature.name;
}

// Gives whether there is one.
export function revealFault() {
  const field = fields.find(({ fault }) => fault.textContent);
  field?.control.focus({ preventScroll: true });
  field?.box.scrollIntoView({ block: "nearest" });
  return Boolean(field);
}

function showFault({ control, fault }, sentence) {
  fault.textContent = sentence ?? "";
  control.ariaInvalid = Boolean(sentence);
}
